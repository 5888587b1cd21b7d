"""Batches for a GPU, where a look-up is a product with a matrix of ones and zeros.

That is more arithmetic than adding up rows, but it is one kernel each way, and needs no sorting on the CPU. Every
batch also has the same sizes, so one graph serves the whole run.
"""

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral.training.tuned.batches import Batch, Examples, bags_of
from mechdihedral.training.tuned.operations import Back, Rows
from mechdihedral.training.tuned.parameters import Slot
from mechdihedral.training.tuned.program import Program


class OneHot:
    """`Lookups` in a table that has a row for every token."""

    def __init__(self, program: Program, indices: Int[Tensor, " index"], sizes: tuple[int, ...]) -> None:
        seeds, bags, bag_size, table_rows = sizes
        count = seeds * bags * bag_size
        entries = indices[:count].view(seeds, bags, bag_size)
        self.labels = indices[count:]
        self._chosen = indices.new_zeros(seeds, bags, table_rows, dtype=torch.float32)
        program.call(self._chosen.zero_)
        program.call(self._chosen.scatter_, 2, entries, 1.0)

    def embed(self, program: Program, embedding: Slot) -> tuple[Rows, Back]:
        """The whole embedding."""

        def back(grad: Rows) -> Rows:
            program.call(embedding.grad.flatten(1, -2).copy_, grad)
            return grad

        return embedding.value.flatten(1, -2), back

    def look_up(self, program: Program, table: Rows) -> tuple[Rows, Back]:
        """Each bag's sum of table rows."""

        def back(grad: Rows) -> Rows:
            return program.matmul(self._chosen.mT, grad)

        return program.matmul(self._chosen, table), back


class OneHotBatches:
    """Makes batches on the device, so that only the numbers of their rows are sent there.

    Args:
        examples: The inputs and targets.
        kind: The architecture's.
        vocabulary: The number of different tokens.
        device: Where the batches go.
    """

    def __init__(self, examples: Examples, kind: str, vocabulary: int, device: torch.device) -> None:
        bags = bags_of(kind, vocabulary, examples.tokens.numpy())
        self._entries = torch.tensor(bags.entries).flatten(1).to(device)
        self._labels = examples.labels.to(device)
        self._bag_size = bags.size
        self._table_rows = bags.tables * bags.table_rows

    def __call__(self, rows: Int[np.ndarray, "step seed example"]) -> list[Batch]:
        """Each step's batch."""
        _, seeds, examples = rows.shape
        sent = torch.from_numpy(rows)
        if self._labels.device.type == "cuda":
            sent = sent.pin_memory()  # so that the CPU can draw the next rows while the GPU works
        there = sent.to(self._labels.device, non_blocking=True)
        joined = torch.hstack([self._entries[there].flatten(1), self._labels[there].flatten(1)])
        bags = examples * self._entries.shape[1] // self._bag_size
        sizes = (seeds, bags, self._bag_size, self._table_rows)
        return [Batch(sizes, indices, OneHot) for indices in joined]
