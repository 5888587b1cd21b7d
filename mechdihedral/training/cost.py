"""How much work a run is."""

import torch

from mechdihedral.models import Architecture
from mechdihedral.tasks import Task
from mechdihedral.training.recipe import Recipe

# Multiply-adds a step for a whole cohort. On a CPU, larger ones fall out of the cache and gain nothing.
COHORT_WORK = {"cpu": 1.5e8, "cuda": 2e10}


def _per_example(task: Task, architecture: Architecture) -> float:
    width, d_model, layers = architecture.width, architecture.d_model, architecture.layers
    if architecture.kind == "transformer":
        blocks = (2 * width + d_model) * (1 + task.length * (layers - 1))
        return d_model * (task.order + blocks) + (architecture.mlp_layers - 1) * width**2
    recurrent = layers * (task.length - 1) if architecture.kind == "rnn" else 0
    return width * (task.order + (layers - 1 + recurrent) * width)


def step_work(task: Task, architecture: Architecture, recipe: Recipe) -> float:
    """Roughly the multiply-adds of one seed's step at full width."""
    tables = task.length * task.order * architecture.d_model * architecture.width
    return 3.0 * (recipe.batch_size * _per_example(task, architecture) + tables)


def cohort_size(task: Task, architecture: Architecture, recipe: Recipe, device: torch.device) -> int:
    """How many seeds train side by side."""
    return max(int(COHORT_WORK[device.type] / step_work(task, architecture, recipe)), 1)


def estimated_seconds(task: Task, architecture: Architecture, recipe: Recipe) -> float:
    """For one round and its probing, on a core like the one in docs/performance.md."""
    step = (1.2e-4 + step_work(task, architecture, recipe) / 8e10) * (2 if architecture.kind == "transformer" else 1)
    probing = 0.25 * architecture.n_layers + 10 * task.size * (_per_example(task, architecture) + 2e5) / 4e10
    return recipe.steps * step + probing
