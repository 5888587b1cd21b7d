"""Roughly how long a run takes, on a core like the one in docs/performance.md."""

from mechdihedral.notes import counted
from mechdihedral.tasks import Running
from mechdihedral.tasks.scoring import SCORED_TOKENS
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.tuned import equals

STEP_SECONDS = {"tuned": 1.2e-4, "autograd": 8e-4}  # whatever the size of the model
TRAINING_SPEED = {"tuned": 8e10, "autograd": 3e10}  # `step_work` a second
PROBING_SPEED = 4e10  # multiply-adds a second
PROBING_PASSES = 10  # over the table
PROBING_WORK = 2e5  # for each row, beyond the model's own
GROKKING_STEPS = 15_000  # about where C113 stops, well short of its budget
LAYER_SECONDS = 0.25  # of probing, whatever the size of the table
START_SECONDS = 10  # for local workers to import their libraries


def estimated_seconds(blueprint: Blueprint) -> float:
    """For one round and its probing, on one core."""
    task = blueprint.task
    architecture = blueprint.architecture
    recipe = blueprint.recipe
    backend = blueprint.backend
    step = STEP_SECONDS[backend] + blueprint.step_work / TRAINING_SPEED[backend]
    has_tables = backend == "tuned" and blueprint.is_full_batch and equals.applies(architecture, recipe.batch_size)
    if architecture.attends and not has_tables:
        step *= 2  # attention is many small calls
    inputs = SCORED_TOKENS // task.length if isinstance(task, Running) else task.size
    probing_work = PROBING_PASSES * inputs * (architecture.design.work(task) + PROBING_WORK)
    probing = LAYER_SECONDS * architecture.n_layers + probing_work / PROBING_SPEED
    steps = min(recipe.steps, GROKKING_STEPS) if recipe.goal == "test" else recipe.steps
    return steps * step + probing


def in_words(seconds: float, local_workers: int | None) -> str:
    """How long that many seconds of one core take on some local workers. None stands for a cluster of any size."""
    if local_workers is None:
        return f"{_duration(seconds)} of one core"
    return f"{_duration(seconds / local_workers + START_SECONDS)} on {counted(local_workers, 'core')}"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = seconds / 60
    if minutes < 90:
        return f"{minutes:.0f} min"
    return f"{minutes / 60:.1f} h"
