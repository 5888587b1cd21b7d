"""The `fast` recipe for several groups in one model.

The numbers were found by trial, on seeds below 1000. docs/mixtures.md has the pass rates on other seeds.
"""

from dataclasses import replace

from mechdihedral.models import Architecture
from mechdihedral.tasks import Mixture
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import fast


def mixture(task: Mixture, architecture: Architecture) -> Recipe:
    """The default recipe of a mixture, which decides when to stop from the training rows alone."""
    elements = sum(member.order for member in task.members.values())
    return replace(
        fast.BASE,
        learning_rate=0.02,
        penalty=0.39 / task.size,
        batch_size=8 * elements,
        steps=1500,
        penalty_ramp=0.3,
    )
