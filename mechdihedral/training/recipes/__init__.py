"""The named recipes. Every rule of training that knows about groups is here."""

from collections.abc import Callable
from typing import Literal

from mechdihedral.models import Architecture
from mechdihedral.tasks import Task
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import fast, grokking, paper

RecipeName = Literal["fast", "paper", "grokking"]

RECIPES: dict[str, Callable[[Task, Architecture], Recipe]] = {
    "fast": fast.fast,
    "paper": paper.paper,
    "grokking": grokking.grokking,
}

# The lengths that are fixed in epochs. Their steps follow the user's batch size and split.
EPOCHS = {"paper": paper.EPOCHS}
