"""The operations of the tuned passes. Each returns its output and the function that carries a gradient back.

At these sizes autograd's bookkeeping costs as much as the arithmetic, so the gradients are written out.
Every tensor has the seeds on its first axis.
"""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.training.batches import Batch
from mechdihedral.training.parameters import Slot

Rows = Float[Tensor, "seed _ _"]
Back = Callable[[Tensor], Tensor]


def dense(inputs: Rows, weight: Slot, bias: Slot) -> tuple[Rows, Back]:
    def back(grad: Rows) -> Rows:
        torch.bmm(inputs.mT, grad, out=weight.grad)
        torch.sum(grad, 1, keepdim=True, out=bias.grad)
        return torch.bmm(grad, weight.value.mT)

    return torch.baddbmm(bias.value, inputs, weight.value), back


def activate(pre: Rows, activation: str) -> tuple[Rows, Back]:
    """Overwrites `pre`, and the gradient on the way back."""
    if activation == "quadratic":
        return pre.square(), lambda grad: grad.mul_(pre).mul_(2)
    post = pre.relu_()
    return post, lambda grad: _relu_back(grad, post, 0, grad_input=grad)


_relu_back = torch.ops.aten.threshold_backward.grad_input


def look_up(table: Rows, batch: Batch) -> tuple[Rows, Back]:
    """Each bag's sum of table rows."""
    seeds, _, width = table.shape

    def back(grad: Rows) -> Rows:
        return torch.embedding_bag(grad.view(-1, width), batch.bags, batch.bag_starts)[0].view(seeds, -1, width)

    return torch.embedding_bag(table.view(-1, width), batch.rows, batch.row_starts)[0].view(seeds, -1, width), back


def attend(qkv: Rows, length: int, heads: int, queries: int) -> tuple[Rows, Back]:
    """Causal attention for the last `queries` positions of each example.

    With five positions at most, broadcasting beats many tiny matrix products.
    """
    seeds, d_model = qkv.shape[0], qkv.shape[2] // 3
    shape = (-1, 1, length, 3, heads, d_model // heads)  # example, query, key, part, head, feature
    query, key, value = qkv.view(shape).unbind(3)
    query, scale = query[:, :, -queries:].transpose(1, 2), shape[-1] ** -0.5
    scores = (query * key).sum(4, keepdim=True).mul_(scale)
    if queries > 1:
        scores += scores.new_full((length, length), -torch.inf).triu(1)[:, :, None, None]
    pattern = scores.softmax(2)

    def back(grad: Rows) -> Rows:
        grad = grad.view(query.shape)
        grad_qkv = torch.zeros_like(qkv)
        grad_query, grad_key, grad_value = grad_qkv.view(shape).unbind(3)
        grad_scores = torch._softmax_backward_data((grad * value).sum(4, keepdim=True), pattern, 2, qkv.dtype)
        grad_scores.mul_(scale)
        torch.sum(grad_scores * key, 2, out=grad_query[:, 0, -queries:])
        for one in range(queries):
            grad_key.addcmul_(grad_scores[:, one : one + 1], query[:, one : one + 1])
            grad_value.addcmul_(pattern[:, one : one + 1], grad[:, one : one + 1])
        return grad_qkv

    return (pattern * value).sum(2).view(seeds, -1, d_model), back


def recur(drive: Rows, weight: Slot, length: int, activation: str) -> tuple[Rows, Back]:
    """An Elman layer's states, from each position's input drive."""
    by_position = (drive.shape[0], -1, length, drive.shape[2])
    states: list[Tensor] = []
    backs = []
    for step in drive.view(by_position).unbind(2):
        state, step_back = activate(torch.baddbmm(step, states[-1], weight.value) if states else step, activation)
        states.append(state)
        backs.append(step_back)

    def back(grad: Rows) -> Rows:
        steps = grad.view(by_position).unbind(2)
        weight.grad.zero_()
        for position in reversed(range(length)):
            backs[position](steps[position])
            if position:
                weight.grad.baddbmm_(states[position - 1].mT, steps[position])
                steps[position - 1].add_(torch.bmm(steps[position], weight.value.mT))
        return grad

    return torch.stack(states, dim=2).view(drive.shape), back


def last_position(states: Rows, length: int) -> tuple[Rows, Back]:
    def back(grad: Rows) -> Rows:
        full = torch.zeros_like(states)
        full[:, length - 1 :: length] = grad
        return full

    return states[:, length - 1 :: length], back


def cross_entropy_gradient(logits: Rows, batch: Batch) -> Rows:
    """Of the mean over each seed's batch."""
    return logits.softmax(2).scatter_(2, batch.labels, -1.0, reduce="add").div_(logits.shape[1])
