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
    seeds, examples, answers = logits.shape
    grad = torch.empty_like(logits)
    program.call(torch.softmax, logits, 2, out=grad)
    if precise:
        row_starts = torch.arange(len(labels), device=labels.device) * answers
        at_labels = program.result(torch.add, row_starts, labels)
        others = logits.new_empty(len(labels))
        program.call(grad.view(-1).index_fill_, 0, at_labels, 0.0)
        program.call(torch.sum, grad.view(-1, answers), 1, out=others)
        program.call(others.neg_)
        program.call(grad.view(-1).index_copy_, 0, at_labels, others)
    else:
        labels = labels.view(seeds, examples, 1)
        program.call(grad.scatter_add_, 2, labels, logits.new_full(labels.shape, -1))
    program.call(grad.div_, logits.new_tensor(examples, dtype=torch.float32))
    return grad
