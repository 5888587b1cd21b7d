"""Models to files and back."""

from mechdihedral.checkpoints.loading import load, read
from mechdihedral.checkpoints.native import FORMAT, save, to_bytes

__all__ = ["FORMAT", "load", "read", "save", "to_bytes"]
