"""Sweeps, and the paper's figures and tables."""

from typing import Any

from mechdihedral.experiments.grid import read_grid
from mechdihedral.experiments.scheduling import sweep
from mechdihedral.experiments.store import Sweep, open_sweep

__all__ = ["Sweep", "open_sweep", "read_grid", "reproduce", "sweep"]


def __getattr__(name: str) -> Any:
    """`reproduce` draws, and so loads TransformerLens, which a sweep leaves to its workers."""
    if name != "reproduce":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mechdihedral.experiments.reproduction import reproduce

    return reproduce
