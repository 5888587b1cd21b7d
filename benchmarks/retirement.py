"""Whether a unit that could be retired ever comes back, over full runs of the paper recipe with retirement off.

Usage: python benchmarks/retirement.py [mlp|transformer] [SEEDS] [THRESHOLD]
"""

import sys
import time
from dataclasses import replace

import torch

from mechdihedral import tasks, training
from mechdihedral.training.cohort import Cohort

BELOW = float(sys.argv[3]) if sys.argv[3:] else 1e-5


def study(kind: str, seed: int) -> str:
    task = tasks.dihedral(18)
    architecture, recipe = training.plan(task, kind, "paper")
    cohort = Cohort(task, architecture, replace(recipe, retire_below=0), [seed], torch.device("cpu"), snapshots=0)
    log, start = [], time.process_time()
    cohort.run_round(lambda _: log.append(cohort.parameters.strengths()))
    cells = [kind, str(seed), f"{time.process_time() - start:.0f}"]
    for units in zip(*log, strict=True):
        strengths = torch.stack(units)
        retired = (strengths < BELOW).cummax(dim=0).values
        cells += [str(int(retired[-1].sum())), f"{(strengths * retired).max():.0e}"]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    kinds = sys.argv[1:2] or ["mlp", "transformer"]
    print("| model | seed | seconds | features retired | their later peak | neurons retired | their later peak |")
    for kind in kinds:
        for seed in range(int(sys.argv[2]) if sys.argv[2:] else 5):
            print(study(kind, seed), flush=True)
