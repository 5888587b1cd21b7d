"""The settings of a training run."""

import math
from dataclasses import dataclass, fields
from typing import Any

from mechdihedral.errors import InputError
from mechdihedral.options.recipe import RecipeSettings
from mechdihedral.tasks import Task
from mechdihedral.training.callbacks import address_of
from mechdihedral.training.splits import Split

WARM_UP = 0.05  # of a round, under the schedules that are not constant
COOL_DOWN = 0.25  # of a round, under the trapezoid
PRESSURE = 1.5  # the factor on the penalty in a round that goes on from the last
SEARCH_RATE = 0.45  # of the rate, during a search; at the full rate, the first irrep to form takes every neuron


@dataclass(frozen=True)
class Recipe(RecipeSettings):
    """An optimiser on the cross-entropy plus penalty·Σθ², in rounds, and what is recorded on the way.

    `name` is such as "fast". The other fields are the options of `train` that docs/training.md lists under Recipes.
    `train_mask` is made by `plan`, from the option of that name; None draws a split from the seed.

    Raises:
        InputError: If a setting is out of range.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.train_mask, Split | None):
            raise InputError("Give train_mask to train or plan, which check it against the task, and not to a Recipe.")
        if self.train_mask is not None:
            object.__setattr__(self, "train_fraction", self.train_mask.mask.mean())
        super().__post_init__()

    @property
    def may_stop(self) -> bool:
        """Whether a run can end within a round."""
        return self.callback is not None or self.goal == "test"

    def train_rows(self, task: Task) -> int:
        """How many of a table's rows are trained on.

        Raises:
            InputError: If `train_mask` is for a table of another size.
        """
        if self.train_mask is None:
            return task.train_size(self.train_fraction)
        if self.train_mask.size != task.size:
            raise InputError(
                f"That recipe's train_mask is for {self.train_mask.size} rows, and {task} has {task.size}."
            )
        return int(self.train_mask.mask.sum())

    def rate_at(self, step: int) -> float:
        """The learning rate at a step, counted from 0 across the rounds."""
        rate = self.learning_rate * self._schedule_at(step)
        if self.search:
            rate *= SEARCH_RATE + (1 - SEARCH_RATE) * self._ramp_at(step)
        return rate

    def penalty_at(self, step: int) -> float:
        """The penalty at a step, counted from 0 across the rounds."""
        if self._is_going_on(step):
            return self.penalty * PRESSURE
        return self.penalty * self._ramp_at(step) ** 2

    def growth_at(self, step: int) -> float:
        """How far the curriculum has come at a step, from 0 to 1. A word's length and the noise follow it."""
        if not self.curriculum or not self.steps or self._is_going_on(step):
            return 1.0
        return min(step % self.steps / (self.curriculum * self.steps), 1.0)

    def _schedule_at(self, step: int) -> float:
        if self.schedule == "constant":
            return 1.0
        done = (step % self.steps + 0.5) / self.steps
        rise = done / WARM_UP
        if self.schedule == "cosine":
            return min(rise, (1 + math.cos(math.pi * done)) / 2)
        return min(rise, 1, (1 - done) / COOL_DOWN)

    def _is_going_on(self, step: int) -> bool:
        """Fresh rounds alternate with ones that go on from the last."""
        return step // self.steps % 2 == 1

    def _ramp_at(self, step: int) -> float:
        """0 during a fresh round's search, rising to 1 over its ramp."""
        since_search = step % self.steps - self.search * self.steps
        ramp = self.penalty_ramp * self.steps
        if self._is_going_on(step) or since_search >= ramp:
            return 1.0
        if since_search <= 0:
            return 0.0
        return since_search / ramp

    def to_dict(self) -> dict[str, Any]:
        """Every setting as JSON can hold it: a given split as its digest, and a callback as its name."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.train_mask is not None:
            settings["train_mask"] = self.train_mask.digest
        if self.callback is not None:
            settings["callback"] = address_of(self.callback)
        if isinstance(self.snapshots, tuple):
            settings["snapshots"] = list(self.snapshots)
        return settings
