"""The units that the penalty can collapse: each layer's neurons, and the embedding's features."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from jaxtyping import Float, Shaped
from torch import Tensor

from mechdihedral.models import Architecture

COLUMNS = -1
ROWS = -2


@dataclass(frozen=True, kw_only=True)
class Units:
    """One layer of units.

    Attributes:
        feeds: The packed weights into them, which have a column for each.
        reads: Those out of them, which have a row for each.
        size: How many the full-size model has.
        leading: The axes along which the units differ: the seed, and for an MLP's embeddings the factor.
    """

    feeds: list[str]
    reads: list[str]
    size: int
    leading: int = 1

    @property
    def axes(self) -> list[tuple[str, int]]:
        """Every weight that has a part for each unit, with the axis that runs over them."""
        return [(name, COLUMNS) for name in self.feeds] + [(name, ROWS) for name in self.reads]

    def strength(self, values: dict[str, Float[Tensor, "seed ..."]]) -> Float[Tensor, "seed *units"]:
        """Each unit's incoming norm times its outgoing norm, over the largest of its seed."""
        incoming = self._squared_norms(values, self.feeds, COLUMNS)
        outgoing = self._squared_norms(values, self.reads, ROWS)
        product = (incoming * outgoing).sqrt()
        within_a_seed = tuple(range(1, product.dim()))
        return product / product.amax(dim=within_a_seed, keepdim=True)

    def _squared_norms(self, values: dict[str, Tensor], names: list[str], axis: int) -> Tensor:
        sums = []
        for name in names:
            units_last = values[name].square().movedim(axis, -1)
            sums.append(units_last.flatten(self.leading, -2).sum(-2))
        return torch.stack(sums).sum(0)

    def along(self, per_unit: Shaped[Tensor, "seed ..."], dimensions: int, axis: int) -> Shaped[Tensor, "seed ..."]:
        """Reshape one value a unit so that it broadcasts against a weight with that many `dimensions`."""
        shape = [1] * dimensions
        shape[: self.leading] = per_unit.shape[: self.leading]
        shape[axis] = per_unit.shape[-1]
        return per_unit.reshape(shape)


def units_of(architecture: Architecture) -> list[Units]:
    """The embedding's features (a transformer's residual stream), then each layer's neurons."""
    blocks = [f"blocks.{block}" for block in range(architecture.layers)]
    feeds = ["embed.W_E"]
    if architecture.kind == "transformer":
        reads = []
        chain = []  # the MLPs' matrices, in order
        for block in blocks:
            feeds += [f"{block}.{name}" for name in ("attn.W_O", "attn.b_O", "mlp.W_out", "mlp.b_out")]
            reads += [f"{block}.attn.W_QKV", f"{block}.mlp.W_in"]
            deeper = [f"{block}.mlp.deeper.{index}.W_in" for index in range(architecture.mlp_layers - 1)]
            chain += [f"{block}.mlp.W_in", *deeper, f"{block}.mlp.W_out"]
        reads.append("unembed.W_U")
    else:
        chain = [f"{block}.mlp.W_in" for block in blocks] + ["unembed.W_U"]
        reads = chain[:1]

    leading = 2 if architecture.kind == "mlp" else 1
    layers = [Units(feeds=feeds, reads=reads, size=architecture.d_model, leading=leading)]
    for matrix, reader in pairwise(chain):
        if matrix.endswith("W_in"):
            bias = matrix.replace("W_in", "b_in")
            loop = [matrix.replace("W_in", "W_rec")] if architecture.recurrent else []
            layers.append(Units(feeds=[matrix, bias, *loop], reads=[reader, *loop], size=architecture.width))
    return layers
