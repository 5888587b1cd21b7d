"""The named recipes."""

from collections.abc import Callable
from typing import Literal

from mechdihedral.models import Architecture
from mechdihedral.tasks import Mixture, Running, Task
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import fast, grokking, mixture, paper, running

RecipeName = Literal["fast", "paper", "grokking"]


def _fast(task: Task, architecture: Architecture) -> Recipe:
    if isinstance(task, Running):
        return running.running(task, architecture)
    return mixture.mixture(task, architecture) if isinstance(task, Mixture) else fast.fast(task, architecture)


RECIPES: dict[str, Callable[[Task, Architecture], Recipe]] = {
    "fast": _fast,
    "paper": paper.paper,
    "grokking": grokking.grokking,
}


def sgd_rate(recipe: Recipe, architecture: Architecture) -> float:
    """SGD's default learning rate under a named recipe, whose own was chosen for Adam."""
    wanted = 30 * recipe.learning_rate  # at Adam's own rates, SGD memorises the table and no more
    most_for_batch = recipe.batch_size / 100  # beyond this, a small batch's noise kills the neurons
    # Where a model multiplies activations together, its gradients run away at a much lower rate.
    multiplies = architecture.attends or architecture.activation == "quadratic"
    most_for_model = 0.05 if multiplies else 0.9
    return min(wanted, most_for_batch, most_for_model)
