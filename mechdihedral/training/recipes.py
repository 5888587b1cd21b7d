"""The named recipes, and the options that adjust them."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from mechdihedral.errors import InputError, require_choice
from mechdihedral.groups import Dihedral
from mechdihedral.models import Architecture
from mechdihedral.tasks import Task

SCHEDULES = ("constant", "trapezoid", "cosine")
WARM_UP = 0.05  # of a round, under the schedules that are not constant
PRESSURE = 1.5  # the factor on the penalty in a round that goes on from the last
COOL_DOWN = 0.25  # of a round, under the trapezoid

# Tables 3 and 2: n -> learning rate, penalty.
PAPER_BY_N = {
    "mlp": {
        2: (5e-5, 1e-4), 4: (5e-5, 1e-6), 8: (1e-3, 1e-4), 16: (2e-3, 1e-4), 32: (2e-3, 1e-4),
        64: (5e-4, 1e-4), 128: (2e-3, 1e-5), 256: (1e-4, 1e-6), 512: (1e-5, 1e-7),
    },
    "transformer": {
        2: (1e-3, 1e-5), 4: (5e-4, 1e-4), 8: (5e-4, 1e-4), 16: (2e-3, 1e-4), 32: (2e-4, 1e-6),
        64: (2e-4, 1e-7), 128: (2e-5, 1e-7), 256: (2e-5, 1e-7), 512: (2e-5, 1e-7),
    },
}  # fmt: skip
PAPER_DEFAULT = {"mlp": (1e-3, 1e-4), "transformer": (5e-4, 1e-7)}  # B.1


@dataclass(frozen=True)
class Recipe:
    """Adam on the cross-entropy plus penalty·Σθ²."""

    name: str
    learning_rate: float
    penalty: float
    batch_size: int
    steps: int  # in one round
    rounds: int = 1  # the budget; short of its goal, a run goes on for a round, then starts afresh, and so on
    goal: str = "none"  # "accuracy": 100% on train and test; "fits": that, and good fits that keep it
    schedule: str = "constant"
    beta2: float = 0.999
    penalty_ramp: float = 0.0  # the part of a fresh round over which the penalty rises from zero
    curriculum: float = 0.0  # the part of a fresh round that favours rows with identity factors
    retire_below: float = 1e-5  # of the strongest unit in its layer; 0 retires none
    matmul_precision: str = "highest"  # as in torch.set_float32_matmul_precision
    train_fraction: float = 0.9

    def __post_init__(self) -> None:
        require_choice("schedule", self.schedule, SCHEDULES)
        require_choice("goal", self.goal, ("none", "accuracy", "fits"))
        require_choice("matmul_precision", self.matmul_precision, ("highest", "high", "medium"))
        for name, least in (("batch_size", 1), ("steps", 0), ("rounds", 1)):
            _require_count(name, getattr(self, name), least)
        below = dict.fromkeys(("beta2", "penalty_ramp", "curriculum", "retire_below", "train_fraction"), 1.0)
        for name, limit in (below | dict.fromkeys(("learning_rate", "penalty"), math.inf)).items():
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


def _require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")


def paper(task: Task, architecture: Architecture) -> Recipe:
    """Without its length, which `plan` sets to 5000 epochs. Past n = 32, the nearest n of Tables 2 and 3 serves."""
    kind = "transformer" if architecture.kind == "transformer" else "mlp"
    n = task.group.n if isinstance(task.group, Dihedral) else task.order / 2
    nearest = min(2 ** round(math.log2(n)), 512)
    rate, penalty = PAPER_BY_N[kind][nearest] if n > 32 or n == nearest > 1 else PAPER_DEFAULT[kind]
    return Recipe("paper", rate, penalty, batch_size=task.order, steps=0)


def fast(task: Task, architecture: Architecture) -> Recipe:
    """A few large, noisy steps under a strong penalty. docs/training.md explains the rule."""
    order, scale = task.order, 36 / task.order
    small = max(scale, 1)
    shallow = architecture.n_layers == 1 and task.length == 2
    if architecture.kind == "transformer":
        rate, penalty, steps = 6e-3 * min(scale, 1) ** 0.5, 5e-4 * scale**1.5, 2000
        batch, schedule, beta2, ramp = 4 * order, "cosine", 0.9, 0.1
    else:
        # With few irreps to choose from, neurons pick up each other's harmonics unless pruned harder.
        rate, penalty = min(2.9 / order, 0.03 * small, 0.05), 3e-4 * scale**1.5 * small**2.5
        batch, steps = max(round(8 * order / small**2), 56), max(600, round(2.7 * order))
        schedule, beta2, ramp = "trapezoid", 0.95, 0.3 if order < 128 else 0.5
        if architecture.kind == "rnn" or architecture.n_layers > 1:
            rate, steps, batch = min(rate, 0.03) / 3, steps * 2, batch // 2
    if architecture.n_layers > 1:
        rate /= architecture.n_layers / (1 if architecture.kind == "transformer" else 2)
    if architecture.activation == "quadratic":
        rate /= 2
    curriculum = 0.0
    if task.length > 2:
        batch, steps, ramp, curriculum = 128 * (task.length - 1), 1500 * (task.length - 2), 0.7, 0.3
        rate, penalty = min(rate, 0.01), (6e-4 if task.length == 3 else 2e-4) * 12 / order
    if not task.is_group:  # nothing to find, so the penalty would only get in the way of memorising
        rate, penalty, batch, steps = rate / 3, 1e-6 * scale**2, 8 * order, max(steps, order**2 // 2)
    return Recipe(
        "fast", rate, min(penalty, 2e-3), max(batch, 16), steps, rounds=6, goal="fits" if shallow else "accuracy",
        schedule=schedule, beta2=beta2, penalty_ramp=ramp, curriculum=curriculum, retire_below=1e-3,
        matmul_precision="medium" if batch * order > 20_000 or not shallow else "highest",
    )  # fmt: skip


RECIPES = {"fast": fast, "paper": paper}
ARCHITECTURE_OPTIONS = ("layers", "mlp_layers", "width", "d_model", "heads", "activation")
OPTIONS = (*ARCHITECTURE_OPTIONS, "epochs", *(field.name for field in fields(Recipe)[1:]))


def plan(
    task: Task, arch: str | Architecture = "mlp", recipe: str | Recipe = "fast", **options: Any
) -> tuple[Architecture, Recipe]:
    """What `train` would run. An option that is None keeps its default; `epochs` or `steps` mean one round."""
    for name in options:
        require_choice("option", name, OPTIONS)
    options = {name: value for name, value in options.items() if value is not None}
    sizes = {name: options.pop(name) for name in ARCHITECTURE_OPTIONS if name in options}
    architecture = replace(arch if isinstance(arch, Architecture) else Architecture(arch), **sizes)
    require_choice("activation", architecture.activation, ("relu", "quadratic"))
    if architecture.d_head or architecture.normalization or architecture.equals_token:
        raise InputError("train offers no d_head, LayerNorm or '=' token; train such a model yourself and attach it.")
    if "epochs" in options and "steps" in options:
        raise InputError("Give epochs or steps, not both.")
    if "epochs" in options or "steps" in options:
        options.setdefault("rounds", 1)
    epochs = options.pop("epochs", 5000 if recipe == "paper" and "steps" not in options else None)
    if not isinstance(recipe, Recipe):
        require_choice("recipe", recipe, RECIPES)
        recipe = RECIPES[recipe](task, architecture)
    recipe = replace(recipe, **options)
    rows = task.train_size(recipe.train_fraction)
    recipe = replace(recipe, batch_size=min(recipe.batch_size, rows))
    if epochs is not None:
        _require_count("epochs", epochs, 0)
        recipe = replace(recipe, steps=epochs * (rows // recipe.batch_size))
    return architecture, recipe
