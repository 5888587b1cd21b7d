"""Context managers that edit neurons through hooks, and remove the hooks however the block ends."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral.errors import InputError, require_choice
from mechdihedral.hooks import names
from mechdihedral.hooks.reading import Reader

# Indices, a boolean mask, a cluster or graph, or a list of any of these.
Neurons = Any


class Fits(Protocol):
    """What `substitute` needs of `probes.sinusoids`."""

    @property
    def layer(self) -> int: ...
    @property
    def position(self) -> int: ...
    def check_fits(self, model: Any, width: int) -> None: ...
    def neurons_of(self, cluster: str) -> Any: ...
    def evaluate(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row neuron"]: ...


def _width(reader: Reader, hook: str) -> int:
    if hook not in reader.model.hook_dict:
        raise InputError(f"This model has no {hook}; pass readout= to hooks.attach, which locates the activations.")
    return reader.read([hook], slice(0, 1))[0].shape[1]


def _mask(neurons: Neurons, width: int, layer: int, fits: Fits | None = None) -> Bool[Tensor, " neuron"]:
    mask = torch.zeros(width, dtype=torch.bool)
    if hasattr(neurons, "tolist"):
        neurons = neurons.tolist()
    if isinstance(neurons, str):
        if fits is None:
            raise InputError(f"Give the cluster itself, not its name: probes.clusters(cache)[{neurons!r}].")
        return _mask(fits.neurons_of(neurons), width, layer)
    if hasattr(neurons, "neurons"):
        if neurons.layer != layer:
            raise InputError(f"That cluster is in layer {neurons.layer}, not {layer}; pass layer={neurons.layer}.")
        return _mask(neurons.neurons, width, layer)
    if isinstance(neurons, list) and len(neurons) == width and all(isinstance(each, bool) for each in neurons):
        return torch.tensor(neurons)
    if isinstance(neurons, Iterable):
        for each in neurons:
            mask |= _mask(each, width, layer, fits)
    elif isinstance(neurons, bool) or not hasattr(neurons, "__index__") or not 0 <= neurons < width:
        raise InputError(f"{neurons!r} is no neuron: give indices from 0 to {width - 1}, or a mask of {width}.")
    else:
        mask[operator.index(neurons)] = True
    return mask


def _overwrite(mask: Bool[Tensor, " neuron"], position: int, values: Callable[[], Tensor]) -> Callable:
    def hook_function(activations: Tensor, hook: Any) -> Tensor:
        edited = activations.clone()
        edited[:, position] = torch.where(mask.to(edited.device), values().to(edited), edited[:, position])
        return edited

    return hook_function


@contextmanager
def substitute(model: Any, fits: Fits | Iterable[Fits], neurons: Neurons = None) -> Iterator[Any]:
    """Replace preactivations with their fits: all of them, or those of `neurons`, which may be cluster names.

    Several fits, one a layer, are applied together.
    """
    seen: dict[str, Tensor] = {}
    reader = Reader(model)

    def remember(tokens: Tensor, hook: Any) -> None:
        seen["tokens"] = tokens

    def replace(one: Fits) -> tuple[str, Callable]:
        width = _width(reader, names.pre(model.resolve_layer(one.layer)))
        one.check_fits(model, width)
        mask = torch.ones(width, dtype=torch.bool) if neurons is None else _mask(neurons, width, one.layer, one)
        return names.pre(one.layer), _overwrite(mask, one.position, lambda: one.evaluate(seen["tokens"]))

    every = fits if isinstance(fits, Iterable) else [fits]
    with model.hooks([(model.tokens_hook, remember), *map(replace, every)]):
        yield model


@contextmanager
def _silence(model: Any, neurons: Neurons, layer: int | None, mode: str, position: int, keep: bool) -> Iterator[Any]:
    require_choice("mode", mode, ("zero", "mean"))
    reader = Reader(model)
    if layer is None:
        first = neurons[0] if isinstance(neurons, list | tuple) and neurons else neurons
        layer = getattr(first, "layer", 0)
    layer = model.resolve_layer(layer)
    hook = names.post(layer)
    mask = _mask(neurons, _width(reader, hook), layer)
    value = torch.zeros(())
    if mode == "mean":
        value = torch.stack([post.sum(0) for _, (post,) in reader.chunks([hook], position)]).sum(0) / reader.task.size
    with model.hooks([(hook, _overwrite(mask ^ keep, position, lambda: value))]):
        yield model


def ablate(model: Any, neurons: Neurons, *, layer: int | None = None, mode: str = "zero", position: int = -1) -> Any:
    """Set the activations of `neurons` to zero or, with mode="mean", to their mean over the table.

    `layer` defaults to that of the cluster given, or else to 0.
    """
    return _silence(model, neurons, layer, mode, position, keep=False)


def keep_only(model: Any, neurons: Neurons, *, layer: int | None = None, mode: str = "zero", position: int = -1) -> Any:
    """Ablate every other neuron of the layer."""
    return _silence(model, neurons, layer, mode, position, keep=True)
