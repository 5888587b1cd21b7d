"""Measure the linear map by which a layer's activations leave it, and check it by an intervention.

A norm is affine but for one number a row, its divisor. With the divisors held at their values, each neuron has a
part of the logits of its own: its activation, over the product of the divisors, times a fixed vector. That vector is
a gradient, so it makes no difference how the module spells its products, ties its weights or scales its logits.
"""

from collections.abc import Mapping
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core.readout import Readout
from mechdihedral.importing.attaching.interface import Edits, Interface
from mechdihedral.importing.attaching.kernels import POST
from mechdihedral.importing.attaching.sites import Site
from mechdihedral.importing.attaching.wiring import Layer

TOLERANCE = 5e-3  # of the largest target; products in TF32 are good to about 1e-3
ROUNDING_STEPS = 16  # the error that is put down to rounding, in units of the module's precision


def scale_of(layer: Layer, seen: Mapping[Site, Tensor]) -> Float[Tensor, "row _ _"]:
    """What a layer's activations are divided by: one number a position or, where it joins several, a neuron.

    Args:
        layer: The layer.
        seen: Its activations and its norms' divisors in one pass.
    """
    post = layer.sites[POST]
    rows, _, width = seen[post].shape
    total = seen[post].new_ones(rows, 1, 1)
    for norm in layer.norms:
        total = total * seen.get(norm, 1)
    if post.joined is None or total.shape[1] == 1:
        return total
    by_position = total[:, list(post.joined)].mT
    return by_position.repeat_interleave(width // len(post.joined), dim=2)


@torch.inference_mode(False)
@torch.no_grad()
def measure_readout(interface: Interface, layer: Layer, scale_hook: str | None) -> Readout | None:
    """A layer's outgoing weights, or None if they do not predict what an edit of its activations does."""
    tokens = interface.trial_tokens()
    post = layer.sites[POST]

    def run(rows: Int[Tensor, " row"], edits: Edits) -> tuple[Float[Tensor, "row target"], dict[Site, Tensor]]:
        logits, shown = interface.watch(tokens[rows], [post, *layer.norms, *layer.targets], edits)
        reached = [shown[target] for target in layer.targets] or [logits]
        return torch.cat([values[:, -1] for values in reached], dim=1).float(), shown

    every_row = torch.arange(len(tokens))
    real, seen = run(every_row, [])
    scale = scale_of(layer, seen)[:, -1].float()

    def respond(rows: Int[Tensor, " row"], activations: Tensor) -> Float[Tensor, "row target"]:
        """The targets of some rows under other activations, with the divisors held."""
        given = {norm: seen[norm][rows] for norm in layer.norms if norm in seen} | {post: activations}
        return run(rows, [(site, partial(_replaced, values)) for site, values in given.items()])[0]

    # One backward pass gives the whole map, since each row of the batch differentiates another target.
    first_row = torch.zeros(real.shape[1], dtype=torch.long)
    with torch.enable_grad():
        activations = seen[post][first_row].requires_grad_()
        own_targets = respond(first_row, activations).trace()
        if not own_targets.requires_grad:
            return None
        (gradient,) = torch.autograd.grad(own_targets, activations, materialize_grads=True)
    weights = (gradient[:, -1].float() * scale[0]).T.contiguous()
    readout = Readout(weights, to_logits=not layer.targets, scale=scale_hook)
    rounding = TOLERANCE + ROUNDING_STEPS * torch.finfo(activations.dtype).eps
    return readout if readout.predicts(partial(respond, every_row), seen[post], real, scale, rounding) else None


def _replaced(new: Tensor, values: Tensor) -> Tensor:
    if new.requires_grad:
        torch.set_grad_enabled(True)  # even in a `forward` that has turned gradients off
    # A loop goes on with its own values unless they change, or the new ones take a gradient.
    return new.requires_grad_(torch.is_grad_enabled()).clone()
