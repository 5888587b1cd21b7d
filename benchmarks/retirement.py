"""Whether a unit that could be retired ever comes back, over full runs of the paper recipe with retirement off."""

import argparse
import time

import torch

from mechdihedral import tasks, training
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.cohort import Cohort
from mechdihedral.training.recipes import paper
from mechdihedral.training.tuned import Tuned


def study(kind: str, seed: int, threshold: float, epochs: int) -> list[str]:
    """One run's row of the table."""
    task = tasks.dihedral(18)
    architecture, recipe = training.plan(task, kind, "paper", epochs=epochs, retire_below=0)
    cohort = Cohort(Blueprint(task, architecture, recipe, torch.device("cpu")), [seed])
    backend = cohort.backend
    assert isinstance(backend, Tuned)
    log = []
    began = time.process_time()
    cohort.run(lambda _: log.append(backend.parameters.strengths()))
    cells = [kind, str(seed), f"{time.process_time() - began:.0f}"]
    for one_layer in zip(*log, strict=True):
        strengths = torch.stack(one_layer)
        retired_by_then = (strengths < threshold).cummax(dim=0).values
        later_peak = (strengths * retired_by_then).max()
        cells += [str(int(retired_by_then[-1].sum())), f"{later_peak:.0e}"]
    return cells


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", choices=["mlp", "transformer"], help="default: both")
    parser.add_argument("seeds", nargs="?", type=int, default=5)
    parser.add_argument("threshold", nargs="?", type=float, default=paper.CHECKED_RECIPE.retire_below)
    parser.add_argument("--epochs", type=int, default=paper.EPOCHS)
    given = parser.parse_args()
    kinds = [given.kind] if given.kind else ["mlp", "transformer"]
    print("| model | seed | seconds | features retired | their later peak | neurons retired | their later peak |")
    for kind in kinds:
        for seed in range(given.seeds):
            cells = study(kind, seed, given.threshold, given.epochs)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
