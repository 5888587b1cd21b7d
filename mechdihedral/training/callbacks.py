"""A user's function that watches a run, and may stop it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

import numpy as np
from torch import Tensor

from mechdihedral import plugins
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What a callback receives: one point of a run's history, and the model at that point.

    The scores rest on a sample of each side of the split, and at the end of a round on all its rows. For running
    products they rest on fresh words, as `Run.history` says.

    Attributes:
        seed: The run's.
        step: The optimiser steps taken so far.
        epoch: The same, in passes over the training rows; NaN for running products.
        train_loss: The mean cross-entropy, without the penalty.
        train_accuracy: From 0 to 1.
        test_loss: The same for the test rows; NaN if there are none.
        test_accuracy: From 0 to 1.
    """

    seed: int
    step: int
    epoch: float
    train_loss: float
    train_accuracy: float
    test_loss: float
    test_accuracy: float
    _build: Callable[[], TaskModel] = field(repr=False, compare=False)

    @cached_property
    def model(self) -> TaskModel:
        """A hooked copy of the model at this step, to probe or save. Changing it does not change the run."""
        return self._build()


Callback = Callable[[Progress], object]


def asks_to_stop(callback: Callback | str, progress: Progress) -> bool:
    """Whether a callback returns True. Any other value, such as the count from `file.write`, lets the run go on."""
    answer = find_callback(callback)(progress)
    if isinstance(answer, np.generic | Tensor) and answer.ndim == 0:
        answer = answer.item()
    return answer is True


def find_callback(given: Callback | str) -> Callback:
    """Check the option `callback`.

    Args:
        given: A function, or its address as "module:function" or "file.py:function". That module or file is run.

    Returns:
        The function.

    Raises:
        InputError: If there is no such function, or it does not take one argument.
    """
    callback = _import(given) if isinstance(given, str) else given
    if not callable(callback):
        raise InputError(f"callback must be a function, not {given!r}.")
    try:
        inspect.signature(callback).bind(None)
    except TypeError:
        raise InputError("callback must take one argument, a training.Progress with .step, .model, ….") from None
    except ValueError:
        pass  # a built-in function that does not tell its signature
    return callback


def _import(address: str) -> object:
    home, _, name = address.rpartition(":")
    is_module = all(part.isidentifier() for part in home.split("."))
    if home.lower().endswith(".py"):
        module = plugins.load(home)
    elif is_module:
        try:
            module = import_module(home)
        except ModuleNotFoundError as error:
            raise InputError(
                f"Cannot import the callback {address!r}: {error}. For a file, write FILE.py:{name}."
            ) from error
    else:
        raise InputError(f'Write the callback as "file.py:function" or "module:function", not {address!r}.')
    if not hasattr(module, name):
        raise InputError(f"{home} has no function {name!r} to use as the callback.")
    return getattr(module, name)


def require_own_name(callback: Callback | str | None, keeper: str) -> None:
    """Refuse a lambda, closure or partial, which shares its name with others of its kind.

    Args:
        callback: As a recipe holds it.
        keeper: What knows a callback by its name, such as "A sweep".

    Raises:
        InputError: If the name could be another callback's.
    """
    if callback is None or isinstance(callback, str):
        return
    if not inspect.isfunction(callback) or not callback.__qualname__.isidentifier():
        raise InputError(
            f"{keeper} tells callbacks apart by name, so give a function defined at the top of a file, "
            'or "file.py:function".'
        )


def address_of(callback: Callback | str) -> str:
    """A callback's name, for the record of a run."""
    if isinstance(callback, str):
        return callback
    named = callback if hasattr(callback, "__qualname__") else type(callback)
    return f"{named.__module__}:{named.__qualname__}"
