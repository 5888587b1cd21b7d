"""The tuned back end: hand-written passes for the paper's architectures, with many seeds side by side."""

from mechdihedral.training.tuned.backend import Tuned

__all__ = ["Tuned"]
