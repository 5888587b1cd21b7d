"""The gradient of the cross-entropy, as one of the tuned passes' `operations`."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.training.tuned.program import Program


def cross_entropy_gradient(
    program: Program, logits: Float[Tensor, "seed example answer"], labels: Int[Tensor, " label"], *, precise: bool
) -> Float[Tensor, "seed example answer"]:
    """Of the mean over each seed's batch: the softmax, less one at the label, over the batch's size.

    In float32, "less one" leaves nothing of a loss below 1e-7. With `precise`, the label's entry is instead minus the
    sum of the others, which is the same number with all its digits.
    """
    seeds, examples, _ = logits.shape
    labels = labels.view(seeds, examples, 1)
    grad = torch.empty_like(logits)
    program.call(torch.softmax, logits, 2, out=grad)
    if precise:
        others = logits.new_empty(labels.shape)
        program.call(grad.scatter_, 2, labels, 0.0)
        program.call(torch.sum, grad, 2, True, out=others)
        program.call(others.neg_)
        program.call(grad.scatter_, 2, labels, others)
    else:
        program.call(grad.scatter_add_, 2, labels, logits.new_full(labels.shape, -1))
    program.call(grad.div_, logits.new_tensor(examples))
    return grad
