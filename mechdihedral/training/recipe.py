"""The settings of a training run."""

import math
from dataclasses import dataclass

from mechdihedral.errors import InputError, require_choice

SCHEDULES = ("constant", "trapezoid", "cosine")
GOALS = ("none", "train", "accuracy", "fits")
WARM_UP = 0.05  # of a round, under the schedules that are not constant
PRESSURE = 1.5  # the factor on the penalty in a round that goes on from the last
COOL_DOWN = 0.25  # of a round, under the trapezoid


@dataclass(frozen=True)
class Recipe:
    """Adam on the cross-entropy plus penalty·Σθ²."""

    name: str
    learning_rate: float
    penalty: float
    batch_size: int
    steps: int  # in one round
    rounds: int = 1  # the budget; short of its goal, a run goes on for a round, then starts afresh, and so on
    goal: str = "none"  # one of GOALS; see convergence.judge
    schedule: str = "constant"
    beta2: float = 0.999
    penalty_ramp: float = 0.0  # the part of a fresh round over which the penalty rises from zero
    curriculum: float = 0.0  # the part of a fresh round that favours rows with identity factors
    inner_rate: float = 1.0  # the relative learning rate of a transformer's attention matrices and W_out
    retire_below: float = 0.0  # of the strongest unit in its layer; 0 retires none
    matmul_precision: str = "highest"  # as in torch.set_float32_matmul_precision
    train_fraction: float = 0.9
    evenness: float = 0.0  # the goal "train" needs a mean training margin of this many standard deviations

    def __post_init__(self) -> None:
        require_choice("schedule", self.schedule, SCHEDULES)
        require_choice("goal", self.goal, GOALS)
        require_choice("matmul_precision", self.matmul_precision, ("highest", "high", "medium"))
        for name, least in (("batch_size", 1), ("steps", 0), ("rounds", 1)):
            require_count(name, getattr(self, name), least)
        below = dict.fromkeys(("beta2", "penalty_ramp", "curriculum", "retire_below", "train_fraction"), 1.0)
        unbounded = ("learning_rate", "penalty", "inner_rate", "evenness")
        for name, limit in (below | dict.fromkeys(unbounded, math.inf)).items():
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value < limit:
                raise InputError(f"{name} must be a number from 0 to below {limit}, not {value!r}.")

    def rate_at(self, step: int) -> float:
        """The learning rate at a step, counted from 0 across the rounds."""
        done = (step % self.steps + 0.5) / self.steps
        if self.schedule == "constant":
            return self.learning_rate
        fall = (1 + math.cos(math.pi * done)) / 2 if self.schedule == "cosine" else (1 - done) / COOL_DOWN
        return self.learning_rate * min(done / WARM_UP, fall, 1)

    def penalty_at(self, step: int) -> float:
        going_on, done = divmod(step % (2 * self.steps), self.steps)
        ramp = self.penalty_ramp * self.steps
        return self.penalty * (PRESSURE if going_on else 1 if done >= ramp else (done / ramp) ** 2)


def require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
