"""Attention over the two or three tokens of a table's input.

On a CPU, torch goes through such small matrices one number at a time. Here each key is taken in turn, over the whole
batch at once, which is several times quicker.
"""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

MOST_POSITIONS = 3
SMALL_PRODUCT = 400  # multiplications in one pair of matrices; from here on torch has a good kernel
FEWEST_ROWS = 128  # below it, the extra calls cost more than they save

ByHead = Float[Tensor, "..."]  # [row, head, position, feature], where it suits


def _suits(*operands: object) -> bool:
    """Whether they are plain float32 batches of matrices, one for each row and head."""
    if not all(type(each) is Tensor and each.dtype == torch.float32 and each.is_cpu for each in operands):
        return False
    tensors: Sequence[Tensor] = operands  # type: ignore[assignment]
    if any(each.is_nested or each.dim() != 4 for each in tensors):
        return False
    return len({each.shape[:2] for each in tensors}) == 1 and len(tensors[0]) >= FEWEST_ROWS


def _scores(query: Float[Tensor, "*batch feature"], keys: Sequence[Tensor], axis: int) -> Tensor:
    return torch.stack([torch.linalg.vecdot(query, key) for key in keys], axis)


def _mixed(weights: Sequence[Tensor], values: Sequence[Tensor]) -> Tensor:
    total = weights[0][..., None] * values[0]
    for weight, value in zip(weights[1:], values[1:], strict=True):
        total.addcmul_(weight[..., None], value)
    return total


def attend(
    query: ByHead,
    key: ByHead,
    value: ByHead,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> ByHead | None:
    """What `scaled_dot_product_attention` gives, or None where that is the better way."""
    if attn_mask is not None or dropout_p or not _suits(query, key, value):
        return None
    if not query.shape[2] == key.shape[2] <= MOST_POSITIONS:
        return None
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    keys = key.unbind(2)
    values = value.unbind(2)
    gathered = []
    for position, its_query in enumerate(query.unbind(2)):
        seen = slice(position + 1 if is_causal else None)
        pattern = _scores(its_query, keys[seen], 0).mul_(scale).softmax(0)
        gathered.append(_mixed(pattern.unbind(), values[seen]))
    if query.is_contiguous():  # the result is laid out as the query is, and a module may count on that
        return torch.stack(gathered, 2)
    return torch.stack(gathered, 1).transpose(1, 2)


def multiply(left: Tensor, right: Tensor) -> Tensor | None:
    """`left @ right` for either product of attention that is written by hand, and otherwise None."""
    if not _suits(left, right) or left.shape[3] != right.shape[2]:
        return None
    queries, inner, columns = *left.shape[2:], right.shape[3]
    if queries > MOST_POSITIONS or queries * inner * columns >= SMALL_PRODUCT:
        return None
    if inner <= MOST_POSITIONS:
        return _mixed(left.unbind(3), right.split(1, dim=2)).contiguous()
    return _scores(left, right.mT.split(1, dim=2), 3) if columns <= MOST_POSITIONS else None


QUICKER: dict[object, Callable[..., Tensor | None]] = {
    torch.nn.functional.scaled_dot_product_attention: attend,
    torch.matmul: multiply,
    Tensor.matmul: multiply,
}
