"""Training on D18 on one core, against the baselines measured in the same run. About seven minutes."""

import os
import time
from collections.abc import Callable
from importlib.util import find_spec

if hasattr(os, "sched_setaffinity"):  # before the libraries count the cores
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import baselines
import numpy as np
import torch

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
    times = {name: scaled(loop(TASK, kind)) for name, loop in loops.items()}
    fastest = min(times.values())

    def row(name: str, taken: float, remark: str = "") -> None:
        print(f"| {kind} | {name} | {taken:.3g} | {fastest / taken:.3g} | {remark} |", flush=True)

    for name, taken in times.items():
        row(name, taken)
    paper = {"recipe": "paper", "progress": False}
    row("paper, retirement off", scaled(lambda epochs: md.train(TASK, kind, epochs=epochs, retire_below=0, **paper)))
    if kind == "mlp":  # the recipe retires nothing in a transformer
        row("paper", seconds(lambda: md.train(TASK, kind, **paper)))
        row("paper, each of 8 seeds together", seconds(lambda: md.train_many(TASK, seeds=range(8), **paper)) / 8)
    trained: list = []
    each = [
        seconds(lambda s=seed: trained.append(md.train(TASK, kind, seed=s, progress=False))) for seed in FRESH_SEEDS
    ]
    clusters = [cluster for model in trained for cluster in md.probes.phases(model).values()]
    passing, converged = sum(c.concentration >= 0.999 for c in clusters), sum(m.run.converged for m in trained)
    remark = (
        f"slowest {max(each):.2g} s; {converged} of {len(each)} converged; {passing} of {len(clusters)} concentrated"
    )
    row("fast, mean", float(np.mean(each)), remark)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| model | loop | seconds | speed-up on the fastest baseline | |")
    compare("mlp")
    compare("transformer")
