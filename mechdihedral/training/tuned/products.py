"""Which library multiplies a step's matrices."""

from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.training.machine import SHARED_WORK


def suits_numpy(work: float, matmul_precision: str, device: torch.device) -> bool:
    """Whether a step's matrix products are small float32 ones on a CPU, which NumPy may do."""
    return device.type == "cpu" and matmul_precision == "highest" and work <= SHARED_WORK


def quicker_in_numpy(right: Float[Tensor, "matrix inner column"]) -> bool:
    """Of a small product. A rule and not a trial, because the two libraries round differently and runs must repeat.

    PyTorch's MKL wins on Intel processors alone, and even there it is slow on a tall, transposed right factor.
    """
    is_transposed = right.stride(2) > 1
    is_tall = right.shape[1] > right.shape[2]
    return not _on_intel() or (is_transposed and is_tall)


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
    return device.type == "cpu" and has_avx512 and not _on_intel()


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    """Through the kernel that torch.compile uses, since `matmul` reaches oneDNN only at a reduced precision."""
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


@cache
def _on_intel() -> bool:
    capabilities: dict = getattr(torch.cpu, "get_capabilities", dict)()  # older releases of torch do not say
    return "Intel" in capabilities.get("cpu_name", "")
