"""Each seed's batches, with the index work for many steps done at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.tasks import Task, seeded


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


@dataclass(slots=True)
class Batch:
    """Sums of rows from a table that is computed once a token, and the transposed sums for the gradient."""

    rows: Int[Tensor, " entry"]  # the table's rows, bag after bag
    row_starts: Int[Tensor, " bag"]
    bags: Int[Tensor, " entry"]  # the same entries by table row
    bag_starts: Int[Tensor, " table_row"]
    labels: Int[Tensor, "seed example 1"]


def batches(task: Task, kind: str, rows: Int[np.ndarray, "step seed example"], device: torch.device) -> Iterator[Batch]:
    steps, seeds, _ = rows.shape
    tokens, positions = task.tokens.numpy()[rows], np.arange(task.length)
    if kind == "mlp":  # one bag an example, from one table a factor
        entries, table_rows, bag_size = tokens + positions * task.order, task.length * task.order, task.length
    elif kind == "transformer":  # one bag a position: its token's row and its position's
        entries = np.stack(np.broadcast_arrays(tokens, task.order + positions), axis=-1)
        table_rows, bag_size = task.order + task.length, 2
    else:
        entries, table_rows, bag_size = tokens, task.order, 1
    total = seeds * table_rows
    entries = (entries.reshape(steps, seeds, -1) + table_rows * np.arange(seeds)[:, None]).reshape(steps, -1)
    order = entries.astype(np.min_scalar_type(total)).argsort(axis=1, kind="stable")  # small types get a radix sort
    counts = np.bincount((entries + total * np.arange(steps)[:, None]).ravel(), minlength=steps * total)
    counts = counts.reshape(steps, total)
    arrays = (entries, order // bag_size, counts.cumsum(axis=1) - counts, task.labels.numpy()[rows][..., None])
    row_starts = torch.arange(0, entries.shape[1], bag_size, device=device)
    for step_rows, bags, bag_starts, labels in zip(*(torch.from_numpy(a).to(device) for a in arrays), strict=True):
        yield Batch(step_rows, row_starts, bags, bag_starts, labels)
