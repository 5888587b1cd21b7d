"""How a layer's activations reach the logits."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float
from torch import Tensor

from mechdihedral.hooks import names


@dataclass(frozen=True, eq=False)
class Readout:
    """The linear map by which a layer's activations, at the last position, leave it.

    Attributes:
        weights: A row for each neuron.
        to_logits: Whether the targets are the classes, with no later neuron between. The layer's part of the logits
            is then activations @ weights.
        scale: The hook whose value divides that part, where a LayerNorm intervenes.
    """

    weights: Float[Tensor, "neuron target"]
    to_logits: bool
    scale: str | None = None


def through_norm(
    weights: Float[Tensor, "feature target"], gain: Float[Tensor, " feature"] | None, *, centred: bool
) -> Float[Tensor, "feature target"]:
    """Fold a LayerNorm's gain, if it has one, and its centring into the weights that read it."""
    if gain is not None:
        weights = gain.detach()[:, None] * weights
    if centred:
        weights = weights - weights.mean(dim=0)
    return weights


def transformer_readout(model: Any, block: int, classes: int) -> Readout:  # noqa: ANN401
    """The readout of one block's MLP.

    Args:
        model: A HookedTransformer or a TransformerBridge, which share attributes but no type.
        block: Counted from 0.
        classes: How many of the logits are answers.

    Returns:
        The map to the logits for the last block, and to the residual stream for an earlier one.
    """
    written = model.blocks[block].mlp.W_out.detach()
    if block < model.cfg.n_layers - 1:
        return Readout(written, to_logits=False)
    unembed = model.unembed.W_U.detach()[:, :classes]
    norm = model.cfg.normalization_type
    if not norm:
        return Readout(written @ unembed, to_logits=True)
    gain = None if norm.endswith("Pre") else getattr(model.ln_final, "w", None)
    centred = norm.startswith("LN") and not model.cfg.final_rms
    return Readout(written @ through_norm(unembed, gain, centred=centred), to_logits=True, scale=names.SCALE)
