"""The axes of a sweep: their types, and how a keyword's value becomes a list of values to try."""

import os
from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict, TypeVar

import numpy as np
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.models import Activation, Architecture, Normalization
from mechdihedral.options import OPTIONS
from mechdihedral.tasks.masks import TrainMask
from mechdihedral.tasks.relabelling import Operation
from mechdihedral.training import Callback, Recipe
from mechdihedral.training.optimizers import OptimizerName
from mechdihedral.training.recipe import BackendChoice, Goal, Precision, Schedule
from mechdihedral.training.recipes import RecipeName

AXES = ("length", "operation", "arch", "recipe", *OPTIONS)

Value = TypeVar("Value")
Axis: TypeAlias = Sequence[Value | None] | np.ndarray | Value | None  # None keeps the default


class Axes(TypedDict, total=False):
    """The keywords that span a sweep's grid. `length` and `operation` are the task's, and the rest those of `train`."""

    length: Axis[int]
    operation: Axis[Operation]
    arch: Axis[str | Architecture]
    recipe: Axis[RecipeName | Recipe]

    layers: Axis[int]
    mlp_layers: Axis[int]
    width: Axis[int]
    d_model: Axis[int]
    heads: Axis[int]
    activation: Axis[Activation]
    d_head: Axis[int]
    normalization: Axis[Normalization]
    norm_epsilon: Axis[float]
    equals_token: Axis[bool]
    attention_only: Axis[bool]
    bidirectional: Axis[bool]
    attention_mix: Axis[float]
    attention_scale: Axis[float]

    epochs: Axis[int]
    steps: Axis[int]
    batch_size: Axis[int | Literal["full"]]
    optimizer: Axis[OptimizerName]
    learning_rate: Axis[float]
    penalty: Axis[float]
    weight_decay: Axis[float]
    momentum: Axis[float]
    beta2: Axis[float]
    schedule: Axis[Schedule]
    penalty_ramp: Axis[float]
    curriculum: Axis[float]
    search: Axis[float]
    separate_neurons: Axis[bool]
    inner_rate: Axis[float]
    rounds: Axis[int]
    goal: Axis[Goal]
    settle: Axis[int]
    evenness: Axis[float]
    train_fraction: Axis[float]
    train_mask: Axis[TrainMask]
    retire_below: Axis[float]
    matmul_precision: Axis[Precision]
    precise_loss: Axis[bool]
    backend: Axis[BackendChoice]
    record_every: Axis[int]

    # These two take one value for the whole grid.
    snapshots: int | Sequence[int] | np.ndarray | None
    callback: Callback | str | None


def listed(value: object) -> Sequence[object]:
    """A value as a list of one, or a list as it is. A range is not built, since it may be huge."""
    return value if isinstance(value, list | tuple | range) else [value]


def values_of(name: str, given: object) -> Sequence[object]:
    """The values that a sweep tries for one keyword. Some options' single values are lists or arrays themselves."""
    if name in OPTIONS and not OPTIONS[name].is_axis:
        return [given]
    if name == "train_mask":
        # Booleans, rows or tokens spell out one mask; files or arrays are a mask each.
        is_several = all(_is_whole_mask(each) for each in listed(given))
        return listed(given) if is_several else [given]
    if isinstance(given, np.ndarray | Tensor):
        return listed(given.tolist())
    return listed(given)


def read_value(name: str, text: str) -> object:
    """One value of an axis, from a flag or from a string in a sweep file.

    Raises:
        InputError: The text is not of the option's kind.
    """
    try:
        if name in OPTIONS:
            return OPTIONS[name].read(text)
        return int(text) if name == "length" else text.strip()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except ValueError:
        raise InputError(f"{name}: Cannot read {text!r}; expected INTEGER.") from None


def _is_whole_mask(value: object) -> bool:
    if isinstance(value, np.ndarray | Tensor):
        return value.ndim > 0
    return value is None or isinstance(value, str | os.PathLike)
