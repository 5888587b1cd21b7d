"""What every intervention shares: putting hooks on a model, and overwriting some neurons."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Bool
from torch import Tensor, nn

from mechdihedral.analysis.labelled import Labelled
from mechdihedral.core import names
from mechdihedral.core.passes import run
from mechdihedral.core.reading import model_of
from mechdihedral.core.state import exclusive
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError
from mechdihedral.hooks.selection import Neurons, layer_of, select
from mechdihedral.tasks import Running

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
            editors = _EDITORS.setdefault(model.whole, [])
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


def require_editable(model: TaskModel) -> None:
    """Refuse a cache, or anything else that cannot take hooks."""
    if isinstance(model, Labelled):
        raise InputError("Prompts have no clusters or table to edit by; hooks.project is the intervention for them.")
    if model_of(model) is not model:
        raise InputError("An intervention edits the model, and not its cache; pass the model.")


def require_table(model: TaskModel, what: str) -> None:
    """Refuse a model of running products, for an intervention that is defined on a table of (a, b)."""
    if isinstance(getattr(model, "task", None), Running):
        raise InputError(
            f"{what} needs a table of (a, b), and {model.task} has none; use it on model.step(). On words, use "
            "hooks.ablate, keep_only or patch."
        )


def width_of(model: TaskModel, hook: str, layer: int, position: int) -> int:
    """The number of neurons at one of a layer's hooks.

    Raises:
        InputError: If the model does not show that hook, or has no such position.
    """
    if hook not in model.hook_dict:
        raise InputError(f"This model does not show {hook}; {model.missing_readout(layer)}.")
    if isinstance(model.task, Running):
        if not -model.longest_input <= position < model.longest_input:
            raise InputError(f"There is no position {position}: this model reads words of up to {model.longest_input}.")
        position = -1  # the words that it will be given may be longer than the one tried here
    with model.without_hooks():  # which may be meant for one batch only
        (first_row,) = run(model, [hook], model.task.some_inputs(1), position)
    return first_row.shape[1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Site:
    """Some of a hook's values at one token position: neurons' activations, or a head's output."""

    hook: str
    layer: int
    position: int
    mask: Bool[Tensor, "..."]

    def reaches(self, other: "Site") -> bool:
        """Whether an edit here might change the values there."""
        if any(site.hook != names.post(site.layer) for site in (self, other)):
            return True  # a head's layer counts blocks, and so does not compare with a layer of neurons
        if self.layer != other.layer:
            return self.layer < other.layer
        return self.position != other.position or bool((self.mask & other.mask).any())


def locate(model: TaskModel, neurons: Neurons, layer: int | None, position: int) -> Site:
    """The site that an intervention's arguments mean.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If the model cannot be edited there, or `neurons` does not fit the layer.
    """
    require_editable(model)
    index = model.resolve_layer(layer_of(neurons) if layer is None else layer)
    width = width_of(model, names.post(index), index, position)
    mask = select(model, neurons, layer=index, width=width, position=position)
    return Site(hook=names.post(index), layer=index, position=position, mask=mask)


def locate_head(model: TaskModel, head: int, block: int, position: int) -> Site:
    """The site of one attention head's output.

    Raises:
        InputError: If the model shows no such head.
    """
    require_editable(model)
    shown = [index for index in range(len(model.hook_dict)) if names.heads(index) in model.hook_dict]
    if not shown:
        raise InputError("This model shows no attention heads; name neurons or clusters, and leave out head=.")
    if block not in range(-len(shown), len(shown)):
        raise InputError(f"There is no block {block!r}: this model's heads are in blocks 0 to {len(shown) - 1}.")
    index = shown[block]
    count = width_of(model, names.heads(index), index, position)
    if head not in range(count):
        raise InputError(f"There is no head {head!r}: a block's heads are 0 to {count - 1}.")
    is_chosen = torch.arange(count) == head
    return Site(hook=names.heads(index), layer=index, position=position, mask=is_chosen[:, None])


def reaches_position(values: Tensor, position: int) -> bool:
    """Whether some words, or their activations, are long enough to have a position."""
    return -values.shape[1] <= position < values.shape[1]


def overwrite(mask: Bool[Tensor, "..."], position: int, values: Callable[[], Tensor]) -> HookFunction:
    """A hook function that gives the masked neurons, at one position, whatever `values` returns when it runs."""

    def hook_function(activations: Tensor, hook: nn.Module) -> Tensor:
        if not reaches_position(activations, position):
            return activations
        edited = activations.clone()
        replacement = values().to(edited)
        edited[:, position] = torch.where(mask.to(edited.device), replacement, edited[:, position])
        return edited

    return hook_function
