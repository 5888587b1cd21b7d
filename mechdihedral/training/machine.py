"""The process-wide settings that training borrows."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

SHARED_WORK = 2e8  # multiply-adds a step below which threads cost more than they save


@contextmanager
def tuned(work: float, matmul_precision: str) -> Iterator[None]:
    """Set threads, denormals and precision for steps of about `work` multiply-adds, and put them back after."""
    threads, precision = torch.get_num_threads(), torch.get_float32_matmul_precision()
    flushing = bool(torch.tensor(1e-30) * 1e-10 == 0)  # torch has no getter for this mode
    try:
        torch.set_num_threads(threads if work > SHARED_WORK else 1)
        torch.set_flush_denormal(True)  # dying weights pass through the denormals, which are slow
        torch.set_float32_matmul_precision(matmul_precision)
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(flushing)
        torch.set_float32_matmul_precision(precision)
