"""Weighted sums of a table's rows, where the choice of rows stays and the weights change."""

import warnings

import torch
from jaxtyping import Float, Int
from torch import Tensor

Table = Float[Tensor, "table_row width"]
Shares = Float[Tensor, "example entry"]
Sums = Float[Tensor, "example width"]


class Mixing:
    """A product with a sparse matrix of fixed shape, and its two gradients.

    Args:
        entries: The table rows that each example adds up, in rising order.
        table_rows: The length of the table.
    """

    def __init__(self, entries: Int[Tensor, "example entry"], table_rows: int) -> None:
        examples, each = entries.shape
        self._entries = entries
        flat = entries.flatten()
        self._bounds = torch.arange(examples + 1) * each
        self._by_table_row = flat.argsort(stable=True)
        self._readers = self._by_table_row // each
        counts = flat.bincount(minlength=table_rows)
        self._reader_starts = counts.cumsum(0) - counts
        zeros = torch.zeros(len(flat))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks are implicitly)")
            self._matrix = torch.sparse_csr_tensor(
                self._bounds, flat, zeros, (examples, table_rows), check_invariants=True
            )

    def sums(self, shares: Shares, table: Table, examples: slice) -> Float[Tensor, "chosen width"]:
        """For some of the examples, their rows, weighted by their shares and added up."""
        entries = self._entries[examples]
        starts = self._bounds[: len(entries)]
        return torch.embedding_bag(table, entries.flatten(), starts, per_sample_weights=shares[examples].flatten())[0]

    def table_gradient(self, shares: Shares, grad: Sums) -> Table:
        """From the gradient of the sums."""
        by_table_row = shares.take(self._by_table_row)
        return torch.embedding_bag(grad, self._readers, self._reader_starts, per_sample_weights=by_table_row)[0]

    def share_gradient(self, table: Table, grad: Sums) -> Shares:
        """From the gradient of the sums."""
        dots = torch.sparse.sampled_addmm(self._matrix, grad, table.T, beta=0)
        return dots.values().view(len(grad), -1)
