"""What a batch is to the tuned passes.

A pass computes its first layer once for each token, as a row of a table. An example's input is then a sum, or bag, of
that table's rows. `sorted_bags` finds those sums as suits a CPU, and `one_hot` as suits a GPU.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Int
from torch import Tensor

from mechdihedral.training.tuned.operations import Back, Rows
from mechdihedral.training.tuned.parameters import Slot
from mechdihedral.training.tuned.program import Program


class Examples(NamedTuple):
    """A table's inputs, with any "=", and its targets, on the CPU."""

    tokens: Int[Tensor, "row position"]
    labels: Int[Tensor, " row"]


class Lookups(Protocol):
    """The `operations` that read a batch, and its targets."""

    labels: Int[Tensor, " example"]

    def embed(self, program: Program, embedding: Slot) -> tuple[Rows, Back]:
        """The embedding's row behind each of the table's."""

    def look_up(self, program: Program, table: Rows) -> tuple[Rows, Back]:
        """Each bag's sum of table rows."""


class Batch(NamedTuple):
    """One step's examples, for all the seeds.

    Attributes:
        sizes: Batches that agree in these can share a pass.
        indices: End to end, so that one copy loads them.
        lookups: Reads a buffer of such indices, given the sizes. It may add calls that prepare the look-ups.
    """

    sizes: tuple[int, ...]
    indices: Int[Tensor, " index"]
    lookups: Callable[[Program, Tensor, tuple[int, ...]], Lookups]


class Bags(NamedTuple):
    """Some examples as rows of one seed's embedding.

    Attributes:
        entries: Each example's rows, bag after bag.
        size: The entries in a bag.
        tables: How many tables lie end to end.
        table_rows: The length of one.
    """

    entries: Int[np.ndarray, "..."]
    size: int
    tables: int
    table_rows: int


def bags_of(kind: str, vocabulary: int, tokens: Int[np.ndarray, "*example position"]) -> Bags:
    """The bags that an architecture of this kind makes of some inputs."""
    length = tokens.shape[-1]
    positions = np.arange(length)
    if kind == "mlp":  # one bag an example, from one table a factor
        return Bags(tokens + positions * vocabulary, size=length, tables=length, table_rows=vocabulary)
    if kind == "transformer":  # one bag a position: its token's row and its position's
        pairs = np.stack(np.broadcast_arrays(tokens, vocabulary + positions), axis=-1)
        return Bags(pairs, size=2, tables=1, table_rows=vocabulary + length)
    return Bags(tokens, size=1, tables=1, table_rows=vocabulary)
