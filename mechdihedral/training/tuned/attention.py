"""Causal attention, as one of the tuned passes' `operations`.

With five positions at most, broadcasting beats many tiny matrix products. Every tensor inside has the axes
[example, query, key, head, feature], of length 1 where it does not vary.
"""

import torch
from torch import Tensor

from mechdihedral.training.tuned.operations import Back, Rows
from mechdihedral.training.tuned.program import Program

QUERY = 1
KEY = 2
FEATURE = 4


def attend(program: Program, qkv: Rows, length: int, heads: int, queries: int) -> tuple[Rows, Back]:
    """The heads' outputs, side by side, at the last `queries` positions of each example."""
    seeds = qkv.shape[0]
    d_model = qkv.shape[2] // 3
    d_head = d_model // heads

    def parts(joined: Rows) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = joined.view(-1, 1, length, 3, heads, d_head).unbind(3)
        return query[:, :, -queries:].transpose(QUERY, KEY), key, value

    query, key, value = parts(qkv)
    scale = qkv.new_tensor(d_head**-0.5)
    terms = qkv.new_empty(len(key), queries, length, heads, d_head)

    def contract(first: Tensor, second: Tensor, axis: int, out: Tensor | None = None) -> Tensor:
        if out is None:
            out = terms.new_empty(terms.narrow(axis, 0, 1).shape)
        program.call(torch.mul, first, second, out=terms)
        program.call(torch.sum, terms, axis, True, out=out)
        return out

    def sum_over_queries(weights: Tensor, vectors: Tensor, out: Tensor) -> None:
        first, *rest = zip(weights.split(1, QUERY), vectors.split(1, QUERY), strict=True)
        program.call(torch.mul, *first, out=out)
        for pair in rest:
            program.call(out.addcmul_, *pair)

    scores = contract(query, key, FEATURE)
    future = qkv.new_full((length, length), -torch.inf).triu(1)
    mask = future[-queries:, :, None, None]
    program.call(torch.addcmul, mask, scores, scale, out=scores)
    pattern = program.result(torch.softmax, scores, KEY)

    def back(grad: Rows) -> Rows:
        grad = grad.view(query.shape)
        grad_qkv = torch.zeros_like(qkv)  # the unused queries' part stays zero
        grad_query, grad_key, grad_value = parts(grad_qkv)
        grad_pattern = contract(grad, value, FEATURE)
        grad_scores = torch.empty_like(scores)
        program.call(torch._softmax_backward_data, grad_pattern, pattern, KEY, qkv.dtype, grad_input=grad_scores)
        program.call(grad_scores.mul_, scale)
        contract(grad_scores, key, KEY, out=grad_query)
        sum_over_queries(grad_scores, query, out=grad_key)
        sum_over_queries(pattern, grad, out=grad_value)
        return grad_qkv

    mixed = contract(pattern, value, KEY)
    return mixed.view(seeds, -1, d_model), back
