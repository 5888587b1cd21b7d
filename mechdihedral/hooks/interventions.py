"""Context managers that replace or silence neurons, and remove their hooks however the block ends."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, Protocol, get_args, runtime_checkable

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.errors import InputError, require_choice
from mechdihedral.hooks import names
from mechdihedral.hooks.editing import AnyModel, HookFunction, editing, overwrite, reader_of, width_of
from mechdihedral.hooks.reading import Reader
from mechdihedral.hooks.selection import Members, Neurons, layer_of, select
from mechdihedral.hooks.state import State

Mode = Literal["zero", "mean"]


@runtime_checkable
class Fits(Protocol):
    """What `substitute` needs of `probes.sinusoids`."""

    @property
    def layer(self) -> int:
        """The layer that was fitted."""

    @property
    def position(self) -> int:
        """The token position that was fitted."""

    @property
    def state(self) -> State:
        """The model that was fitted."""

    @property
    def members(self) -> Members:
        """Each cluster's neurons."""

    def evaluate(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row neuron"]:
        """The fitted preactivations."""


@contextmanager
def substitute(model: AnyModel, fits: Fits | Iterable[Fits], neurons: Neurons | None = None) -> Iterator[AnyModel]:
    """Replace preactivations with their fits, for the length of a `with` block.

    Args:
        model: The model that was fitted.
        fits: From `probes.sinusoids`. Several, one a layer, are applied together.
        neurons: Indices, a mask, clusters or their names. By default every neuron.

    Yields:
        The model.

    Raises:
        Stale: If the fits are of other weights.
        InputError: If `neurons` does not fit the layer.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("D10", progress=False)
        >>> with md.hooks.substitute(model, md.probes.sinusoids(model)):
        ...     md.probes.performance(model).accuracy
        1.0
    """
    reader = reader_of(model)
    seen: dict[str, Tensor] = {}

    def remember_tokens(tokens: Tensor, hook: nn.Module) -> None:
        seen["tokens"] = tokens

    def replace(one: Fits) -> tuple[str, HookFunction]:
        if not isinstance(one, Fits):
            raise InputError(f"substitute takes the result of probes.sinusoids, not {type(one).__name__}.")
        one.state.require_same_weights(reader.state, "These fits", "call probes.sinusoids on this model")
        hook = names.pre(one.layer)
        width = width_of(reader, hook, one.layer)
        if neurons is None:
            mask = torch.ones(width, dtype=torch.bool)
        else:
            mask = select(model, neurons, layer=one.layer, width=width, members=one.members)
        return hook, overwrite(mask, one.position, lambda: one.evaluate(seen["tokens"]))

    every = fits if isinstance(fits, Iterable) else [fits]
    with editing(model, [(model.tokens_hook, remember_tokens), *map(replace, every)]):
        yield model


def ablate(
    model: AnyModel, neurons: Neurons, *, layer: int | None = None, mode: Mode = "zero", position: int = -1
) -> AbstractContextManager[AnyModel]:
    """Silence some neurons' activations, for the length of a `with` block.

    Args:
        model: The model to edit.
        neurons: Indices, a mask, clusters or their names.
        layer: By default that of the cluster given, or else 0.
        mode: What the activations become: "zero", or their "mean" over the table.
        position: The token position that is edited.

    Returns:
        A context manager, which yields the model.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If `neurons` does not fit the layer.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("D10", progress=False)
        >>> with md.hooks.ablate(model, list(md.probes.clusters(model))):
        ...     md.probes.performance(model).accuracy < 0.5
        True
    """
    return _silence(model, neurons, layer, mode, position, keep=False)


def keep_only(
    model: AnyModel, neurons: Neurons, *, layer: int | None = None, mode: Mode = "zero", position: int = -1
) -> AbstractContextManager[AnyModel]:
    """Silence every other neuron of the layer. The arguments, result and errors are those of `ablate`."""
    return _silence(model, neurons, layer, mode, position, keep=True)


@contextmanager
def _silence(
    model: AnyModel, neurons: Neurons, layer: int | None, mode: Mode, position: int, *, keep: bool
) -> Iterator[AnyModel]:
    require_choice("mode", mode, get_args(Mode))
    reader = reader_of(model)
    layer = model.resolve_layer(layer_of(neurons) if layer is None else layer)
    hook = names.post(layer)
    chosen = select(model, neurons, layer=layer, width=width_of(reader, hook, layer), position=position)
    silenced = ~chosen if keep else chosen
    value = _mean(reader, hook, position) if mode == "mean" else torch.zeros(())
    with editing(model, [(hook, overwrite(silenced, position, lambda: value))]):
        yield model


def _mean(reader: Reader, hook: str, position: int) -> Float[Tensor, " neuron"]:
    sums = [values.sum(0) for _, (values,) in reader.chunks([hook], position)]
    return torch.stack(sums).sum(0) / reader.task.size
