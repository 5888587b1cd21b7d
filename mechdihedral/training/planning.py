"""From a recipe's name and the user's options to the settings of a run."""

import math
from dataclasses import fields, replace
from typing import Any

from mechdihedral.errors import InputError, require_choice
from mechdihedral.groups import Dihedral
from mechdihedral.models import Architecture
from mechdihedral.tasks import Task
from mechdihedral.training.fast import fast
from mechdihedral.training.recipe import Recipe, require_count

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


def paper(task: Task, architecture: Architecture) -> Recipe:
    """Without its length, which `plan` sets to 5000 epochs. Past n = 32, the nearest n of Tables 2 and 3 serves."""
    kind = "transformer" if architecture.kind == "transformer" else "mlp"
    n = task.group.n if isinstance(task.group, Dihedral) else task.order / 2
    nearest = min(2 ** round(math.log2(n)), 512)
    rate, penalty = PAPER_BY_N[kind][nearest] if n > 32 or n == nearest > 1 else PAPER_DEFAULT[kind]
    return Recipe("paper", rate, penalty, batch_size=task.order, steps=0)


# Retiring is an approximation. `paper` uses it only in the one run where benchmarks/retirement.py found that no
# unit comes back: the paper's MLP on D18, for 5000 epochs of 32 steps. At ten times the rate, half of them do.
CHECKED_GROUP = "D18"
CHECKED_RECIPE = Recipe("paper", *PAPER_DEFAULT["mlp"], batch_size=36, steps=5000 * 32, retire_below=1e-5)


def _safe_threshold(task: Task, architecture: Architecture, recipe: Recipe) -> float:
    """The `retire_below` of a `paper` run whose user gave none."""
    checked_task = task.is_group and task.length == 2 and task.group.name == CHECKED_GROUP
    dynamics = replace(recipe, goal="none", evenness=0.0, retire_below=CHECKED_RECIPE.retire_below)
    if checked_task and architecture == Architecture("mlp") and dynamics == CHECKED_RECIPE:
        return CHECKED_RECIPE.retire_below
    return 0.0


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
    changes_the_checked_run = recipe == CHECKED_RECIPE and bool(options)
    decides_retirement = (recipe == "paper" or changes_the_checked_run) and "retire_below" not in options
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
        require_count("epochs", epochs, 0)
        recipe = replace(recipe, steps=epochs * (rows // recipe.batch_size))
    if decides_retirement:
        recipe = replace(recipe, retire_below=_safe_threshold(task, architecture, recipe))
    return architecture, recipe
