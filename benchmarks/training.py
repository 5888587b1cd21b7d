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
EPOCHS, SAMPLED_EPOCHS = 5000, 50
FRESH_SEEDS = range(5000, 5020)  # not used in choosing the recipe


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def scaled(run: baselines.Epochs) -> float:
    """A loop whose steps all cost the same: the best of three samples after a warm-up, scaled to the whole run."""
    run(SAMPLED_EPOCHS)
    return min(seconds(lambda: run(SAMPLED_EPOCHS)) for _ in range(3)) * EPOCHS / SAMPLED_EPOCHS


def compare(kind: str) -> None:
    loops = {"plain PyTorch, fused Adam" if kind == "mlp" else "stock HookedTransformer": baselines.torch_loop}
    loops |= {"JAX, jit and scan": baselines.jax_loop} if find_spec("jax") else {}
    runs = {name: loop(TASK, kind) for name, loop in loops.items()}
    times = {name: scaled(run) for name, run in runs.items()}
    fastest = runs[min(times, key=times.__getitem__)]
    for name, taken in times.items():
        print(f"| {kind} | {name} | {taken:.3g} | {min(times.values()) / taken:.3g} | |", flush=True)

    def row(name: str, work: Callable[[], object], count: int = 1, remark: Callable[[], str] = str) -> None:
        """The machine's speed drifts, so the baseline is sampled on both sides of the work, and the quicker counts."""
        before, taken, after = scaled(fastest), seconds(work) / count, scaled(fastest)
        print(f"| {kind} | {name} | {taken:.3g} | {min(before, after) / taken:.3g} | {remark()} |", flush=True)

    paper = partial(md.train_many, TASK, kind, recipe="paper", progress=False)
    row("paper", lambda: paper(seeds=[0]))
    if kind == "mlp":  # the recipe retires nothing in a transformer
        row("paper, retirement off", lambda: paper(seeds=[0], retire_below=0))
        row("paper, each of 8 seeds together", lambda: paper(seeds=range(8)), 8)
    trained: list = []

    def quality() -> str:
        clusters = [cluster for model in trained for cluster in md.probes.phases(model).values()]
        passing, converged = sum(c.concentration >= 0.999 for c in clusters), sum(m.run.converged for m in trained)
        counts = f"{converged} of {len(trained)} converged; {passing} of {len(clusters)} concentrated"
        return f"slowest {max(model.run.seconds for model in trained):.2g} s; {counts}"

    fast = partial(md.train, TASK, kind, progress=False)
    row("fast", lambda: trained.extend(fast(seed=seed) for seed in FRESH_SEEDS), len(FRESH_SEEDS), quality)


if __name__ == "__main__":
    torch.set_num_threads(1)
    md.train(TASK, steps=1, progress=False)  # imports TransformerLens, which no row should pay for
    print("NumPy's BLAS kernels:", *{pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    print("| model | loop | seconds | speed-up on the fastest baseline | |")
    compare("mlp")
    compare("transformer")
