"""Reading the results of a sweep."""

from mechdihedral.sweeps import Sweep, open_sweep

__all__ = ["Sweep", "open_sweep"]
