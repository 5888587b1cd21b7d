"""Training: a task and a recipe give a hooked model."""

from mechdihedral.training.planning import plan
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.trainer import train, train_many

__all__ = ["Recipe", "plan", "train", "train_many"]
