"""Batches for a CPU, as indices into a table of just the tokens in use, worked out for many steps at once."""

import math
from typing import NamedTuple

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.training.tuned.batches import Batch, Examples, bags_of
from mechdihedral.training.tuned.operations import Back, Rows
from mechdihedral.training.tuned.parameters import Slot
from mechdihedral.training.tuned.program import Program

BLAS_ROWS = 4  # BLAS kernels take rows in fours
TABLE_LENGTHS = 16  # the most different lengths that a table can have, each of which needs a pass of its own


class Indices(NamedTuple):
    """One step's look-ups, for all the seeds.

    Attributes:
        used: The embedding's row behind each of the table's.
        bag_starts: Where each table row's part of `bags` starts.
        bags: The bags that hold each table row, for the gradient.
        row_starts: Where each bag's part of `rows` starts.
        rows: The table's rows, bag after bag.
        labels: The targets.
    """

    used: Int[Tensor, " table_row"]
    bag_starts: Int[Tensor, " table_row"]
    bags: Int[Tensor, " entry"]
    row_starts: Int[Tensor, " bag"]
    rows: Int[Tensor, " entry"]
    labels: Int[Tensor, " example"]


class SortedBags:
    """`Lookups` in a table of the tokens that a batch holds. The sizes are the lengths of its `Indices`."""

    def __init__(self, program: Program, indices: Int[Tensor, " index"], sizes: tuple[int, ...]) -> None:
        self._indices = Indices(*indices.split(sizes))
        self.labels = self._indices.labels

    def embed(self, program: Program, embedding: Slot) -> tuple[Rows, Back]:
        """The rows of the embedding that the batch uses."""
        seeds = len(embedding.value)
        width = embedding.value.shape[-1]
        used = self._indices.used

        def back(grad: Rows) -> Rows:
            program.call(embedding.grad.zero_)
            program.call(embedding.grad.view(-1, width).index_copy_, 0, used, grad.view(-1, width))
            return grad

        rows = program.result(torch.index_select, embedding.value.view(-1, width), 0, used)
        return rows.view(seeds, -1, width), back

    def look_up(self, program: Program, table: Rows) -> tuple[Rows, Back]:
        """Each bag's sum of table rows."""
        seeds, _, width = table.shape
        indices = self._indices

        def sums(source: Rows, entries: Int[Tensor, " entry"], starts: Int[Tensor, " sum"]) -> Rows:
            rows = source.view(-1, width)
            out = source.new_empty(len(starts), width)
            program.call(lambda: out.copy_(torch.embedding_bag(rows, entries, starts)[0]))
            return out.view(seeds, -1, width)

        def back(grad: Rows) -> Rows:
            return sums(grad, indices.bags, indices.bag_starts)

        return sums(table, indices.rows, indices.row_starts), back


def sorted_batches(
    examples: Examples, kind: str, vocabulary: int, rows: Int[np.ndarray, "step seed example"]
) -> list[Batch]:
    """Each step's batch.

    Args:
        examples: The inputs and targets.
        kind: The architecture's.
        vocabulary: The number of different tokens.
        rows: Which examples each seed has at each step.

    Returns:
        A batch for each step. It does not depend on which other steps are worked out with it.
    """
    steps, seeds, _ = rows.shape
    bags = bags_of(kind, vocabulary, examples.tokens.numpy().take(rows, axis=0))

    # Number the embeddings' rows across the seeds.
    rows_a_seed = bags.tables * bags.table_rows
    rows_a_step = seeds * rows_a_seed
    by_seed = bags.entries.reshape(steps, seeds, -1) + rows_a_seed * np.arange(seeds)[:, None]
    entries = by_seed.reshape(steps, -1)
    narrow = entries.astype(np.min_scalar_type(rows_a_step))  # small types get a radix sort
    entries_by_row = narrow.argsort(axis=1, kind="stable")

    # Number them across the steps too, so that one call counts them all.
    entries += rows_a_step * np.arange(steps)[:, None]
    counts = np.bincount(entries.ravel(), minlength=steps * rows_a_step).reshape(steps, rows_a_step)
    present = rearrange(counts > 0, "step (table row) -> step table row", row=bags.table_rows)
    used = rearrange(_rows_in_use(present), "step table row -> step (table row)")
    bag_starts = counts.cumsum(axis=1) - counts
    table_row = used.cumsum(axis=1) - 1

    row_starts = np.arange(0, entries.shape[1], bags.size)
    of_fixed_length = (
        entries_by_row // bags.size,
        np.broadcast_to(row_starts, (steps, len(row_starts))),
        table_row.take(entries),
        examples.labels.numpy()[rows].reshape(steps, -1),
    )

    # Steps whose tables are equally long are joined together.
    ready: dict[int, Batch] = {}
    last_rows = table_row[:, -1]
    for last_row in np.unique(last_rows):
        alike = np.flatnonzero(last_rows == last_row)
        places = np.flatnonzero(used[alike]).reshape(len(alike), -1)
        parts = [places % rows_a_step, bag_starts[alike].take(places)]
        parts += [part[alike] for part in of_fixed_length]
        sizes = tuple(part.shape[1] for part in parts)
        joined = torch.from_numpy(np.hstack(parts))
        for step, indices in zip(alike.tolist(), joined, strict=True):
            ready[step] = Batch(sizes, indices, SortedBags)
    return [ready[step] for step in range(steps)]


def _rows_in_use(present: Bool[np.ndarray, "step table row"]) -> Bool[np.ndarray, "step table row"]:
    """The rows that occur, with enough others that a step's tables are equally long, and of few different lengths."""
    grain = BLAS_ROWS * math.ceil(present.shape[2] / (BLAS_ROWS * TABLE_LENGTHS))
    found = present.sum(axis=2, keepdims=True)
    longest = found.max(axis=1, keepdims=True)
    length = grain * np.ceil(longest / grain).astype(int)
    fillers = (~present).cumsum(axis=2) <= length - found
    return present | fillers
