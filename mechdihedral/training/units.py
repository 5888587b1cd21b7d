"""The units that the penalty can collapse: each layer's neurons, and the embedding's features."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Shaped
from torch import Tensor

from mechdihedral.models import Architecture

Axes = list[tuple[str, int]]  # a packed weight, and its axis (from the end) that runs over the units


@dataclass(frozen=True)
class Units:
    feeds: Axes
    reads: Axes
    size: int
    leading: int = 1  # the axes along which the units differ: the seed, and for an MLP's embeddings the factor

    @property
    def axes(self) -> Axes:
        return self.feeds + self.reads

    def strength(self, values: dict[str, Float[Tensor, "seed ..."]]) -> Float[Tensor, "seed *units"]:
        """Each unit's incoming norm times its outgoing norm, over the largest of its seed."""

        def squares(axes: Axes) -> Tensor:
            moved = (values[name].square().movedim(axis, -1) for name, axis in axes)
            return torch.stack([tensor.flatten(self.leading, -2).sum(-2) for tensor in moved]).sum(0)

        product = (squares(self.feeds) * squares(self.reads)).sqrt()
        return product / product.amax(dim=tuple(range(1, product.dim())), keepdim=True)

    def along(self, per_unit: Shaped[Tensor, "seed ..."], dimensions: int, axis: int) -> Shaped[Tensor, "seed ..."]:
        """Reshape one value a unit so that it broadcasts against a weight with that many `dimensions`."""
        shape = [*per_unit.shape[: self.leading], *[1] * (dimensions - self.leading)]
        shape[axis] = per_unit.shape[-1]
        return per_unit.reshape(shape)


def units_of(architecture: Architecture) -> list[Units]:
    """The embedding's features (a transformer's residual stream), then each layer's neurons."""
    blocks = [f"blocks.{block}" for block in range(architecture.layers)]
    modules = [f"{block}.mlp" for block in blocks]
    modules += [f"blocks.0.mlp.deeper.{deeper}" for deeper in range(architecture.mlp_layers - 1)]
    readers = [*(f"{module}.W_in" for module in modules[1:]), "unembed.W_U"]
    writes, reads = [("embed.W_E", -1)], [("blocks.0.mlp.W_in", -2)]
    if architecture.kind == "transformer":
        outputs = [f"{block}.mlp.W_out" for block in blocks]
        readers = readers[: architecture.mlp_layers - 1] + outputs
        writes += [(f"{b}.{name}", -1) for b in blocks for name in ("attn.W_O", "attn.b_O", "mlp.W_out", "mlp.b_out")]
        reads = [(f"{b}.{name}", -2) for b in blocks for name in ("attn.W_QKV", "mlp.W_in")]
        reads.append(("unembed.W_U", -2))
    units = [Units(writes, reads, architecture.d_model, leading=2 if architecture.kind == "mlp" else 1)]
    for module, reader in zip(modules, readers, strict=True):
        feeds, reads = [(f"{module}.W_in", -1), (f"{module}.b_in", -1)], [(reader, -2)]
        if architecture.kind == "rnn":
            feeds.append((f"{module}.W_rec", -1))
            reads.append((f"{module}.W_rec", -2))
        units.append(Units(feeds, reads, architecture.width))
    return units
