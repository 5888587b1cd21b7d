"""Hook names, reading activations, and interventions."""

from mechdihedral.hooks import names
from mechdihedral.hooks.attaching import attach
from mechdihedral.hooks.interventions import ablate, keep_only, substitute
from mechdihedral.hooks.model import HookedTaskModel, Readout, TaskModel
from mechdihedral.hooks.reading import Reader

__all__ = ["HookedTaskModel", "Reader", "Readout", "TaskModel", "ablate", "attach", "keep_only", "names", "substitute"]
