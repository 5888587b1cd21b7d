"""`train` and `train_many`: from a task and some options to trained, hooked models."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, zip_longest
from pathlib import Path
from typing import Unpack, cast, overload

import torch

from mechdihedral import models, tasks
from mechdihedral._util.checks import whole_number
from mechdihedral._util.files import PathLike, check_writable
from mechdihedral._util.progress import bar, say
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError
from mechdihedral.models import Architecture, Model, TrainedModel
from mechdihedral.options import TrainOptions
from mechdihedral.tasks import TaskLike
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.cohort import Cohort
from mechdihedral.training.further import going_on
from mechdihedral.training.planning import plan
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import RecipeName
from mechdihedral.training.resuming import CheckpointDir

MAX_SEEDS = 10_000  # their models are all held in memory; a sweep stores each as it comes

Device = str | torch.device | None
CheckpointPlace = PathLike | CheckpointDir | None


@overload
def train(
    task: TaskLike,
    arch: str | Architecture | Model | None = ...,
    *,
    seed: int = ...,
    recipe: RecipeName | Recipe = ...,
    device: Device = ...,
    progress: bool = ...,
    checkpoint_dir: CheckpointPlace = ...,
    **options: Unpack[TrainOptions],
) -> TrainedModel: ...


@overload
def train(
    task: TaskLike,
    arch: TaskModel,
    *,
    seed: int = ...,
    recipe: RecipeName | Recipe = ...,
    device: Device = ...,
    progress: bool = ...,
    checkpoint_dir: CheckpointPlace = ...,
    **options: Unpack[TrainOptions],
) -> TaskModel: ...


def train(
    task: TaskLike,
    arch: str | Architecture | TaskModel | None = None,
    *,
    seed: int = 0,
    recipe: RecipeName | Recipe = "fast",
    device: Device = None,
    progress: bool = True,
    checkpoint_dir: CheckpointPlace = None,
    **options: Unpack[TrainOptions],
) -> TaskModel:
    """Train one hooked model.

    Args:
        task: A task, a group, a name such as "D18" or "S4:running", or a table.
        arch: "mlp", "transformer", "rnn", "gru", "lstm", "linear_rnn", a registered name or an `Architecture`. The
            default is "mlp", or "rnn" for running products. Or a model from `train`, `load` or `hooks.attach`: a copy
            of it is then trained, on the model's own split if it has one.
        seed: Decides the initial weights, the split and the batches.
        recipe: "fast", "paper", "grokking" or a `Recipe`.
        device: "cpu", "cuda" or "cuda:N". The default is the CPU, or where a given model is.
        progress: Whether to show a bar.
        checkpoint_dir: A folder, or a `CheckpointDir`. The run is saved there every half minute, and after an
            interruption the same call goes on from there, to the same result. The checkpoint goes when it returns.
        **options: Fields of `Architecture` (layers, activation, normalization, ...) or of `Recipe` (optimizer,
            batch_size, train_mask, snapshots, callback, ...), or `epochs`. None keeps a default. `epochs` or
            `steps` means one round. docs/training.md lists them all.

    Returns:
        The model. `model.run` holds its history, its split and every setting.

    Raises:
        InputError: If an option is bad, or training diverges.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("C7", width=32, steps=20, optimizer="adamw", weight_decay=1.0, snapshots=[0, 5])
        >>> model.run.backend, list(model.run.snapshots)
        ('tuned', [0, 5])
    """
    if "seeds" in options:
        raise InputError("train takes one seed=; for several, call train_many.")
    seeds = _checked_seeds([seed])
    (model,) = _train(_blueprint(task, arch, recipe, device, options), seeds, checkpoint_dir, progress)
    run = model.run
    if run is not None and run.diverged:
        rate = run.recipe["learning_rate"]
        raise InputError(f"Training diverged to NaN at a learning rate of {rate:g}; use a lower one.")
    return model


def train_many(
    task: TaskLike,
    arch: str | Architecture | Model | None = None,
    *,
    seeds: Iterable[int],
    recipe: RecipeName | Recipe = "fast",
    device: Device = None,
    progress: bool = True,
    checkpoint_dir: CheckpointPlace = None,
    **options: Unpack[TrainOptions],
) -> list[TrainedModel]:
    """Train several seeds. The tuned back end trains them side by side.

    Args:
        task: As for `train`.
        arch: As for `train`.
        seeds: Different whole numbers, such as range(10).
        recipe: As for `train`.
        device: As for `train`.
        progress: Whether to show a bar.
        checkpoint_dir: As for `train`. Seeds that have finished are kept there too, until all have.
        **options: As for `train`.

    Returns:
        The models, in the order of `seeds`. A seed that diverges comes back with `run.diverged` set.

    Raises:
        InputError: If an option or a seed is bad.

    Example:
        >>> import mechdihedral as md
        >>> [model.run.seed for model in md.train_many("C7", seeds=[3, 1], width=32, steps=5)]
        [3, 1]
    """
    checked_seeds = _checked_seeds(seeds)
    trained = _train(_blueprint(task, arch, recipe, device, options), checked_seeds, checkpoint_dir, progress)
    return cast(list[TrainedModel], trained)


def _blueprint(
    given: TaskLike,
    arch: str | Architecture | TaskModel | None,
    recipe: RecipeName | Recipe,
    device: Device,
    options: TrainOptions,
) -> Blueprint:
    task = tasks.resolve(given)
    if isinstance(arch, TaskModel):
        return going_on(task, arch, recipe, device, options)
    if isinstance(arch, torch.nn.Module):
        raise InputError("To train a module of your own, attach it first: train(task, hooks.attach(module, task)).")
    architecture, planned = plan(task, arch, recipe, **options)
    return Blueprint(task, architecture, planned, models.find_device(device or "cpu"))


def _train(blueprint: Blueprint, seeds: list[int], directory: CheckpointPlace, progress: bool) -> list[TaskModel]:
    """Train the seeds, a cohort at a time."""
    if not isinstance(directory, CheckpointDir | None):
        directory = CheckpointDir(directory)
        check_writable(Path(directory.folder) / "any.partial")
    recipe = blueprint.recipe
    cohorts = [seeds[start : start + blueprint.cohort_size] for start in range(0, len(seeds), blueprint.cohort_size)]
    checkpoints = [directory._open(blueprint, together) for together in cohorts] if directory else []
    trained: list[TaskModel] = []
    description = f"{blueprint}, to its budget" if recipe.goal == "test" else str(blueprint)
    with bar(len(seeds) * recipe.steps, description, shown=progress) as steps:

        def advance(count: int) -> None:
            while steps.n + count > steps.total:  # another round has begun
                steps.total += recipe.steps
            steps.update(count)

        for together, checkpoint in zip_longest(cohorts, checkpoints):
            cohort = Cohort(blueprint, together, checkpoint)
            is_worth_saving = checkpoint is not None and bool(cohort.training) and together is not cohorts[-1]
            if cohort.step and progress:
                done = cohort.step * len(together)
                steps.initial += done  # so that the time left is judged by the new steps alone
                advance(done)
                say(f"Resuming at step {cohort.step}, from {checkpoint.folder}")
            trained += cohort.run(advance)
            if is_worth_saving:
                checkpoint.save(cohort.state)
    if directory is not None and not directory.keep:
        for checkpoint in checkpoints:
            checkpoint.delete()
    return trained


def _checked_seeds(seeds: Iterable[int]) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable) or getattr(seeds, "ndim", None) == 0:
        raise InputError(f"seeds must be a list or a range, such as range(10), not {seeds!r}.")
    listed = list(islice(seeds, MAX_SEEDS + 1))
    if len(listed) > MAX_SEEDS:
        raise InputError(
            f"train_many holds every model in memory, so it takes {MAX_SEEDS:,} seeds at most; use a sweep."
        )
    checked = [whole_number("A seed", seed, 0) for seed in listed]
    repeated = [seed for seed, count in Counter(checked).items() if count > 1]
    if repeated:
        raise InputError(f"The seed {repeated[0]} is given more than once, and would repeat one run; give each once.")
    return checked
