"""Hook names, reading activations, and interventions."""

from mechdihedral.hooks import names
from mechdihedral.hooks.model import HookedTaskModel, Readout, TaskModel

__all__ = ["HookedTaskModel", "Readout", "TaskModel", "names"]
