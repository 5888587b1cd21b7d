"""Time and peak memory of each probe, streamed from MLPs that `fast` trains first on all cores.

Usage: python benchmarks/probing.py [N ...]. With the default sizes it takes about eight minutes.
"""

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import psutil
import torch
from threadpoolctl import threadpool_limits

import mechdihedral as md
from mechdihedral import probes

PROBES: dict[str, Callable] = {
    name: getattr(probes, name)
    for name in (
        "gft", "clusters", "sinusoids", "phases", "cayley", "logit_pca", "generators", "active_sets", "subgroups",
        "depth", "algorithm", "ablation",
    )
} | {"decompose": lambda source: probes.decompose(source, 1, 2)}  # fmt: skip


def measure(work: Callable[[], object]) -> str:
    """Seconds, and the peak resident memory of the whole process."""
    process, done, peaks = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.01):
            peaks.append(process.memory_info().rss)

    watcher, start = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    work()
    taken = time.perf_counter() - start
    done.set()
    watcher.join()
    return f"{taken:.2f} s, {max(*peaks, process.memory_info().rss) / 1e9:.2f} GB"


def benchmark(model: Any) -> None:
    shared, large = probes.Analysis(model), model.task.order > 512
    works = {
        name: partial(probe, model) for name, probe in PROBES.items() if not large or name in ("cayley", "decompose")
    }
    if not large:
        works["all of them, sharing an Analysis"] = lambda: [probe(shared) for probe in PROBES.values()]
    if model.task.order <= 64:
        works["cayley(cache)"] = partial(probes.cayley, model.run_with_cache(model.task.tokens)[1])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name, work in works.items():
            print(f"| {model.task} | {name} | {measure(work)} |", flush=True)
    torch.set_num_threads(threads)


if __name__ == "__main__":
    for n in sys.argv[1:] or (18, 64, 128, 256, 512):
        trained = md.train(f"D{n}", progress=False)
        print(trained.run, flush=True)
        benchmark(trained)
