"""Devices by name."""

import re

import torch

from mechdihedral.errors import InputError


def find_device(name: str | torch.device) -> torch.device:
    """Check that a device is there. Apple's MPS is refused: it has given silently wrong outputs.

    Args:
        name: "cpu", "cuda" or "cuda:N".

    Returns:
        The device.

    Raises:
        InputError: If it is any other, or PyTorch does not see it.
    """
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", str(name)):
        raise InputError(f"Unknown device {str(name)!r}. Choose cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no {device}: PyTorch sees {torch.cuda.device_count()} GPUs. Use the device cpu.")
    return device
