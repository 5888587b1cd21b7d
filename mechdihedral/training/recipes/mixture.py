"""The `fast` recipe for several groups in one model.

The numbers were found by trial, on seeds below 1000. docs/mixtures.md has the pass rates on other seeds.
"""

from dataclasses import replace

from mechdihedral.models import Architecture
from mechdihedral.tasks import Mixture
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes import fast
from mechdihedral.training.separation import can_separate

# With shared tokens, a group of fewer elements is memorised by the other groups' neurons before it finds its own.
SAFE_ORDER = 36


def mixture(task: Mixture, architecture: Architecture) -> Recipe:
    """The default recipe of a mixture, which decides when to stop from the training rows alone.

    Args:
        task: Its groups' orders set the scale of every number.
        architecture: Chooses the rule.

    Returns:
        The settings, before the user's options.
    """
    is_plain_mlp = architecture.kind == "mlp" and architecture.layers == 1 and architecture.activation == "relu"
    recipe = _one_hidden_layer(task) if is_plain_mlp and task.is_group else _as_for_the_largest(task, architecture)
    smallest = min(member.order for member in task.members.values())
    return replace(recipe, separate_neurons=can_separate(task, architecture) and smallest < SAFE_ORDER)


def _one_hidden_layer(task: Mixture) -> Recipe:
    # A group's pull is its share of the rows, so with this each meets about the penalty that it would have alone.
    penalty_times_rows = 0.39
    steady_rate = 0.02  # two thirds of D18's own, since a small group has few rows in each batch
    rate_times_order = 2.9  # as for one group, whose signal falls with its order
    orders = [member.order for member in task.members.values()]
    return replace(
        fast.BASE,
        learning_rate=min(steady_rate, rate_times_order / max(orders)),
        penalty=min(penalty_times_rows / task.size, fast.MOST_PENALTY),
        batch_size=fast.QUIET_ROWS_PER_ELEMENT * sum(orders),
        steps=1500,  # the groups find their irreps one after another
        penalty_ramp=0.3,  # as for one group
    )


def _as_for_the_largest(task: Mixture, architecture: Architecture) -> Recipe:
    """The hardest group's own recipe, with as many of its rows in a batch, and as strong a penalty against them."""
    longer = 2  # since the groups find their irreps one after another
    hardest = max(task.members.values(), key=lambda member: (not member.is_group, member.order))
    alone = fast.fast(hardest, architecture)
    share = hardest.size / task.size
    return replace(
        alone,
        penalty=alone.penalty * share,
        batch_size=round(alone.batch_size / share),
        steps=alone.steps * longer,
        evenness=0.0,  # each group has margins of its own size
    )
