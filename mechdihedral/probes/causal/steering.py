"""What the model does when its clusters see g·a in place of a."""

from typing import Unpack

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.groups import Element, Group
from mechdihedral.hooks import Neurons
from mechdihedral.hooks.steering import Move
from mechdihedral.probes.causal.choice import editable, layer_to_edit
from mechdihedral.probes.causal.redirection import EVERY_CLUSTER, Redirection, redirect
from mechdihedral.probes.registry import Columns, Section, register
from mechdihedral.tasks.task import seeded


def _moved_at_random(group: Group, inputs: Int[Tensor, "row factor"], seed: int) -> Int[Tensor, "row factor"]:
    """Each first factor, multiplied by an element of its own that is not the identity."""
    movers = np.delete(np.arange(group.order), group.identity)
    drawn = seeded(seed, "steering").choice(movers, len(inputs))
    moved = inputs.clone()
    moved[:, 0] = torch.from_numpy(group.table[drawn, inputs[:, 0].numpy()])
    return moved


def _in_words(group: Group, move: Move) -> str:
    seen = []
    if move.g != group.identity:
        seen.append(f"{group.names[move.g]}·a in place of a")
    if move.h != group.identity:
        seen.append(f"b·{group.names[move.h]} in place of b")
    return " and ".join(seen) or "the real input"


def _columns(analysis: Analysis, layer: int) -> Columns:
    outcomes = dict(steering(analysis, layer=layer))
    together = outcomes.pop(EVERY_CLUSTER, None)
    if together is None:
        return Columns()
    return Columns(
        run={"steering_follows": together.follows, "steering_follows_null": together.null},
        clusters={name: {"steering_r2": each.r2, "steering_r2_null": each.r2_null} for name, each in outcomes.items()},
    )


@register(
    needs=[editable],
    columns=_columns,
    section=Section(
        heading="Steering",
        method="One cluster is moved along its graph, as if the input a were another. The algorithm predicts how the "
        "logits should change, and the table also says which answer wins.",
        part="tests",
    ),
)
def steering(
    source: Source,
    neurons: Neurons | None = None,
    *,
    a: Element | None = None,
    b: Element | None = None,
    layer: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Redirection:
    """How the logits and the answer change when a cluster sees g·a, as under `hooks.steer`.

    The test is that the cluster's term of Algorithm 1 moves to g·a·b, and so accounts for most of the change in the
    logits. That the answer follows every cluster together is no test: a model that memorised its table does the same.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        neurons: Steered together. By default each cluster in turn, and then "every cluster".
        a: The element that multiplies the first factor from the left. Without `a` and `b`, each input gets a random
            one that is not the identity.
        b: The element that multiplies the second factor from the right.
        layer: By default that of the cluster given, or else 0.
        seed: Decides the random elements.
        **options: See `Options`.

    Returns:
        For each set of neurons, the `r2` of the prediction, and how often the answer `follows` them or `stays`.

    Raises:
        Stale: If a cache or a cluster is not of the model as it is now.
        InputError: If `neurons` does not fit the layer, or `a` or `b` is no element.

    Example:
        >>> import mechdihedral as md
        >>> md.probes.steering(md.train("D18", progress=False), a="r^2")["every cluster"].r2 > 0.8
        True
    """
    analysis = Analysis.of(source, **options)
    group = analysis.group
    inputs = analysis.task.tokens
    if a is None and b is None:
        sources = _moved_at_random(group, inputs, seed)
        seen = f"g·a in place of a, with a random g for each input (seed {seed})"
    else:
        move = Move(analysis.task, a, b)
        sources = move(inputs)
        seen = _in_words(group, move)
    measured = layer_to_edit(analysis, "steering", layer, neurons)
    rows = analysis.task.rows(sources)
    return redirect(analysis, measured, neurons, rows, seed=seed, title="Steering", verb="steered", seen=seen)
