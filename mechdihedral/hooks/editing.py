"""What every intervention shares: putting hooks on a model, and overwriting some neurons."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Bool
from torch import Tensor, nn

from mechdihedral.errors import InputError
from mechdihedral.hooks.reading import Reader
from mechdihedral.hooks.state import exclusive
from mechdihedral.hooks.task_model import TaskModel

HookFunction = Callable[..., Tensor | None]  # called with a value and `hook=`; returns the value's replacement
AnyModel = TypeVar("AnyModel", bound=TaskModel)

_EDITORS: WeakKeyDictionary[TaskModel, list[int]] = WeakKeyDictionary()  # the thread behind each open block


@contextmanager
def editing(model: AnyModel, edits: Sequence[tuple[str, HookFunction]]) -> Iterator[AnyModel]:
    """Put hooks on a model for the length of a block, however it ends.

    Args:
        model: The model to edit.
        edits: Pairs of a hook's name and its function.

    Yields:
        The model.

    Raises:
        InputError: If another thread is editing the same model, since each would see the other's edits.
    """
    with ExitStack() as installed:
        with exclusive(model):
            editors = _EDITORS.setdefault(model, [])
            if set(editors) - {threading.get_ident()}:
                raise InputError("Another thread has hooks on this model; give each thread a copy of its own.")
            installed.enter_context(model.hooks([*edits]))
            editors.append(threading.get_ident())
            installed.callback(editors.pop)
        try:
            yield model
        finally:
            with exclusive(model):
                installed.close()


def reader_of(model: TaskModel) -> Reader:
    """A reader of the model that is to be edited.

    Raises:
        InputError: If it is a cache or anything else that cannot take hooks.
    """
    reader = Reader(model)
    if reader.model is not model:
        raise InputError("An intervention edits the model, and not its cache; pass the model.")
    return reader


def width_of(reader: Reader, hook: str, layer: int) -> int:
    """The number of neurons at one of a layer's hooks.

    Raises:
        InputError: If the model does not show that hook.
    """
    if hook not in reader.model.hook_dict:
        raise InputError(f"This model does not show {hook}; {reader.model.missing_readout(layer)}.")
    (first_row,) = reader.read([hook], slice(0, 1))
    return first_row.shape[1]


def overwrite(mask: Bool[Tensor, " neuron"], position: int, values: Callable[[], Tensor]) -> HookFunction:
    """A hook function that gives the masked neurons, at one position, whatever `values` returns when it runs."""

    def hook_function(activations: Tensor, hook: nn.Module) -> Tensor:
        edited = activations.clone()
        replacement = values().to(edited)
        edited[:, position] = torch.where(mask.to(edited.device), replacement, edited[:, position])
        return edited

    return hook_function
