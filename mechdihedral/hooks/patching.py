"""Giving a cluster its activations from inputs of the user's choice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.hooks.donors import Batch, borrow
from mechdihedral.hooks.editing import AnyModel, locate, reaches_position
from mechdihedral.hooks.selection import Neurons
from mechdihedral.tasks import Running, Task

Tokens: TypeAlias = Tensor | np.ndarray | Sequence[int] | Sequence[Sequence[int]]


@contextmanager
def patch(
    model: AnyModel, neurons: Neurons, source_tokens: Tokens, *, layer: int | None = None, position: int = -1
) -> Iterator[AnyModel]:
    """Give some neurons the activations that they have on other inputs, for the length of a `with` block.

    How the sources line up with the rows that are run depends on their number:

    - One source serves every row of every batch.
    - With as many sources as the batch has rows, row i gets source i.
    - With a source for each input of the table, a batch of any other size is served by look-up: the input
      `task.tokens[i]` gets source i. A probe, which runs the table in pieces, needs this form or the first.

    For running products the sources are words of any one length, and are read at `position` too.

    Args:
        model: The model to edit.
        neurons: Indices, a mask, clusters or their names.
        source_tokens: The other inputs, [row, factor], such as `task.encode("r", "s")`.
        layer: By default that of the cluster given, or else 0.
        position: The token position that is edited.

    Yields:
        The model.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If `neurons` does not fit the layer, or the sources are not inputs of the task. Also when the model
            is run, if they do not line up with the batch, or belong to one batch and another is run.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("D18", progress=False)
        >>> task = model.task
        >>> with md.hooks.patch(model, md.probes.clusters(model), task.encode("r^2", "r")):
        ...     logits = model(task.encode("s", "s"))
        >>> task.group.names[logits[0, -1].argmax()]
        'r^3'
    """
    site = locate(model, neurons, layer, position)
    sources = as_inputs(model.task, source_tokens)
    if isinstance(model.task, Running) and not reaches_position(sources, position):
        raise InputError(f"The sources are words of {sources.shape[1]}, and so have no position {position}.")
    with borrow(model, site, _LineUp(model.task, sources)):
        yield model


def as_inputs(task: Task, tokens: Tokens) -> Int[Tensor, "row factor"]:
    """A copy of some source tokens as rows of factors, without any "=".

    Raises:
        InputError: If they are not inputs of the task.
    """
    are_words = isinstance(task, Running)
    length, makers = ("length", "task.sample(10)[0]") if are_words else (task.length, "task.tokens")
    refusal = InputError(
        f"Source tokens for {task} have shape [rows, {length}] and whole values from 0 to {task.order - 1}; "
        f"{makers} and task.encode(a, b) make them."
    )
    try:
        inputs = torch.atleast_2d(torch.as_tensor(tokens)).cpu()
    except (TypeError, ValueError, RuntimeError):
        raise refusal from None
    if inputs.dim() != 2 or not inputs.numel() or inputs.is_floating_point() or inputs.dtype == torch.bool:
        raise refusal
    inputs = inputs.to(torch.long, copy=True)
    if not are_words and (inputs[:, -1] == task.order).all():
        inputs = inputs[:, :-1]
    if inputs.shape[1] not in task.lengths or ((inputs < 0) | (inputs >= task.order)).any():
        raise refusal
    return inputs


class _LineUp:
    """Says which source each row of a batch gets, by the rules of `patch`."""

    def __init__(self, task: Task, sources: Int[Tensor, "source factor"]) -> None:
        self._task = task
        self._sources = sources
        self._paired_with: Tensor | None = None

    def __call__(self, batch: Batch) -> Int[Tensor, "row factor"]:
        task = self._task
        count = len(self._sources)
        rows = len(batch.given)
        if count == 1:
            return self._sources.expand(rows, -1)
        if isinstance(task, Running):
            fix = "give one source, to serve any batch or probe"
        elif count == task.size:
            return self._sources if rows == count else self._sources[task.rows(batch.given)]
        else:
            fix = (
                f"give one source, or one for each of the {task.size} rows of task.tokens, to serve any batch or probe"
            )
        if rows != count:
            raise InputError(f"patch has {count} sources, and this batch has {rows} rows; match them, or {fix}.")
        # Otherwise a probe whose pieces happened to have this size would pair every piece with the same sources.
        if self._paired_with is None:
            self._paired_with = batch.given.clone()
        if not torch.equal(self._paired_with, batch.given):
            raise InputError(f"patch has paired its {count} sources with another batch; open a new block, or {fix}.")
        return self._sources
