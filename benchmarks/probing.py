"""Time and peak memory of each probe, streamed from MLPs that `fast` trains first on all cores.

Usage: python benchmarks/probing.py [N ...]. With the default sizes it takes about eight minutes.
"""

import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import psutil
import torch
from threadpoolctl import threadpool_limits

import mechdihedral as md
from mechdihedral import probes

SIZES = (18, 64, 128, 256, 512)
PROBES: dict[str, Callable[..., object]] = {
    "gft": probes.gft,
    "clusters": probes.clusters,
    "sinusoids": probes.sinusoids,
    "phases": probes.phases,
    "cayley": probes.cayley,
    "logit_pca": probes.logit_pca,
    "generators": probes.generators,
    "active_sets": probes.active_sets,
    "subgroups": probes.subgroups,
    "depth": probes.depth,
    "algorithm": probes.algorithm,
    "ablation": probes.ablation,
    "decompose": lambda source: probes.decompose(source, 1, 2),
}
MAIN_PROBES = ("cayley", "decompose")
LARGEST_FOR_ALL = 512  # the order past which only the main probes are timed
LARGEST_FOR_A_CACHE = 64
MEMORY_INTERVAL = 0.01  # seconds between readings


def measure(work: Callable[[], object]) -> str:
    """Seconds, and the peak resident memory of the whole process."""
    process = psutil.Process()
    done = threading.Event()
    readings = []

    def watch() -> None:
        while not done.wait(MEMORY_INTERVAL):
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    began = time.perf_counter()
    watcher.start()
    try:
        work()
        taken = time.perf_counter() - began
    finally:
        done.set()
        watcher.join()
    readings.append(process.memory_info().rss)
    return f"{taken:.2f} s, {max(readings) / 1e9:.2f} GB"


def works_on(model: md.models.Model) -> dict[str, Callable[[], object]]:
    """What is timed on a model of this size, by name."""
    if model.task.order > LARGEST_FOR_ALL:
        return {name: partial(PROBES[name], model) for name in MAIN_PROBES}
    works: dict[str, Callable[[], object]] = {name: partial(probe, model) for name, probe in PROBES.items()}
    shared = probes.Analysis(model)
    works["all of them, sharing an Analysis"] = lambda: [probe(shared) for probe in PROBES.values()]
    if model.task.order <= LARGEST_FOR_A_CACHE:
        _, cache = model.run_with_cache(model.task.tokens)
        works["cayley(cache)"] = partial(probes.cayley, cache)
    return works


def main() -> None:
    """Print the table."""
    threads = torch.get_num_threads()
    for n in sys.argv[1:] or SIZES:
        model = md.train(f"D{n}", progress=False)
        print(model.run, flush=True)
        works = works_on(model)
        torch.set_num_threads(1)
        with threadpool_limits(1):
            for name, work in works.items():
                print(f"| {model.task} | {name} | {measure(work)} |", flush=True)
        torch.set_num_threads(threads)


if __name__ == "__main__":
    main()
