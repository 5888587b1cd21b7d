"""Grids of runs on dask, and the folders that store them."""

from mechdihedral.sweeps.grid import read_grid
from mechdihedral.sweeps.scheduling import sweep
from mechdihedral.sweeps.store import Sweep, open_sweep

__all__ = ["Sweep", "open_sweep", "read_grid", "sweep"]
