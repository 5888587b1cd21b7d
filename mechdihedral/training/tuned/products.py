"""Which library multiplies a step's matrices."""

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.hooks.products import on_intel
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
    return not on_intel() or (is_transposed and is_tall)
