"""Each seed's batches, with the index work for many steps done at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.tasks import Task, seeded

AT_ONCE = 100_000  # examples indexed together; hundreds of seeds on a GPU would otherwise take gigabytes


class RowStream:
    """A seed's training rows, reshuffled each epoch. Rows left over after the last full batch sit that epoch out."""

    def __init__(self, seed: int, train_mask: Bool[np.ndarray, " row"], batch_size: int) -> None:
        self._random, self._rows, self._size = seeded(seed, "batches"), np.flatnonzero(train_mask), batch_size
        self._ready = np.empty((0, batch_size), dtype=np.int64)

    def lead_with_short_products(self, task: Task, steps: int) -> None:
        """Begin with batches in which each factor is the identity half the time.

        Under uniform inputs, no subset of a long product's factors says anything about the answer, so the first
        gradients are noise.
        """
        identities = (task.tokens.numpy()[self._rows] == task.group.identity).sum(axis=1)
        weights = (task.order - 1.0) ** identities
        self._ready = self._random.choice(self._rows, (steps, self._size), p=weights / weights.sum())

    def take(self, steps: int) -> Int[np.ndarray, "step example"]:
        per_epoch = len(self._rows) // self._size
        epochs = -(-(steps - len(self._ready)) // per_epoch)
        if epochs > 0:
            fresh = [self._random.permutation(self._rows)[: per_epoch * self._size] for _ in range(epochs)]
            self._ready = np.concatenate([self._ready, np.reshape(fresh, (-1, self._size))])
        taken, self._ready = self._ready[:steps], self._ready[steps:]
        return taken


class Indices(NamedTuple):
    """An example's input is a sum, or bag, of rows from a table that is computed once for each token in use."""

    used: Int[Tensor, " table_row"]  # the embedding's row behind each of the table's
    bag_starts: Int[Tensor, " table_row"]
    bags: Int[Tensor, " entry"]  # the bags that hold each table row, for the gradient
    row_starts: Int[Tensor, " bag"]
    rows: Int[Tensor, " entry"]  # the table's rows, bag after bag
    labels: Int[Tensor, " example"]


class Batch(NamedTuple):
    """The `Indices` end to end, so that one copy loads them."""

    sizes: tuple[int, ...]
    indices: Int[Tensor, " index"]


def batches(task: Task, kind: str, rows: Int[np.ndarray, "step seed example"], device: torch.device) -> Iterator[Batch]:
    steps = max(AT_ONCE // rows[0].size, 1)
    for start in range(0, len(rows), steps):
        yield from _index(task, kind, rows[start : start + steps], device)


def _index(task: Task, kind: str, rows: Int[np.ndarray, "step seed example"], device: torch.device) -> list[Batch]:
    steps, seeds, _ = rows.shape
    tokens, positions = task.tokens.numpy().take(rows, axis=0), np.arange(task.length)
    if kind == "mlp":  # one bag an example, from one table a factor
        entries, tables, table_rows, bag_size = tokens + positions * task.order, task.length, task.order, task.length
    elif kind == "transformer":  # one bag a position: its token's row and its position's
        entries = np.stack(np.broadcast_arrays(tokens, task.order + positions), axis=-1)
        tables, table_rows, bag_size = 1, task.order + task.length, 2
    else:
        entries, tables, table_rows, bag_size = tokens, 1, task.order, 1
    total = seeds * tables * table_rows
    entries = (entries.reshape(steps, seeds, -1) + total // seeds * np.arange(seeds)[:, None]).reshape(steps, -1)
    by_row = entries.astype(np.min_scalar_type(total)).argsort(axis=1, kind="stable")  # small types get a radix sort
    entries += total * np.arange(steps)[:, None]
    counts = np.bincount(entries.ravel(), minlength=steps * total).reshape(steps, total)
    used = _rows_in_use(counts.reshape(steps, -1, table_rows) > 0).reshape(steps, total)
    starts, rank = counts.cumsum(axis=1) - counts, used.cumsum(axis=1) - 1
    row_starts = np.broadcast_to(np.arange(0, entries.shape[1], bag_size), (steps, entries.shape[1] // bag_size))
    fixed = (by_row // bag_size, row_starts, rank.take(entries), task.labels.numpy()[rows].reshape(steps, -1))
    ready: dict[int, Batch] = {}
    for size in np.unique(rank[:, -1]):
        alike = np.flatnonzero(rank[:, -1] == size)
        places = np.flatnonzero(used[alike]).reshape(len(alike), -1)
        parts = (places % total, starts[alike].take(places), *(part[alike] for part in fixed))
        sizes, joined = tuple(part.shape[1] for part in parts), torch.from_numpy(np.hstack(parts)).to(device)
        ready |= {step: Batch(sizes, indices) for step, indices in zip(alike.tolist(), joined, strict=True)}
    return [ready[step] for step in range(steps)]


def _rows_in_use(present: Bool[np.ndarray, "step table row"]) -> Bool[np.ndarray, "step table row"]:
    """The rows that occur, with enough others that a step's tables are equally long, and of few different lengths."""
    grain = 4 * -(-present.shape[2] // 64)  # BLAS kernels take rows in fours
    found = present.sum(axis=2, keepdims=True)
    length = -(-found.max(axis=1, keepdims=True) // grain) * grain
    return present | ((~present).cumsum(axis=2) <= length - found)
