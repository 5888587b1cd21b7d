"""State dicts under the names that wrappers give them, and their way into someone's module."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from mechdihedral.errors import InputError

# What torch.compile and a TransformerBridge put into the names, at any depth
WRAPPER_PARTS = re.compile(r"(?:^|(?<=\.))(?:_orig_mod|_original_component)\.")
DATA_PARALLEL = "module."
MOST_LISTED = 3

T = TypeVar("T")


def unwrapped(tensors: dict[str, T]) -> dict[str, T]:
    """Without what wrappers add. DataParallel begins every name with "module"; anywhere else that is a real name."""
    tensors = {WRAPPER_PARTS.sub("", name): tensor for name, tensor in tensors.items()}
    if all(name.startswith(DATA_PARALLEL) for name in tensors):
        return {name.removeprefix(DATA_PARALLEL): tensor for name, tensor in tensors.items()}
    return tensors


def without_prefixes(tensors: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """The tensors, and then again without each part that begins every name, such as Lightning's "model."."""
    yield tensors
    while len({name.partition(".")[0] for name in tensors}) == 1 and all("." in name for name in tensors):
        tensors = {name.partition(".")[2]: tensor for name, tensor in tensors.items()}
        yield tensors


def load_weights(module: nn.Module, state: Mapping[str, object]) -> None:
    """`module.load_state_dict`, where tied weights may be given once, and wrappers may have changed the names.

    Raises:
        InputError: If a tensor is missing, left over or of another shape, or tied weights are given different values.
            The message is a clause that says which. The module is then unchanged.
    """
    own = {name: value for name, value in module.state_dict(keep_vars=True).items() if isinstance(value, Tensor)}
    tensors = {str(name): value for name, value in state.items() if isinstance(value, Tensor)}
    given = _under_own_names(tensors, own)
    unsaved = {name for name, _ in module.named_buffers()} - own.keys()  # such as a mask that older code stored
    given = {name: tensor for name, tensor in given.items() if name not in unsaved}

    tied: dict[tuple[int, torch.Size], list[str]] = defaultdict(list)
    for name, tensor in own.items():
        tied[tensor.data_ptr(), tensor.shape].append(name)
    missing = [names[0] for names in tied.values() if given.keys().isdisjoint(names)]
    spare = [name for name in given if name not in own]
    problems = [f"it lacks {_some(missing)}"] if missing else []
    problems += [f"the module has no {_some(spare)}"] if spare else []
    if problems:
        raise InputError(", and ".join(problems))

    for name, tensor in given.items():
        if tensor.shape != own[name].shape:
            shapes = f"{list(tensor.shape)}, as the module's is {list(own[name].shape)}"
            raise InputError(f"its {name} has no place of the shape {shapes}")
    for names in tied.values():
        first, *others = (name for name in names if name in given)
        for other in others:
            if not torch.allclose(given[first], given[other], rtol=0, atol=0, equal_nan=True):
                raise InputError(f"its {first} and {other} differ, and the module ties them")
    module.load_state_dict(given, strict=False)


def _under_own_names(tensors: dict[str, Tensor], own: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors under the module's names, wherever those differ only by wrappers."""
    if tensors.keys() <= own.keys():
        return tensors
    own_names = unwrapped({name: name for name in own})
    parts_unwrapped = {name.replace(f".{DATA_PARALLEL}", "."): tensor for name, tensor in tensors.items()}
    readings = [*without_prefixes(unwrapped(tensors)), *without_prefixes(unwrapped(parts_unwrapped))]
    given = max(readings, key=lambda reading: len(reading.keys() & own_names))
    return {own_names.get(name, name): tensor for name, tensor in given.items()}


def _some(names: Iterable[str]) -> str:
    every = list(names)
    shown = ", ".join(every[:MOST_LISTED])
    return shown if len(every) <= MOST_LISTED else f"{shown} ({len(every)} tensors in all)"
