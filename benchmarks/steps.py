"""Where the time of one step of the paper recipe goes, on D18 and one core. About half a minute."""

import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from mechdihedral import models, tasks
from mechdihedral.training.batches import batches
from mechdihedral.training.machine import tuned
from mechdihedral.training.parameters import Parameters
from mechdihedral.training.passes import Pass

TASK, CPU, STEPS = tasks.dihedral(18), torch.device("cpu"), 256
RETIRED = models.Architecture(d_model=96, width=184)  # the mean size of an MLP over a run with retirement
CASES = [
    ("MLP, full size", models.Architecture(), 1),
    ("MLP, mean size", RETIRED, 1),
    ("MLP, mean size, each of 8 seeds", RETIRED, 8),
    ("transformer", models.Architecture("transformer"), 1),
]


def sample(architecture: models.Architecture, seeds: int) -> Counter:
    """Seconds in all, in the products and in Adam, and the products' floating-point operations."""
    spent: Counter = Counter()

    def timed(name: str, call: Callable[[], object], operations: int = 0) -> None:
        start = time.perf_counter()
        call()
        spent[name] += time.perf_counter() - start
        spent["operations"] += operations

    def watched(call: partial) -> partial:
        if call.func not in (np.matmul, torch.bmm):
            return call
        return partial(timed, "products", call, 2 * math.prod(call.args[0].shape) * call.args[1].shape[2])

    weights = [models.initial_weights(TASK, architecture, seed) for seed in range(seeds)]
    parameters = Parameters(weights, architecture, TASK.length, CPU)
    rows = np.random.default_rng(0).integers(TASK.size, size=(STEPS, seeds, TASK.order))
    every = partial(batches, TASK, architecture.kind, rows, CPU)
    examples = {batch.sizes: batch for batch in every()}
    passes = {sizes: Pass(parameters, batch, backward=True, numpy_products=True) for sizes, batch in examples.items()}
    for each in passes.values():
        each.program.calls = list(map(watched, each.program.calls))

    def run() -> None:
        for batch in every():
            passes[batch.sizes](batch)
            timed("adam", partial(parameters.adam, 1e-3, 0.999, 1e-4, 1))

    timed("all", run)
    return spent


if __name__ == "__main__":
    print("| step | µs | in products | in Adam | in the rest | MFLOP | GFLOP/s in products |")
    with tuned(0, "highest"):
        for name, architecture, seeds in CASES:
            best = min((sample(architecture, seeds) for _ in range(7)), key=lambda spent: spent["all"])
            parts = (best["all"], best["products"], best["adam"], best["all"] - best["products"] - best["adam"])
            times = " | ".join(f"{part / STEPS / seeds * 1e6:.0f}" for part in parts)
            operations = best["operations"]
            print(f"| {name} | {times} | {operations / STEPS / seeds / 1e6:.1f} | {operations / parts[1] / 1e9:.0f} |")
