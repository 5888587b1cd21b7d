"""The axes of a sweep: their types, and how a keyword's value becomes a list of values to try."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.models import Architecture
from mechdihedral.options import OPTIONS
from mechdihedral.options.keywords import Keywords
from mechdihedral.options.kinds import Count, Option
from mechdihedral.tasks.relabelling import Operation
from mechdihedral.training import Recipe
from mechdihedral.training.recipes import RecipeName

AXES: dict[str, Option] = {
    "length": Count("The task's number of factors.", 2),
    **dict.fromkeys(("operation", "arch", "recipe"), Option("A name.")),
    **OPTIONS,
}

Several: TypeAlias = list[Any] | tuple[Any, ...] | range | np.ndarray  # the values to try


class Axes(Keywords[Several], total=False):
    """The keywords that span a sweep's grid. `length` and `operation` are the task's, and the rest those of `train`."""

    length: int | Several | None
    operation: Operation | Several | None
    arch: str | Architecture | Several | None
    recipe: RecipeName | Recipe | Several | None


def listed(value: object) -> Sequence[object]:
    """A value as a list of one, or a list as it is. A range is not built, since it may be huge."""
    return value if isinstance(value, list | tuple | range) else [value]


def values_of(name: str, given: object) -> Sequence[object]:
    """The values that a sweep tries for one keyword. Some options' single values are lists or arrays themselves."""
    if not AXES[name].is_axis:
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
        return AXES[name].read(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _is_whole_mask(value: object) -> bool:
    if isinstance(value, np.ndarray | Tensor):
        return value.ndim > 0
    return value is None or isinstance(value, str | os.PathLike)
