"""Batches as the indices that the tuned passes look up, worked out for many steps at once.

A pass computes its first layer once for each token in use, as a row of a table. An example's input is then a sum,
or bag, of that table's rows.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.training.examples import Examples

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


class Batch(NamedTuple):
    """The `Indices` end to end, so that one copy loads them, and the length of each."""

    sizes: tuple[int, ...]
    indices: Int[Tensor, " index"]


class _Bags(NamedTuple):
    entries: np.ndarray  # [step, seed, ...]: rows of one seed's embedding, bag after bag
    size: int  # the entries in a bag
    tables: int  # for one seed
    table_rows: int


def _bags(kind: str, vocabulary: int, tokens: Int[np.ndarray, "step seed example position"]) -> _Bags:
    length = tokens.shape[-1]
    positions = np.arange(length)
    if kind == "mlp":  # one bag an example, from one table a factor
        return _Bags(tokens + positions * vocabulary, size=length, tables=length, table_rows=vocabulary)
    if kind == "transformer":  # one bag a position: its token's row and its position's
        pairs = np.stack(np.broadcast_arrays(tokens, vocabulary + positions), axis=-1)
        return _Bags(pairs, size=2, tables=1, table_rows=vocabulary + length)
    return _Bags(tokens, size=1, tables=1, table_rows=vocabulary)


def batches(
    examples: Examples, kind: str, vocabulary: int, rows: Int[np.ndarray, "step seed example"], device: torch.device
) -> list[Batch]:
    """Each step's batch.

    Args:
        examples: The inputs and targets.
        kind: The architecture's.
        vocabulary: The number of different tokens.
        rows: Which examples each seed has at each step.
        device: Where the indices go.

    Returns:
        A batch for each step. It does not depend on which other steps are worked out with it.
    """
    steps, seeds, _ = rows.shape
    bags = _bags(kind, vocabulary, examples.tokens.numpy().take(rows, axis=0))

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

    # Steps whose tables are equally long go to the device together.
    ready: dict[int, Batch] = {}
    last_rows = table_row[:, -1]
    for last_row in np.unique(last_rows):
        alike = np.flatnonzero(last_rows == last_row)
        places = np.flatnonzero(used[alike]).reshape(len(alike), -1)
        parts = [places % rows_a_step, bag_starts[alike].take(places)]
        parts += [part[alike] for part in of_fixed_length]
        sizes = tuple(part.shape[1] for part in parts)
        joined = torch.from_numpy(np.hstack(parts)).to(device)
        for step, indices in zip(alike.tolist(), joined, strict=True):
            ready[step] = Batch(sizes, indices)
    return [ready[step] for step in range(steps)]


def _rows_in_use(present: Bool[np.ndarray, "step table row"]) -> Bool[np.ndarray, "step table row"]:
    """The rows that occur, with enough others that a step's tables are equally long, and of few different lengths."""
    grain = BLAS_ROWS * math.ceil(present.shape[2] / (BLAS_ROWS * TABLE_LENGTHS))
    found = present.sum(axis=2, keepdims=True)
    longest = found.max(axis=1, keepdims=True)
    length = grain * np.ceil(longest / grain).astype(int)
    fillers = (~present).cumsum(axis=2) <= length - found
    return present | fillers
