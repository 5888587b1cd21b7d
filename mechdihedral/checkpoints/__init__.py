"""Models to files and back."""

from mechdihedral.checkpoints.configs import ConfigLike
from mechdihedral.checkpoints.loading import load, read
from mechdihedral.checkpoints.native import FORMAT, save, to_bytes
from mechdihedral.checkpoints.series import Series, read_series
from mechdihedral.checkpoints.settings import NeedsSetting
from mechdihedral.checkpoints.state_dicts import read_state_dict
from mechdihedral.checkpoints.steps import SeriesLike, read_state_dicts
from mechdihedral.checkpoints.stored import Stored

__all__ = [
    "FORMAT",
    "ConfigLike",
    "NeedsSetting",
    "Series",
    "SeriesLike",
    "Stored",
    "load",
    "read",
    "read_series",
    "read_state_dict",
    "read_state_dicts",
    "save",
    "to_bytes",
]
