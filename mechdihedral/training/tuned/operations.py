"""The operations of the tuned passes.

Each adds its calls to a program. It returns its output's buffer, and a function that adds the calls that carry a
gradient back. At these sizes autograd's bookkeeping costs as much as the arithmetic, so the gradients are written out.

Every tensor has the seeds on its first axis. Buffers are reshaped with `view`, which fails where einops would copy:
a copy would keep its first values through every replay.
"""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.training.tuned.parameters import Slot
from mechdihedral.training.tuned.program import Program

Rows = Float[Tensor, "seed _ _"]
Back = Callable[[Rows], Rows]
Operation = Callable[[Program, Rows], tuple[Rows, Back]]  # with its other arguments filled in

relu_gradient = torch.ops.aten.threshold_backward.grad_input  # keeps a gradient where the output exceeds a threshold


def chain(program: Program, rows: Rows, steps: Sequence[Operation]) -> tuple[Rows, Back]:
    """Some operations, each on the output of the one before."""
    backs = []
    for step in steps:
        rows, step_back = step(program, rows)
        backs.append(step_back)

    def back(grad: Rows) -> Rows:
        for step_back in reversed(backs):
            grad = step_back(grad)
        return grad

    return rows, back


def residual(
    program: Program, stream: Rows, branch: Sequence[Operation], skip: Sequence[Operation]
) -> tuple[Rows, Back]:
    """The sum of two chains. `skip` only brings the stream into the shape of the branch's output."""
    skipped, skip_back = chain(program, stream, skip)
    output, branch_back = chain(program, stream, branch)
    program.call(output.add_, skipped)

    def back(grad: Rows) -> Rows:
        total = branch_back(grad)
        program.call(total.add_, skip_back(grad))
        return total

    return output, back


def dense(program: Program, inputs: Rows, weight: Slot, bias: Slot, biased: slice = slice(None)) -> tuple[Rows, Back]:
    """If `weight` has a matrix for each factor, each takes its share of the rows. Only `biased` rows get the bias."""
    matrices = weight.value.flatten(0, -3)
    matrix_grads = weight.grad.flatten(0, -3)
    seeds, count, _ = inputs.shape

    def by_matrix(rows: Rows) -> Float[Tensor, "matrix _ _"]:
        return rows.view(len(matrices), -1, rows.shape[2])

    def back(grad: Rows) -> Rows:
        with program.aside():
            program.call(torch.sum, grad[:, biased], 1, True, out=bias.grad)
            program.matmul(by_matrix(inputs).mT, by_matrix(grad), matrix_grads)
        input_grad = program.matmul(by_matrix(grad), matrices.mT)
        return input_grad.view(inputs.shape)

    output = program.matmul(by_matrix(inputs), matrices).view(seeds, count, -1)
    program.call(output[:, biased].add_, bias.value)
    return output, back


def activate(program: Program, pre: Rows, activation: str) -> tuple[Rows, Back]:
    """May overwrite `pre`, and overwrites the gradient."""

    def square_back(grad: Rows) -> Rows:
        program.call(grad.mul_, pre)
        program.call(grad.add_, grad)
        return grad

    def relu_back(grad: Rows) -> Rows:
        program.call(relu_gradient, grad, pre, 0, grad_input=grad)
        return grad

    if activation == "quadratic":
        return program.result(torch.square, pre), square_back
    program.call(pre.relu_)
    return pre, relu_back


def recur(program: Program, drive: Rows, weight: Slot, length: int, activation: str) -> tuple[Rows, Back]:
    """An Elman layer's states, from each position's input drive."""
    seeds, _, width = drive.shape

    def by_position(rows: Rows) -> tuple[Tensor, ...]:
        return rows.view(seeds, -1, length, width).unbind(2)

    states: list[Rows] = []
    activation_backs = []
    for pre in by_position(drive):
        if states:
            program.call(pre.add_, program.matmul(states[-1], weight.value))
        state, activation_back = activate(program, pre, activation)
        states.append(state)
        activation_backs.append(activation_back)

    def back(grad: Rows) -> Rows:
        grads = by_position(grad)
        program.call(weight.grad.zero_)
        for position in reversed(range(length)):
            activation_backs[position](grads[position])
            if position:
                program.call(weight.grad.add_, program.matmul(states[position - 1].mT, grads[position]))
                program.call(grads[position - 1].add_, program.matmul(grads[position], weight.value.mT))
        return grad

    stacked = program.result(torch.stack, states, dim=2)
    return stacked.view(drive.shape), back


def last_position(program: Program, states: Rows, length: int) -> tuple[Rows, Back]:
    """Each example's last row, from rows that run over the examples and their positions."""
    last = slice(length - 1, None, length)

    def back(grad: Rows) -> Rows:
        full = torch.empty_like(states)
        program.call(full.zero_)
        program.call(full[:, last].copy_, grad)
        return full

    return states[:, last], back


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
