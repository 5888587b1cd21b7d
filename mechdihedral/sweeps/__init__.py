"""Grids of runs on dask, and the folders that store them."""

from mechdihedral.sweeps.axes import Axes
from mechdihedral.sweeps.grid import read_grid
from mechdihedral.sweeps.result import Sweep
from mechdihedral.sweeps.store import open_sweep
from mechdihedral.sweeps.sweeping import sweep

__all__ = ["Axes", "Sweep", "open_sweep", "read_grid", "sweep"]
