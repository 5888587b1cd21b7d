"""From a recipe's name and the user's options to the settings of a run."""

from dataclasses import replace
from typing import Any, Unpack

from mechdihedral import tasks
from mechdihedral._util.checks import whole_number
from mechdihedral.errors import InputError, require_choice
from mechdihedral.models import Architecture, count_weights
from mechdihedral.models.rnn import RNN
from mechdihedral.models.weights import require_trainable_size
from mechdihedral.options import ARCHITECTURE_OPTIONS, OPTIONS, TrainOptions
from mechdihedral.tasks import Running, Task, TaskLike
from mechdihedral.tasks.masks import read_mask
from mechdihedral.training.backend import backend_of
from mechdihedral.training.callbacks import find_callback
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import RECIPES, RecipeName, paper, running, sgd_rate
from mechdihedral.training.separation import can_separate
from mechdihedral.training.splits import Split

SNAPSHOT_WEIGHTS = 10**9  # 4 GB, over all the snapshots of a run
EXCLUSIVE = (("epochs", "steps"), ("train_fraction", "train_mask"))
TABLES_ONLY = ("epochs", "train_fraction", "train_mask", "retire_below", "evenness", "separate_neurons")

Given = dict[str, Any]  # the options that the user gave, by name


def plan(
    task: TaskLike,
    arch: str | Architecture | None = None,
    recipe: RecipeName | Recipe = "fast",
    **options: Unpack[TrainOptions],
) -> tuple[Architecture, Recipe]:
    """Work out what `train` would run, without training.

    A named recipe is first fitted to the architecture and the optimiser, and the options then override it.

    Args:
        task: As for `train`.
        arch: The name of a kind, or an `Architecture`. The default is `default_kind`.
        recipe: A name, or a `Recipe`.
        **options: As for `train`.

    Returns:
        The architecture and the recipe. With the task and a seed they decide a run, and can be given to `train`.

    Raises:
        InputError: If an option is unknown, out of range, or at odds with another.

    Example:
        >>> import mechdihedral as md
        >>> architecture, recipe = md.training.plan("D18", "mlp", "paper", batch_size="full")
        >>> recipe.batch_size, recipe.steps
        (1166, 5000)
    """
    task = tasks.resolve(task)
    given = _given(options)
    arch = default_kind(task) if arch is None else arch
    if isinstance(task, Running):
        architecture, planned = _for_words(task, arch, recipe, given)
    else:
        architecture, planned = _for_table(task, arch, recipe, given)
    _check(task, architecture, planned)
    return architecture, planned


def default_kind(task: Task) -> str:
    """The architecture that is trained where none is named: "mlp", or "rnn" for running products."""
    return "rnn" if isinstance(task, Running) else "mlp"


def _given(options: TrainOptions) -> Given:
    for name in options:
        require_choice("option", name, OPTIONS)
    given = {name: value for name, value in options.items() if value is not None}
    for first, second in EXCLUSIVE:
        if first in given and second in given:
            raise InputError(f"Give {first} or {second}, not both.")
    return given


def _for_table(
    task: Task, arch: str | Architecture, recipe: RecipeName | Recipe, given: Given
) -> tuple[Architecture, Recipe]:
    """A table has a split, and epochs and batches that are counted in its training rows."""
    architecture = arch if isinstance(arch, Architecture) else Architecture(arch)
    changes = dict(given)
    if recipe == "grokking" and "equals_token" in architecture.design.settings:
        changes.setdefault("equals_token", True)
    if recipe == "paper" and "steps" not in given:
        changes.setdefault("epochs", paper.EPOCHS)
    if "train_fraction" in given:
        changes["train_mask"] = None
    elif "train_mask" in given:
        changes["train_mask"] = Split.of(read_mask(given["train_mask"], task))
    if isinstance(given.get("batch_size"), str):
        require_choice("batch_size, if not a number,", given["batch_size"], ["full"])
        changes["batch_size"] = task.size
        changes.setdefault("curriculum", 0.0)  # which would draw some rows and not others
    architecture, planned = _overridden(task, architecture, recipe, changes)

    rows = planned.train_rows(task)
    planned = replace(planned, batch_size=min(planned.batch_size, rows))
    if "epochs" in changes:
        steps_per_epoch = rows // planned.batch_size
        planned = replace(planned, steps=whole_number("epochs", changes["epochs"], 0) * steps_per_epoch)
    changes_the_checked_run = recipe == paper.CHECKED_RECIPE and bool(given)
    if "retire_below" not in given:
        if recipe == "paper" or changes_the_checked_run:
            planned = replace(planned, retire_below=paper.safe_threshold(task, architecture, planned))
        if backend_of(architecture, planned) == "autograd":
            planned = replace(planned, retire_below=0.0)
    if planned.goal == "test" and rows == task.size:
        raise InputError(
            "The goal test needs test rows, and this split has none; leave some out, or use the goal none."
        )
    return architecture, planned


def _for_words(
    task: Running, arch: str | Architecture, recipe: RecipeName | Recipe, given: Given
) -> tuple[Architecture, Recipe]:
    """Running products have sizes of their own, no split, and only autograd."""
    settings = given
    if isinstance(recipe, Recipe):
        settings = vars(recipe) | {"train_fraction": None} | given  # a recipe cannot leave that one out
    elif recipe in ("paper", "grokking"):
        raise InputError(f"The {recipe} recipe is for a table; for {task}, use the recipe fast.")
    why = f"{task} is trained on fresh words, with no table or split"
    for name in TABLES_ONLY:
        value = settings.get(name)
        is_off = value is None or (isinstance(value, int | float) and not value and name != "epochs")
        if not is_off:
            raise InputError(f"{why}; leave out {name}{', and give steps' if name == 'epochs' else ''}.")
    if settings.get("batch_size") == "full":
        raise InputError(f"{why}; give batch_size as a number of words.")
    if settings.get("goal") in ("train", "fits"):
        raise InputError(f"{why}, so it has no goal {settings['goal']}; use the goal none, test or accuracy.")
    if settings.get("backend") == "tuned":
        raise InputError("The tuned back end does not cover running products; use the backend auto or autograd.")

    architecture = arch if isinstance(arch, Architecture) else running.sized(task, arch)
    architecture, planned = _overridden(task, architecture, recipe, given)
    return architecture, replace(planned, backend="autograd")


def _overridden(
    task: Task, architecture: Architecture, recipe: RecipeName | Recipe, given: Given
) -> tuple[Architecture, Recipe]:
    """The architecture and the recipe under the options, but for `epochs`."""
    sizes = {name: value for name, value in given.items() if name in ARCHITECTURE_OPTIONS}
    architecture = replace(architecture, **sizes)
    require_trainable_size(task, architecture)
    if not isinstance(recipe, Recipe):
        recipe = _named(recipe, task, architecture, given)
    changes = {name: value for name, value in given.items() if name not in sizes and name != "epochs"}
    if "epochs" in given or "steps" in given:
        changes.setdefault("rounds", 1)
    return architecture, replace(recipe, **changes)


def _named(name: str, task: Task, architecture: Architecture, given: Given) -> Recipe:
    require_choice("recipe", name, RECIPES)
    recipe = RECIPES[name](task, architecture)
    recipe = replace(recipe, **architecture.design.recipe_changes(task, recipe.to_dict()))
    if given.get("optimizer", recipe.optimizer) == "sgd":
        recipe = replace(recipe, learning_rate=sgd_rate(recipe, architecture))
    if "weight_decay" in given:
        # One regulariser in place of the other. Retiring was checked under the penalty alone.
        recipe = replace(recipe, penalty=0.0, retire_below=0.0)
    return recipe


def _check(task: Task, architecture: Architecture, recipe: Recipe) -> None:
    if backend_of(architecture, recipe) == "autograd" and recipe.retire_below:
        raise InputError("Only the tuned back end retires units, and this run uses autograd; leave out retire_below.")
    if recipe.goal == "fits" and not architecture.n_layers:
        raise InputError(f"The goal fits needs neurons, and the {architecture} has none; use the goal train.")
    if recipe.noise and not (isinstance(task, Running) and isinstance(architecture.design, RNN)):
        raise InputError("noise is for the architectures rnn, gru and lstm on running products; leave it out.")
    if recipe.goal == "test" and recipe.rounds > 1:
        raise InputError("The goal test ends a single round; give rounds=1, and more steps for a larger budget.")
    if recipe.separate_neurons and not can_separate(task, architecture):
        raise InputError("separate_neurons is for an MLP on a mixture with shared tokens; leave it out.")
    if recipe.callback is not None:
        find_callback(recipe.callback)

    count = recipe.snapshots if isinstance(recipe.snapshots, int) else len(recipe.snapshots)
    most = SNAPSHOT_WEIGHTS // count_weights(task, architecture)
    if count > most:
        raise InputError(f"snapshots must number from 0 to {most} for a model of this size, not {count}.")
    if isinstance(recipe.snapshots, tuple) and any(step > recipe.steps for step in recipe.snapshots):
        raise InputError(
            f"snapshots lists step {max(recipe.snapshots)}, but a round has {recipe.steps} steps; "
            "list earlier ones, or give more steps."
        )
