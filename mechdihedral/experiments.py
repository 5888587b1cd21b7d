"""Reading the results of a sweep. These are the same objects as in `mechdihedral.sweeps`."""

from mechdihedral.sweeps import Sweep, open_sweep

__all__ = ["Sweep", "open_sweep"]
