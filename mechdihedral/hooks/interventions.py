"""Context managers that replace or silence neurons, and remove their hooks however the block ends."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Literal, Protocol, get_args, runtime_checkable

import numpy as np
import torch
import xxhash
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.reading import Reader
from mechdihedral.core.state import State
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.words import batches, task_of
from mechdihedral.errors import InputError, require_choice
from mechdihedral.hooks.donors import Batch, Read, borrow, borrow_with, hooks_reaching, only_hooks
from mechdihedral.hooks.editing import (
    AnyModel,
    HookFunction,
    Site,
    editing,
    locate,
    locate_head,
    overwrite,
    require_editable,
    require_table,
    width_of,
)
from mechdihedral.hooks.selection import Members, Neurons, select
from mechdihedral.tasks import Running, Task, seeded

Mode = Literal["zero", "mean", "resample"]

MEAN_WORDS = 1024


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
        >>> model = md.train("D18", progress=False)
        >>> with md.hooks.substitute(model, md.probes.sinusoids(model)):
        ...     md.probes.performance(model).accuracy
        1.0
    """
    require_table(model, "substitute")
    require_editable(model)
    reader = Reader(model).of_product()
    seen: dict[str, Tensor] = {}

    def remember_tokens(tokens: Tensor, hook: nn.Module) -> None:
        seen["tokens"] = tokens

    def edit_for(one: Fits) -> tuple[str, HookFunction]:
        if not isinstance(one, Fits):
            raise InputError(f"substitute takes the result of probes.sinusoids, not {type(one).__name__}.")
        one.state.require_same_weights(reader.state, "These fits", "call probes.sinusoids on this model")
        if one.state.view != reader.state.view:
            raise InputError(f"These fits are of {one.state.view}; substitute them in that view of the model.")
        hook = names.pre(one.layer)
        width = width_of(model, hook, one.layer, one.position)
        if neurons is None:
            mask = torch.ones(width, dtype=torch.bool)
        else:
            mask = select(model, neurons, layer=one.layer, width=width, members=one.members)
        return hook, overwrite(mask, one.position, lambda: one.evaluate(seen["tokens"]))

    every = fits if isinstance(fits, Iterable) else [fits]
    with editing(reader.model, [(model.tokens_hook, remember_tokens), *map(edit_for, every)]):
        yield model


def ablate(
    model: AnyModel,
    neurons: Neurons | None = None,
    *,
    head: int | None = None,
    layer: int | None = None,
    mode: Mode = "zero",
    seed: int = 0,
    position: int = -1,
) -> AbstractContextManager[AnyModel]:
    """Silence some neurons' activations or one attention head, for the length of a `with` block.

    Args:
        model: The model to edit.
        neurons: Indices, a mask, clusters or their names.
        head: In place of neurons, a head of the block `layer`.
        layer: By default that of the cluster given, or else 0.
        mode: What the activations become: "zero", their "mean" over the table, or with "resample" those of another
            input. Each input has one fixed other input, whatever batch it is in. For running products, the mean is
            that at `position` over 1,024 random words, and the other input is a random word of the same length.
        seed: Decides the other inputs of "resample", and the words of a mean.
        position: The token position that is edited. A word that ends before it is left as it is.

    Returns:
        A context manager, which yields the model.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If `neurons` does not fit the layer.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("D18", progress=False)
        >>> with md.hooks.ablate(model, list(md.probes.clusters(model))):
        ...     md.probes.performance(model).accuracy < 0.5
        True
    """
    if head is not None and neurons is not None:
        raise InputError("ablate takes either neurons or head=; for both, nest two blocks.")
    if head is not None:
        return _silence(model, lambda: locate_head(model, head, layer or 0, position), mode, seed)
    if neurons is None:
        raise InputError("The call names no neurons: give indices, a mask, clusters, names such as '2D_6', or head=.")
    return _silence(model, lambda: locate(model, neurons, layer, position), mode, seed)


def keep_only(
    model: AnyModel,
    neurons: Neurons,
    *,
    layer: int | None = None,
    mode: Mode = "zero",
    seed: int = 0,
    position: int = -1,
) -> AbstractContextManager[AnyModel]:
    """Silence every other neuron of a layer, for the length of a `with` block.

    Args:
        model: The model to edit.
        neurons: Those that are kept: indices, a mask, clusters or their names.
        layer: By default that of the cluster given, or else 0.
        mode: What the others' activations become; see `ablate`.
        seed: Decides the other inputs of "resample".
        position: The token position that is edited.

    Returns:
        A context manager, which yields the model.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If `neurons` does not fit the layer.
    """

    def the_others() -> Site:
        kept = locate(model, neurons, layer, position)
        return replace(kept, mask=~kept.mask)

    return _silence(model, the_others, mode, seed)


def resampled_rows(task: Task, seed: int) -> Int[Tensor, " row"]:
    """For each row of the table, the row that resampling gives it.

    The rows are joined in one random cycle, so each serves once, and none serves itself.
    """
    cycle = torch.from_numpy(seeded(seed, "resample").permutation(task.size))
    others = torch.empty_like(cycle)
    others[cycle] = cycle.roll(1)
    return others


@contextmanager
def _silence(model: AnyModel, find_site: Callable[[], Site], mode: Mode, seed: int) -> Iterator[AnyModel]:
    require_choice("mode", mode, get_args(Mode))
    site = find_site()  # as the block opens, which may be later than the call
    task = model.task
    if isinstance(task, Running) and mode == "resample":
        silence = borrow(model, site, partial(_other_words, task, seed))
    elif isinstance(task, Running) and mode == "mean":
        silence = borrow_with(model, site, _MeanOverWords(model, site.position, seed))
    elif mode == "resample":
        others = resampled_rows(task, seed)
        silence = borrow(model, site, lambda batch: task.tokens[others[task.rows(batch.inputs)]])
    else:
        value = _mean(model, site) if mode == "mean" else torch.zeros(())
        silence = editing(model, [(site.hook, overwrite(site.mask, site.position, lambda: value))])
    with silence:
        yield model


def _other_words(task: Running, seed: int, batch: Batch) -> Int[Tensor, "row position"]:
    """For each word a random one, which only the seed and that word decide."""
    key = int(seeded(seed, "resample").integers(2**63))
    others = []
    for word in batch.inputs.numpy():
        random = np.random.default_rng(xxhash.xxh3_64_intdigest(word.tobytes(), key))
        others.append(random.choice(task.alphabet, len(word)))
    return torch.from_numpy(np.stack(others))


class _MeanOverWords:
    """The mean at one position. One that counts from the end has a mean for each length of word."""

    def __init__(self, model: TaskModel, position: int, seed: int) -> None:
        self._model = model
        self._position = position
        self._seed = seed
        self._by_length: dict[int, Tensor] = {}

    def __call__(self, batch: Batch, read: Read) -> Float[Tensor, "..."]:
        length = self._position + 1 if self._position >= 0 else batch.inputs.shape[1]
        if length not in self._by_length:
            words, _ = task_of(self._model).sample(MEAN_WORDS, seed=self._seed, length=length)
            sums = [read(words[rows]).float().sum(0) for rows in batches(self._model, words)]
            self._by_length[length] = torch.stack(sums).sum(0) / MEAN_WORDS
        return self._by_length[length]


def _mean(model: TaskModel, site: Site) -> Float[Tensor, "..."]:
    with only_hooks(model, hooks_reaching(model, site)):
        sums = [values.sum(0) for _, (values,) in Reader(model).chunks([site.hook], site.position)]
    return torch.stack(sums).sum(0) / model.task.size
