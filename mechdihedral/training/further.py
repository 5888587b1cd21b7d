"""Training a given model further, as a copy."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool

from mechdihedral import models
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError
from mechdihedral.models import Architecture, Model, Weights
from mechdihedral.models.building import move
from mechdihedral.models.weights import fill
from mechdihedral.notes import Note
from mechdihedral.options import ARCHITECTURE_OPTIONS, TrainOptions
from mechdihedral.tasks import Running, Task
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.planning import plan
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import RecipeName

# A module of the user's own has no architecture, so it gets the recipe of a model that takes cautious steps.
STAND_IN = Architecture("transformer", activation="gelu")

CONTINUED = Note("Its training began from the weights of an earlier model.", "provenance")
NOT_HELD_OUT = Note("Warning: some of its test rows were training rows of the model that it began from.", "caution")


@dataclass(frozen=True)
class GivenModel(Blueprint):
    """Starts every seed from a copy of one model, which is left as it was."""

    model: TaskModel

    def _drawn(self, seed: int, attempt: int) -> Weights:
        return models.weights_of(self.model)

    def build(self, weights: Weights) -> TaskModel:
        """A copy of the model with these weights. What is frozen in the model is frozen in the copy."""
        if isinstance(self.model, Model):
            twin = super().build(weights)
            for ours, theirs in zip(twin.parameters(), self.model.parameters(), strict=True):
                ours.requires_grad_(theirs.requires_grad)
            return twin
        twin = copy.deepcopy(self.model, {id(self.model.task): self.model.task})  # the task may be large
        fill(twin, weights)
        move(twin, self.device)
        twin.run = None
        twin.train_mask = None
        return twin

    def notes(self, train_mask: Bool[np.ndarray, " row"] | None) -> tuple[Note, ...]:
        """The model's notes that outlast its weights, and a caution where the test rows are no longer unseen."""
        notes = [note for note in self.model.notes if getattr(note, "kind", None) != "unsolved"]
        notes.append(CONTINUED)
        earlier = self.model.train_mask
        is_same_table = self.task.same_table(self.model.task)
        if is_same_table and earlier is not None and train_mask is not None and (earlier & ~train_mask).any():
            notes.append(NOT_HELD_OUT)
        return tuple(dict.fromkeys(notes))

    @cached_property
    def digest(self) -> str:
        """Of the task, and of the model's kinds of module, its weights and which of them are frozen."""
        trainable = [parameter.requires_grad for parameter in self.model.parameters()]
        kinds = [type(module).__qualname__ for module in self.model.modules()]
        text = f"{kinds} {self.architecture!r} {self.device.type} {trainable}"
        return self._digest(text, self.model.stored().values())

    def __str__(self) -> str:
        return super().__str__() if isinstance(self.model, Model) else f"{self.task} attached module"


def going_on(
    task: Task, model: TaskModel, recipe: RecipeName | Recipe, device: str | torch.device | None, options: TrainOptions
) -> GivenModel:
    """The blueprint for training a model further. The arguments are those of `train`.

    Raises:
        InputError: If it is for other tokens, is under hooks or has nothing to train, or an option is for new weights.
    """
    _check_model(model, task)
    given = [name for name, value in options.items() if value is not None]
    for name in given:
        if name in ARCHITECTURE_OPTIONS:
            raise InputError(f"A model's {name} cannot be changed; leave it out, or give the architecture's name.")
    if options.get("embedding_scale") not in (None, 1):
        raise InputError("embedding_scale is for new weights, and a given model keeps its own; leave it out.")
    if options.get("backend") == "tuned":
        raise InputError("The tuned back end does not cover a given model; use the backend auto or autograd.")

    changed = options.copy()
    changed["backend"] = "autograd"
    changed["embedding_scale"] = 1.0
    if not options.get("separate_neurons"):  # which would overwrite some of its weights
        changed["separate_neurons"] = False
    recipe_has_split = isinstance(recipe, Recipe) and recipe.train_mask is not None
    has_split = recipe_has_split or "train_mask" in given or "train_fraction" in given
    if not has_split and not isinstance(task, Running):
        changed["train_mask"] = model.train_mask  # so that its test rows stay unseen
    architecture = model.architecture if isinstance(model, Model) else STAND_IN
    _, planned = plan(task, architecture, recipe, **changed)
    place = models.find_device(device or next(model.parameters()).device)
    return GivenModel(task, architecture, planned, place, model)


def _check_model(model: TaskModel, task: Task) -> None:
    if model.whole is not model:
        raise InputError("A view shares its weights with the rest of the mixture; train the whole model, view.whole.")
    takes_any_length = isinstance(task, Running) and isinstance(model, Model) and model.architecture.recurrent
    if model.task.order != task.order or (model.task.length != task.length and not takes_any_length):
        raise InputError(f"That model takes the tokens of {model.task}, which are not those of {task}.")
    if not isinstance(model, Model) and not task.same_table(model.task):
        raise InputError(f"That module is attached to {model.task}; attach it to {task} to train it on that.")
    if set(model.state().hooked) & set(model.hook_dict):
        raise InputError("That model is under hooks, and train works on a copy without them; remove them first.")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("None of that model's parameters requires a gradient; call model.requires_grad_() first.")
