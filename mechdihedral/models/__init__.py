"""The hooked MLP, RNN and transformer."""

from mechdihedral.models.architecture import Architecture, Weights, initial_weights, layout
from mechdihedral.models.devices import find_device
from mechdihedral.models.factory import build, weights_of

__all__ = [
    "Architecture",
    "Weights",
    "build",
    "find_device",
    "initial_weights",
    "layout",
    "weights_of",
]
