"""How training uses the machine, and the process-wide settings that it borrows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from threadpoolctl import ThreadpoolController
from torch import Tensor

SHARED_WORK = 2e8  # multiply-adds a step below which threads cost more than they save

_thread_pools = cache(ThreadpoolController)  # finding the libraries takes longer than many steps


def suits_numpy(work: float, matmul_precision: str, device: torch.device) -> bool:
    """Whether a step's matrix products are small float32 ones on a CPU, which NumPy may do."""
    return device.type == "cpu" and matmul_precision == "highest" and work <= SHARED_WORK


def quicker_in_numpy(right: Float[Tensor, "matrix inner column"]) -> bool:
    """Of a small product. A rule and not a trial, because the two libraries round differently and runs must repeat.

    PyTorch's MKL wins on Intel processors alone, and even there it is slow on a tall, transposed right factor.
    """
    return not _on_intel() or (right.stride(2) > 1 and right.shape[1] > right.shape[2])


@cache
def _on_intel() -> bool:
    capabilities: dict = getattr(torch.cpu, "get_capabilities", dict)()  # older releases of torch do not say
    return "Intel" in capabilities.get("cpu_name", "")


@contextmanager
def tuned(work: float, matmul_precision: str) -> Iterator[None]:
    """Set threads, denormals and precision for steps of about `work` multiply-adds, and put them back after."""
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    flushing = bool(torch.tensor(1e-30) * 1e-10 == 0)  # torch has no getter for this mode
    limit = None if work > SHARED_WORK else 1
    try:
        torch.set_num_threads(limit or threads)
        torch.set_flush_denormal(True)  # dying weights pass through the denormals, which are slow
        torch.set_float32_matmul_precision(matmul_precision)
        # A diverging run is reported when it is scored, so NumPy need not warn of each overflow.
        with torch.inference_mode(), _thread_pools().limit(limits=limit, user_api="blas"), np.errstate(all="ignore"):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushing)
        torch.set_float32_matmul_precision(precision)
