"""The paper's claim about single neurons: each fires on a coset or an approximate coset (section 5, A.4)."""

from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.groups import PolygonGroup
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.registry import Columns, register
from mechdihedral.results import Table
from mechdihedral.tasks import seeded

SHUFFLES = 8


@dataclass(frozen=True, eq=False)
class ActiveSets:
    irrep: str
    neurons: int
    match: float  # the mean of `matches`
    null: float  # the same with shuffled elements
    exact: float  # the share of neurons whose match is perfect
    matches: Float[np.ndarray, " member"] = field(repr=False)


def _rings(group: PolygonGroup, irrep: str) -> Int[np.ndarray, "ring coset element"]:
    """The elements of each coset, with the cosets in the order in which the rotation generator visits them."""
    frequency, classes = group.irreps[irrep].frequency, group.classes(irrep)
    if frequency is None:
        return np.argsort(classes, kind="stable").reshape(1, 2, -1)
    modulus = group.modulus(frequency)
    return np.argsort(group.half * modulus + group.remap(frequency), kind="stable").reshape(group.halves, modulus, -1)


def _match(active: Bool[np.ndarray, "factor element member"], rings: np.ndarray) -> Float[np.ndarray, " member"]:
    """The share of elements on which the active set agrees with the best run of consecutive cosets in each ring."""
    gains = (2 * active.astype(int) - 1)[:, rings].sum(axis=3)
    sums = np.concatenate([0 * gains[:, :, :1], gains.cumsum(axis=2)], axis=2)
    inside = (sums - np.minimum.accumulate(sums, axis=2)).max(axis=2)
    wrapping = sums[:, :, -1] - (sums - np.maximum.accumulate(sums, axis=2)).min(axis=2)
    return ((~active).sum(axis=1) + np.maximum(inside, wrapping).sum(axis=1)).mean(axis=0) / active.shape[1]


def _columns(analysis: Analysis, layer: int) -> Columns:
    rows = active_sets(analysis, layer=layer).rows
    return Columns(clusters={row.irrep: {"active_match": row.match, "active_match_null": row.null} for row in rows})


@register(needs=[needs.neurons, needs.polygon], columns=_columns)
def active_sets(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Table[ActiveSets]:
    """A neuron's active set, for one factor, is the elements that raise its activation above its mean.

    An approximate coset is a run of cosets along the rotation generator; a coset is a run of one.
    """
    view, random = Analysis.of(source, **options).layer(layer), seeded(0, "active sets")
    assert isinstance(view.group, PolygonGroup)
    rows = []
    for name, neurons in view.members.items():
        active, rings = view.post.parts[:, :, neurons] > 0, _rings(view.group, name)
        matches = _match(active, rings)
        null = np.mean([_match(random.permutation(active, axis=1), rings) for _ in range(SHUFFLES)])
        rows.append(ActiveSets(name, len(neurons), matches.mean(), float(null), np.mean(matches == 1), matches))
    return Table(title=view.title("Active sets against cosets"), notes=view.notes, rows=tuple(rows))
