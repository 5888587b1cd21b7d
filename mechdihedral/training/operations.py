"""The operations of the tuned passes.

Each adds its calls to a program. It returns its output's buffer, and a function that adds the calls that carry a
gradient back. At these sizes autograd's bookkeeping costs as much as the arithmetic, so the gradients are written out.
Every tensor has the seeds on its first axis.
"""

from collections.abc import Callable

import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.training.batches import Indices
from mechdihedral.training.parameters import Slot
from mechdihedral.training.program import Program

Rows = Float[Tensor, "seed _ _"]
Back = Callable[[Rows], Rows]


def embed(program: Program, embedding: Slot, indices: Indices) -> tuple[Rows, Back]:
    """The rows of the embedding that the batch uses."""
    seeds, width = len(embedding.value), embedding.value.shape[-1]

    def back(grad: Rows) -> Rows:
        program.call(embedding.grad.zero_)
        program.call(embedding.grad.view(-1, width).index_copy_, 0, indices.used, grad.view(-1, width))
        return grad

    used = program.result(torch.index_select, embedding.value.view(-1, width), 0, indices.used)
    return used.view(seeds, -1, width), back


def dense(program: Program, inputs: Rows, weight: Slot, bias: Slot, biased: slice = slice(None)) -> tuple[Rows, Back]:
    """If `weight` has a matrix for each factor, each takes its share of the rows. Only `biased` rows get the bias."""
    matrices, matrix_grads = weight.value.flatten(0, -3), weight.grad.flatten(0, -3)

    def by_matrix(rows: Rows) -> Float[Tensor, "matrix _ _"]:
        return rows.view(len(matrices), -1, rows.shape[2])

    def back(grad: Rows) -> Rows:
        program.call(torch.sum, grad[:, biased], 1, True, out=bias.grad)
        program.product(by_matrix(inputs).mT, by_matrix(grad), matrix_grads)
        return program.product(by_matrix(grad), matrices.mT).view(inputs.shape)

    output = program.product(by_matrix(inputs), matrices).view(*inputs.shape[:2], -1)
    program.call(output[:, biased].add_, bias.value)
    return output, back


def activate(program: Program, pre: Rows, activation: str) -> tuple[Rows, Back]:
    """May overwrite `pre`, on either pass, and overwrites the gradient."""

    def back(grad: Rows) -> Rows:
        if activation == "quadratic":
            program.call(grad.mul_, pre)
            program.call(grad.add_, grad)
        else:
            program.call(pre.sign_)
            program.call(grad.mul_, pre)
        return grad

    if activation == "quadratic":
        return program.result(torch.square, pre), back
    program.call(pre.relu_)
    return pre, back


def look_up(program: Program, table: Rows, indices: Indices) -> tuple[Rows, Back]:
    """Each bag's sum of table rows."""
    seeds, _, width = table.shape

    def sums(source: Rows, entries: Int[Tensor, " entry"], starts: Int[Tensor, " sum"]) -> Rows:
        rows, out = source.view(-1, width), source.new_empty(len(starts), width)
        program.call(lambda: out.copy_(torch.embedding_bag(rows, entries, starts)[0]))
        return out.view(seeds, -1, width)

    return sums(table, indices.rows, indices.row_starts), lambda grad: sums(grad, indices.bags, indices.bag_starts)


def attend(program: Program, qkv: Rows, length: int, heads: int, queries: int) -> tuple[Rows, Back]:
    """Causal attention for the last `queries` positions of each example.

    With five positions at most, broadcasting beats many tiny matrix products.
    """
    seeds, d_model = qkv.shape[0], qkv.shape[2] // 3
    shape = (-1, 1, length, 3, heads, d_model // heads)  # example, query, key, part, head, feature
    query, key, value = qkv.view(shape).unbind(3)
    query, scale = query[:, :, -queries:].transpose(1, 2), qkv.new_tensor(shape[-1] ** -0.5)
    terms = qkv.new_empty(len(key), queries, *key.shape[2:])

    def contract(first: Tensor, second: Tensor, axis: int, out: Tensor | None = None) -> Tensor:
        out = terms.new_empty(terms.narrow(axis, 0, 1).shape) if out is None else out
        program.call(torch.mul, first, second, out=terms)
        program.call(torch.sum, terms, axis, True, out=out)
        return out

    scores = contract(query, key, 4)
    mask = qkv.new_full((length, length), -torch.inf).triu(1)[-queries:, :, None, None]
    program.call(torch.addcmul, mask, scores, scale, out=scores)
    pattern = program.result(torch.softmax, scores, 2)

    def back(grad: Rows) -> Rows:
        grad = grad.view(query.shape)
        grad_qkv = torch.zeros_like(qkv)  # the unused queries' part stays zero
        grad_query, grad_key, grad_value = grad_qkv.view(shape).unbind(3)
        grad_pattern, grad_scores = contract(grad, value, 4), torch.empty_like(scores)
        program.call(torch._softmax_backward_data, grad_pattern, pattern, 2, qkv.dtype, grad_input=grad_scores)
        program.call(grad_scores.mul_, scale)
        contract(grad_scores, key, 2, grad_query[:, :, -queries:].transpose(1, 2))
        for weights, vectors, total in ((grad_scores, query, grad_key), (pattern, grad, grad_value)):
            first, *rest = zip(weights.split(1, 1), vectors.split(1, 1), strict=True)
            program.call(torch.mul, *first, out=total)
            for pair in rest:
                program.call(total.addcmul_, *pair)
        return grad_qkv

    return contract(pattern, value, 2).view(seeds, -1, d_model), back


def recur(program: Program, drive: Rows, weight: Slot, length: int, activation: str) -> tuple[Rows, Back]:
    """An Elman layer's states, from each position's input drive."""
    by_position = (drive.shape[0], -1, length, drive.shape[2])
    states: list[Rows] = []
    backs = []
    for step in drive.view(by_position).unbind(2):
        if states:
            program.call(step.add_, program.product(states[-1], weight.value))
        state, step_back = activate(program, step, activation)
        states.append(state)
        backs.append(step_back)

    def back(grad: Rows) -> Rows:
        steps = grad.view(by_position).unbind(2)
        program.call(weight.grad.zero_)
        for position in reversed(range(length)):
            backs[position](steps[position])
            if position:
                program.call(weight.grad.add_, program.product(states[position - 1].mT, steps[position]))
                program.call(steps[position - 1].add_, program.product(steps[position], weight.value.mT))
        return grad

    return program.result(torch.stack, states, dim=2).view(drive.shape), back


def last_position(program: Program, states: Rows, length: int) -> tuple[Rows, Back]:
    def back(grad: Rows) -> Rows:
        full = torch.empty_like(states)
        program.call(full.zero_)
        program.call(full[:, length - 1 :: length].copy_, grad)
        return full

    return states[:, length - 1 :: length], back


def cross_entropy_gradient(program: Program, logits: Rows, indices: Indices) -> Rows:
    """Of the mean over each seed's batch."""
    grad, labels = program.result(torch.softmax, logits, 2), indices.labels.view(len(logits), -1, 1)
    program.call(grad.scatter_add_, 2, labels, logits.new_full(labels.shape, -1))
    program.call(grad.div_, logits.new_tensor(logits.shape[1]))
    return grad
