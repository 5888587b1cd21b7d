"""The matrix products that training and a pass over a large table spend their time in."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

LARGE = 2**22  # multiplications; below it, oneDNN's set-up costs more than it saves


def multiply(left: Float[Tensor, "row inner"], right: Float[Tensor, "inner column"]) -> Float[Tensor, "row column"]:
    """A large float32 product, as a new tensor."""
    if not _suits_onednn(left.device):
        return left @ right
    if not left.is_contiguous() and right.numel() < left.numel():  # oneDNN copies a transposed left factor
        return _onednn(right.T, left.T).T
    return _onednn(left, right)


def _suits_onednn(device: torch.device) -> bool:
    """MKL uses AVX-512 on Intel processors alone. On the others, oneDNN is twice as quick."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and has_avx512 and not on_intel()


def _onednn(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Through the kernel that torch.compile uses, since `matmul` reaches oneDNN only at a reduced precision."""
    return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")


@cache
def on_intel() -> bool:
    """Whether the processor is one of Intel's."""
    return "Intel" in _capabilities().get("cpu_name", "")


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 numbers itself."""
    return bool(_capabilities().get("avx512_bf16"))


def _capabilities() -> dict:
    return getattr(torch.cpu, "get_capabilities", dict)()  # older releases of torch do not say


def linear(
    rows: Float[Tensor, "row input"],
    weights: Float[Tensor, "input output"],
    bias: Float[Tensor, " output"] | None = None,
) -> Float[Tensor, "row output"]:
    """`rows @ weights + bias` in float32, of any size, without gradients."""
    if len(rows) * weights.numel() >= LARGE and _suits_onednn(rows.device):
        return _onednn(rows.contiguous(), weights, bias)
    return nn.functional.linear(rows, weights.T, bias)


def call_quickly(function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """Call any torch function. A plain float32 product with a matrix of weights goes through `linear`."""
    if function not in _MATMULS or kwargs or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return function(*args, **kwargs)
    rows, weights, bias = _MATMULS[function](*args)
    given = (rows, weights) if bias is None else (rows, weights, bias)
    is_plain = all(type(each) in (Tensor, nn.Parameter) and each.dtype == torch.float32 for each in given)
    if not is_plain or weights.dim() != 2 or rows.dim() < 2 or rows.numel() * weights.shape[1] < LARGE:
        return function(*args)
    if rows.layout != torch.strided or weights.layout != torch.strided:
        return function(*args)
    if bias is not None and bias.shape != weights.shape[1:]:  # in a recurrent step, each row has its own
        return linear(rows.flatten(end_dim=-2), weights).unflatten(0, rows.shape[:-1]).add_(bias)
    return linear(rows.flatten(end_dim=-2), weights, bias).unflatten(0, rows.shape[:-1])


_MATMULS: dict[object, Callable[..., tuple[Tensor, Tensor, Tensor | None]]] = {
    nn.functional.linear: lambda rows, weights, bias=None: (rows, weights.t(), bias),
    torch.addmm: lambda bias, rows, weights: (rows, weights, bias),
    torch.matmul: lambda rows, weights: (rows, weights, None),
    Tensor.matmul: lambda rows, weights: (rows, weights, None),
}


def laid_out(weights: Float[Tensor, "input output"]) -> Float[Tensor, "input output"]:
    """The same weights, stored so that `linear` need not copy them each time."""
    return weights.T.contiguous().T


def gram(rows: Float[Tensor, "row feature"]) -> Float[Tensor, "feature feature"]:
    """`rows.T @ rows`. NumPy sees that it is symmetric, and computes half."""
    if rows.device.type != "cpu":
        return rows.T @ rows
    values = rows.numpy()
    return torch.from_numpy(values.T @ values)


def summed_rows(
    table: Float[Tensor, "factor token feature"], tokens: Int[Tensor, "row position"]
) -> Float[Tensor, "row feature"]:
    """For each input, the sum of its factors' rows of a table. Tokens after the factors, such as "=", are ignored."""
    factors, vocabulary, features = table.shape
    if not features:  # which embedding_bag refuses
        return table.new_zeros(len(tokens), 0)
    starts = torch.arange(factors, device=tokens.device) * vocabulary
    places = (tokens[:, :factors] + starts).to(table.device)
    return nn.functional.embedding_bag(places, table.flatten(0, 1), mode="sum")
