"""Training: a task, an architecture and a recipe give a hooked model."""

from mechdihedral.options import TrainOptions
from mechdihedral.training.callbacks import Callback, Progress
from mechdihedral.training.planning import plan
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.resuming import CheckpointDir
from mechdihedral.training.trainer import train, train_many

__all__ = ["Callback", "CheckpointDir", "Progress", "Recipe", "TrainOptions", "plan", "train", "train_many"]
