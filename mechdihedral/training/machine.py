"""The settings of torch and the BLAS that training borrows, and gives back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import RLock

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

SHARED_WORK = 2e8  # multiply-adds a step below which threads cost more than they save

_TURN = RLock()  # most of the settings belong to the whole process, so threads that train take turns
_thread_pools = cache(ThreadpoolController)  # finding the libraries takes longer than many steps


@contextmanager
def plain_torch(device: torch.device, matmul_precision: str = "highest") -> Iterator[None]:
    """Run under torch's defaults, whatever the caller has set: float32, gradients on, and no autocast."""
    with ExitStack() as stack:
        stack.enter_context(_TURN)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(_matmul_precision(matmul_precision))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # only then, since this slows every call
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def stepping(device: torch.device, matmul_precision: str, work: float) -> Iterator[None]:
    """`plain_torch`, with the threads and the denormal mode that suit steps of about `work` multiply-adds."""
    with plain_torch(device, matmul_precision), ExitStack() as stack:
        stack.callback(torch.set_flush_denormal, _flushes_denormals())
        torch.set_flush_denormal(True)  # dying weights pass through the denormals, which are slow
        if work <= SHARED_WORK:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        # A diverging run is reported when it is scored, so NumPy need not warn of each overflow.
        stack.enter_context(np.errstate(all="ignore"))
        yield


def _flushes_denormals() -> bool:
    """Found by trying, since torch has no getter for this mode."""
    denormal = torch.tensor(1e-30) * 1e-10
    return bool(denormal == 0)


@contextmanager
def _matmul_precision(precision: str) -> Iterator[None]:
    """Since torch 2.9 each library has its own `fp32_precision`. The older, overall setting overwrites them."""
    libraries = (torch.backends.cuda, torch.backends.mkldnn)
    matmuls = [getattr(library, "matmul", None) for library in libraries]
    own = [(each, each.fp32_precision) for each in matmuls if each is not None and hasattr(each, "fp32_precision")]
    try:
        overall = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller has used the newer settings, so this one is still at its default
        overall = "highest"
    try:
        torch.set_float32_matmul_precision(precision)
        yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for each, value in own:
            each.fp32_precision = "none"  # inherit from torch.backends, if that gives the value back
            if each.fp32_precision != value:
                each.fp32_precision = value
