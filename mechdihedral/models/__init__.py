"""The hooked MLP, RNN and transformer."""

from mechdihedral.models.architecture import Architecture, Weights, initial_weights, layout
from mechdihedral.models.factory import build, weights_of
from mechdihedral.models.stack import HookedMLP, HookedRNN

__all__ = [
    "Architecture",
    "HookedMLP",
    "HookedRNN",
    "Weights",
    "build",
    "initial_weights",
    "layout",
    "weights_of",
]
