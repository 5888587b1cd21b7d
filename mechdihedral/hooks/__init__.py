"""Hook names, reading activations, and interventions."""

from typing import TYPE_CHECKING

from mechdihedral.hooks import names
from mechdihedral.hooks.interventions import ablate, keep_only, substitute
from mechdihedral.hooks.patching import patch
from mechdihedral.hooks.projection import project
from mechdihedral.hooks.reading import Reader
from mechdihedral.hooks.readout import Readout
from mechdihedral.hooks.selection import Neurons
from mechdihedral.hooks.state import State
from mechdihedral.hooks.steering import steer
from mechdihedral.hooks.task_model import TaskModel
from mechdihedral.hooks.views import View
from mechdihedral.lazy import on_first_use

__all__ = [
    "Attached",
    "HookedTaskModel",
    "Neurons",
    "Reader",
    "Readout",
    "State",
    "TaskModel",
    "View",
    "ablate",
    "attach",
    "keep_only",
    "names",
    "patch",
    "project",
    "steer",
    "substitute",
]

if TYPE_CHECKING:
    from mechdihedral.hooks.attaching import Attached, attach
    from mechdihedral.hooks.model import HookedTaskModel
else:  # these need TransformerLens
    __getattr__ = on_first_use(__name__, {"Attached": "attaching", "attach": "attaching", "HookedTaskModel": "model"})


def __dir__() -> list[str]:
    return __all__
