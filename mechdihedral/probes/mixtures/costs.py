"""What removing one group's cluster costs the other groups."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int

from mechdihedral.analysis.analysis import Layer
from mechdihedral.core import names
from mechdihedral.core.shortcut import Edit
from mechdihedral.probes.mixtures.overlaps import Layers
from mechdihedral.tasks import seeded
from mechdihedral.tasks.scoring import row_scores

MOST_INPUTS = 512  # of each group: every cluster takes several passes, and a mean margin settles well before this
DRAWS = 4


@dataclass(frozen=True, kw_only=True)
class Cost:
    """One group's scores when another's cluster is set to zero.

    Attributes:
        group: Whose cluster is removed.
        irrep: The cluster.
        other: The group that is scored.
        margin_lost: The fall in its mean margin, as a share of the whole. NaN if it had no positive margin.
        null: The same for as many neurons drawn at random from those that serve any group.
        accuracy: What it still gets right.
        accuracy_null: The same for the random neurons.
    """

    group: str
    irrep: str
    other: str
    margin_lost: float
    null: float
    accuracy: float
    accuracy_null: float


def _scores_without(layer: Layer, removals: list[Int[np.ndarray, " _"]]) -> Float[np.ndarray, "removal 3"]:
    """A view's mean accuracy, loss and margin, with each set of neurons at zero in turn."""

    def zeroing(neurons: Int[np.ndarray, " _"]) -> Edit:
        return Edit(names.post(layer.index), np.sort(neurons), lambda tokens: torch.zeros(len(tokens), len(neurons)))

    rows = torch.from_numpy(layer.task.some_rows(MOST_INPUTS))
    edited = layer.reader.edited([[zeroing(neurons)] for neurons in removals], layer.position)
    scores = [row_scores(logits.double(), layer.task.labels[rows]).mean(dim=1) for logits in edited(rows)]
    return torch.stack(scores).cpu().numpy()


def costs(layers: Layers, seed: int) -> list[Cost]:
    """The cost of each cluster to each other group."""
    in_use = np.flatnonzero(np.any([layer.live for layer in layers.values()], axis=0))
    random = seeded(seed, "removal")
    margins = {name: _scores_without(layer, [np.arange(0)])[0, -1] for name, layer in layers.items()}
    rows = []
    for group, own in layers.items():
        for irrep, neurons in own.members.items():
            draws = [random.choice(in_use, len(neurons), replace=False) for _ in range(DRAWS)]
            for other in (name for name in layers if name != group):
                accuracy, _, margin = _scores_without(layers[other], [neurons, *draws]).T
                lost = 1 - margin / (margins[other] if margins[other] > 0 else np.nan)
                cost = Cost(
                    group=group,
                    irrep=irrep,
                    other=other,
                    margin_lost=float(lost[0]),
                    null=float(lost[1:].mean()),
                    accuracy=float(accuracy[0]),
                    accuracy_null=float(accuracy[1:].mean()),
                )
                rows.append(cost)
    return rows
