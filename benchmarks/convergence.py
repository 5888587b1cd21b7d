"""How often runs of `fast`, which selects on nothing but the training rows, bear out the paper's claim.

Usage: python benchmarks/convergence.py ARCH SEEDS GROUP...

Each group gets SEEDS seeds, from 30,000 plus 20 times its order. A group may be a range of dihedral groups, such as
D8-32, or D65-127/4 for every fourth. It prints the totals of each group, and of all. "planar" counts the
two-dimensional clusters of dihedral groups, and "milliseconds" is the processor time of training.
"""

import sys
import time
from collections import Counter

import numpy as np

import mechdihedral as md
from mechdihedral import hooks, probes
from mechdihedral.groups import Dihedral
from mechdihedral.probes.graphs.phases import CONCENTRATED
from mechdihedral.training.convergence import fit_quality

FIRST_SEED = 30_000  # no seed from here up was used in choosing the recipe
SEEDS_PER_ORDER = 20


def group_names(text: str) -> list[str]:
    """The groups that one argument names."""
    if "-" not in text:
        return [text]
    span, _, stride = text.removeprefix("D").partition("/")
    first, last = span.split("-")
    return [f"D{n}" for n in range(int(first), int(last) + 1, int(stride or 1))]


def measure(model: hooks.TaskModel) -> dict[str, int]:
    """What one run adds to each total."""
    run = model.run
    analysis = probes.Analysis(model)
    is_fitted, survives = fit_quality(analysis)
    is_dihedral = isinstance(model.task.group, Dihedral)
    phases = list(probes.phases(analysis).values()) if is_dihedral else []
    rounds = run.history[-1]["step"] // run.recipe["steps"] if run.converged else run.recipe["rounds"]
    counts = {
        "runs": 1,
        "passed": run.solved and is_fitted and survives,
        "solved": run.solved,
        "substituted": survives,
        "fitted": is_fitted,
        "one_round": rounds == 1,
        "concentrated": np.sum([cluster.concentration >= CONCENTRATED for cluster in phases]),
        "planar": len(phases),
        "clusters": len(probes.clusters(analysis)),
    }
    return {name: int(count) for name, count in counts.items()}


def line(label: str, counts: dict[str, int]) -> str:
    """One line of the output."""
    return " ".join([label, *(f"{name}={count}" for name, count in counts.items())])


def main(arch: str, seeds: str, *groups: str) -> None:
    """Train and measure every run, one at a time."""
    totals: Counter[str] = Counter()
    names = [name for text in groups for name in group_names(text)]
    for name in names:
        task = md.tasks.parse(name)
        first_seed = FIRST_SEED + SEEDS_PER_ORDER * task.order
        own: Counter[str] = Counter()
        for seed in range(first_seed, first_seed + int(seeds)):
            began = time.process_time()
            model = md.train(task, arch, seed=seed, progress=False)
            own["milliseconds"] += round(1000 * (time.process_time() - began))
            own.update(measure(model))
        totals.update(own)
        print(line(f"{arch} {name}", own), flush=True)
    print(line("total", totals))


if __name__ == "__main__":
    main(*sys.argv[1:])
