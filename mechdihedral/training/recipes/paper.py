"""The `paper` recipe: Adam at a constant rate, on batches of |G| rows, for 5000 epochs."""

import math
from dataclasses import replace
from typing import NamedTuple

from mechdihedral.models import Architecture
from mechdihedral.tasks import Mixture, Task
from mechdihedral.training.recipe import Recipe

EPOCHS = 5000


class Rates(NamedTuple):
    """The two settings that the paper varies."""

    learning_rate: float
    penalty: float


# The paper's B.1, and then its Tables 3 and 2, by the n of D_n.
MLP = Rates(1e-3, 1e-4)
TRANSFORMER = Rates(5e-4, 1e-7)
MLP_BY_N = {
    2: Rates(5e-5, 1e-4),
    4: Rates(5e-5, 1e-6),
    8: Rates(1e-3, 1e-4),
    16: Rates(2e-3, 1e-4),
    32: Rates(2e-3, 1e-4),
    64: Rates(5e-4, 1e-4),
    128: Rates(2e-3, 1e-5),
    256: Rates(1e-4, 1e-6),
    512: Rates(1e-5, 1e-7),
}
TRANSFORMER_BY_N = {
    2: Rates(1e-3, 1e-5),
    4: Rates(5e-4, 1e-4),
    8: Rates(5e-4, 1e-4),
    16: Rates(2e-3, 1e-4),
    32: Rates(2e-4, 1e-6),
    64: Rates(2e-4, 1e-7),
    128: Rates(2e-5, 1e-7),
    256: Rates(2e-5, 1e-7),
    512: Rates(2e-5, 1e-7),
}
LARGEST_USUAL_N = 32  # past it, the nearest n of the tables serves in place of B.1

# Retiring is an approximation. `paper` uses it only in the one run where benchmarks/retirement.py found that no
# unit comes back: the paper's MLP on D18, whose epoch is 32 steps. At ten times the rate, half of them do.
CHECKED_GROUP = "D18"
CHECKED_RECIPE = Recipe("paper", **MLP._asdict(), batch_size=36, steps=EPOCHS * 32, retire_below=1e-5)
NO_EFFECT_ON_STEPS = ("goal", "evenness", "backend", "snapshots", "record_every", "callback", "retire_below")


def paper(task: Task, architecture: Architecture) -> Recipe:
    """The paper's settings, but for the length, which `plan` works out from `EPOCHS`."""
    by_n = TRANSFORMER_BY_N if architecture.attends else MLP_BY_N
    usual = TRANSFORMER if architecture.attends else MLP
    n = task.order / 2
    nearest = min(2 ** round(math.log2(n)), max(by_n))
    is_tabulated = n in by_n or n > LARGEST_USUAL_N
    rates = by_n[nearest] if is_tabulated else usual
    return Recipe("paper", learning_rate=rates.learning_rate, penalty=rates.penalty, batch_size=task.order, steps=0)


def safe_threshold(task: Task, architecture: Architecture, recipe: Recipe) -> float:
    """The `retire_below` of a `paper` run whose user gave none."""
    is_one_group = not isinstance(task, Mixture) and task.is_group
    is_checked_task = is_one_group and task.length == 2 and task.group.name == CHECKED_GROUP
    dynamics = replace(recipe, **{name: getattr(CHECKED_RECIPE, name) for name in NO_EFFECT_ON_STEPS})
    if is_checked_task and architecture == Architecture() and dynamics == CHECKED_RECIPE:
        return CHECKED_RECIPE.retire_below
    return 0.0
