"""When a run is looked at, and the scores that its history is made of."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.tasks.scoring import Scores, row_scores
from mechdihedral.training.recipe import Recipe

COLUMNS = ("train_loss", "train_accuracy", "test_loss", "test_accuracy")


def stride(recipe: Recipe) -> int:
    """The steps between two looks at a run: a fortieth of a round, but enough to make the looks cheap."""
    return min(max(recipe.steps // 40, 16), 256)


def recorded_steps(recipe: Recipe, start: int) -> Sequence[int]:
    """The steps at which the round that begins at `start` is scored. Its end is scored in any case."""
    end = start + recipe.steps
    first = start + 1 if start else 0  # the round before was scored at its end
    if recipe.record_every is not None:
        every = recipe.record_every
        return range(math.ceil(first / every) * every, end, every)
    steps: list[int] = []
    due = first
    while True:
        step = start + math.ceil((due - start) / stride(recipe)) * stride(recipe)
        if step >= end:
            return steps
        steps.append(step)
        gap = min(step // 5, recipe.steps // 20)  # closer together at the start, where most changes
        due = step + max(gap, 1)


def snapshot_steps(recipe: Recipe) -> list[int]:
    """The steps at which the weights are kept, in order, and counted from a fresh start."""
    if isinstance(recipe.snapshots, tuple):
        return list(recipe.snapshots)
    if recipe.snapshots == 1:
        return [recipe.steps]
    shares = np.linspace(0, 1, recipe.snapshots) ** 2  # denser at the start, where the graphs form
    steps = np.round(shares * recipe.steps).astype(int)
    distinct = np.maximum(steps, np.arange(recipe.snapshots))
    planned = set(np.minimum(distinct, recipe.steps).tolist())
    if recipe.snapshots and recipe.goal == "test":  # the end is not known, so more are taken, and `spare` thins them
        planned |= {root**2 for root in range(math.isqrt(recipe.steps) + 1)}
    return sorted(planned)


def spare(steps: Sequence[int]) -> int:
    """Among two or more snapshots' steps, the one whose loss keeps the rest closest to the usual spread."""
    if len(steps) == 2:
        return steps[0]
    places = np.sqrt(steps)
    gap_without = places[2:] - places[:-2]
    return steps[1 + int(gap_without.argmin())]


def scores(
    logits: Float[Tensor, "seed *example answer"], labels: Int[Tensor, "seed *example"], sides: dict[str, slice]
) -> list[Scores]:
    """Each seed's `COLUMNS`, from the examples that its stream offers for watching."""
    right, loss, _ = row_scores(logits, labels).double()
    columns = {}
    for side, part in sides.items():
        columns[f"{side}_loss"] = loss[..., part].flatten(1).mean(dim=1).tolist()
        columns[f"{side}_accuracy"] = right[..., part].flatten(1).mean(dim=1).tolist()
    return [{name: columns[name][seed] for name in COLUMNS} for seed in range(len(labels))]
