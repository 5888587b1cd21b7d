"""Training on D18 on one core, against the baselines measured in the same run. About a quarter of an hour."""

import os
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

if hasattr(os, "sched_setaffinity"):  # before the libraries count the cores
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import baselines
import torch
from threadpoolctl import threadpool_info

import mechdihedral as md

TASK = md.tasks.dihedral(18)
EPOCHS = 5000
SAMPLED_EPOCHS = 50
SAMPLES = 3
TOGETHER = 8  # seeds
FRESH_SEEDS = range(5000, 5020)  # not used in choosing the recipe
CONCENTRATED = 0.999


def seconds(work: Callable[[], object]) -> float:
    """How long some work takes."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def scaled(run: baselines.Epochs) -> float:
    """A loop whose steps all cost the same: the best of some samples after a warm-up, scaled to the whole run."""
    run(SAMPLED_EPOCHS)
    best = min(seconds(partial(run, SAMPLED_EPOCHS)) for _ in range(SAMPLES))
    return best * EPOCHS / SAMPLED_EPOCHS


def quality(trained: list[md.models.TrainedModel]) -> str:
    """What the timed runs of `fast` came to."""
    runs = [model.run for model in trained]
    clusters = [cluster for model in trained for cluster in md.probes.phases(model).values()]
    concentrated = sum(cluster.concentration >= CONCENTRATED for cluster in clusters)
    solved = sum(run.solved for run in runs)
    slowest = max(run.seconds for run in runs)
    return f"slowest {slowest:.2g} s; {solved} of {len(runs)} solved; {concentrated} of {len(clusters)} concentrated"


def compare(kind: str) -> None:
    """Print one architecture's rows."""

    def show(name: str, taken: float, baseline: float, remark: str = "") -> None:
        print(f"| {kind} | {name} | {taken:.3g} | {baseline / taken:.3g} | {remark} |", flush=True)

    torch_name = "plain PyTorch, fused Adam" if kind == "mlp" else "stock HookedTransformer"
    loops = {torch_name: baselines.torch_loop(TASK, kind)}
    if find_spec("jax"):
        loops["JAX, jit and scan"] = baselines.jax_loop(TASK, kind)
    times = {name: scaled(loop) for name, loop in loops.items()}
    fastest = min(times, key=times.__getitem__)
    for name, taken in times.items():
        show(name, taken, times[fastest])

    def beside_baseline(work: Callable[[], object], count: int = 1) -> tuple[float, float]:
        """The machine's speed drifts, so the baseline is sampled on both sides of the work, and the quicker counts."""
        before = scaled(loops[fastest])
        taken = seconds(work) / count
        after = scaled(loops[fastest])
        return taken, min(before, after)

    paper = partial(md.train_many, TASK, kind, recipe="paper", progress=False)
    autograd = scaled(lambda epochs: paper(seeds=[0], epochs=epochs, backend="autograd", record_every=10**9))
    show("paper, by autograd", autograd, times[fastest])
    show("paper", *beside_baseline(partial(paper, seeds=[0], epochs=EPOCHS)))
    if kind == "mlp":  # the recipe retires nothing in a transformer
        show("paper, retirement off", *beside_baseline(partial(paper, seeds=[0], epochs=EPOCHS, retire_below=0)))
        together = partial(paper, seeds=range(TOGETHER), epochs=EPOCHS)
        show(f"paper, each of {TOGETHER} seeds together", *beside_baseline(together, TOGETHER))

    trained = []

    def fast() -> None:
        for seed in FRESH_SEEDS:
            trained.append(md.train(TASK, kind, seed=seed, progress=False))

    taken, baseline = beside_baseline(fast, len(FRESH_SEEDS))
    show("fast", taken, baseline, quality(trained))


def main() -> None:
    """Print the table."""
    torch.set_num_threads(1)
    md.train(TASK, steps=1, progress=False)  # imports TransformerLens, which no row should pay for
    print("NumPy's BLAS kernels:", *{pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    print("| model | loop | seconds | speed-up on the fastest baseline | |")
    compare("mlp")
    compare("transformer")


if __name__ == "__main__":
    main()
