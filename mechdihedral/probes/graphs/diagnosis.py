"""What kind of graph a dihedral cluster is: a full one, or one of the poorer minima (D.7, section 6)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.sparse.csgraph import connected_components

from mechdihedral.groups import Cyclic, Dihedral
from mechdihedral.hooks import State
from mechdihedral.probes.core.analysis import Analysis
from mechdihedral.probes.graphs.phases import CONCENTRATED, TIE_FROM, ClusterPhases, phases

FULL_RANK = 3  # the paper filters out representations of fewer dimensions (Figure 43)
FAINT = 0.01  # of the strongest component's or half's variance, below which another counts as absent
AXIS_GAP = 0.15  # radians between two axes of a mixture, or half the angle between reflections if that is less
PART_CONCENTRATION = 0.99
PART_NEURONS = 3
PARTS_COVER = 2 / 3  # of a cluster's neurons

STATUSES = {
    "full": "one rotation and one reflection generator, the same for a and b",
    "tie": "the axis lies between two reflections, so neither is the generator",
    "mixed": "sub-clusters with different axes; see .parts",
    "variant": "A_dif and B_sum are concentrated, not A_sum and B_dif (section 6)",
    "rotation_only": "a half is missing or repeats the other, so there is no reflection generator",
    "low_rank": "the phases are too alike to span the graph (D.7)",
    "disagree": "a and b name different reflections",
    "unconcentrated": "the neurons do not share an axis",
    "one_dimensional": "a sign character, with two cosets and no generator to recover",
    "cyclic": "a cyclic group has only the rotation generator",
    "general": "not a dihedral group; probes.subgroups gives the general form of the generators",
    "long_product": "generators are defined for products of two",
}


@dataclass(frozen=True, eq=False)
class Part:
    """A sub-cluster of a mixture."""

    neurons: Int[np.ndarray, " member"]
    layer: int = field(repr=False)
    state: State = field(repr=False)
    size: int
    axis: float
    concentration: float
    candidates: tuple[int, ...]
    reflection: int | None


@dataclass(frozen=True, eq=False)
class Diagnosis:
    status: str
    reflection: int | None = None
    reflection_a: int | None = None
    reflection_b: int | None = None
    candidates: tuple[int, ...] = ()
    axis: float | None = None
    offset: float | None = None
    sign_gap: float | None = None
    concentration: float | None = None
    rank: int | None = None
    parts: tuple[Part, ...] = ()


def _rank(cluster: ClusterPhases) -> int:
    waves = cluster.waves.reshape(len(cluster.neurons), -1)
    variances = np.linalg.svd(np.hstack([waves.real, waves.imag]), compute_uv=False) ** 2
    return int(np.sum(variances > FAINT * variances[0]))


def _split(cluster: ClusterPhases, concentrated: float, tie_from: float) -> tuple[Part, ...]:
    """Neurons whose A_sum and B_dif both lie close are linked; the large, concentrated components are the parts."""
    points = np.exp(1j * np.stack([cluster.A_sum.angles, cluster.B_dif.angles]))
    apart = np.abs(np.angle(points[:, :, None] / points[:, None])).max(axis=0)
    count, labels = connected_components(apart < min(AXIS_GAP, np.pi / cluster.axis().modulus))
    parts = []
    for label in range(count):
        part = replace(cluster, neurons=cluster.neurons[labels == label], waves=cluster.waves[labels == label])
        if len(part.neurons) >= max(PART_NEURONS, len(labels) / 10) and part.concentration >= PART_CONCENTRATION:
            axis, named = part.axis(), _name(part, concentrated, tie_from)
            scores = (axis.position, part.concentration, axis.candidates(tie_from), named.reflection)
            parts.append(Part(part.neurons, part.layer, part.state, len(part.neurons), *scores))
    enough = len(parts) > 1 and sum(part.size for part in parts) >= PARTS_COVER * len(labels)
    return tuple(sorted(parts, key=lambda part: part.axis)) if enough else ()


def _name(cluster: ClusterPhases, concentrated: float, tie_from: float) -> Diagnosis:
    """The reflection from a and from b, each only if its own relation is concentrated."""
    sides = [
        cluster.axis(relation).candidates(tie_from) if relation.concentration >= concentrated else ()
        for relation in (cluster.A_sum, cluster.B_dif)
    ]
    from_a, from_b = (side[0] if len(side) == 1 else None for side in sides)
    found = Diagnosis("unconcentrated", reflection_a=from_a, reflection_b=from_b)
    if not all(sides):
        return found
    if not set(sides[0]) & set(sides[1]):
        return replace(found, status="disagree")
    axis, candidates = cluster.axis(), tuple(sorted({*sides[0], *sides[1]}))
    status, reflection = ("full", from_a) if len(candidates) == 1 else ("tie", None)
    return Diagnosis(status, reflection, from_a, from_b, candidates, axis.position, axis.offset, axis.sign_gap)


def diagnose(cluster: ClusterPhases, concentrated: float = CONCENTRATED, tie_from: float = TIE_FROM) -> Diagnosis:
    passes = {name for name, value in cluster.concentrations.items() if value >= concentrated}
    halves, rank = np.sum(np.abs(cluster.waves) ** 2, axis=0), _rank(cluster)
    if np.any(halves.min(axis=1) < FAINT * halves.max(axis=1)):
        found = Diagnosis("rotation_only")
    elif rank < FULL_RANK or {"A_sum", "A_dif"} <= passes or {"B_sum", "B_dif"} <= passes:
        found = Diagnosis("low_rank")
    elif passes == {"A_dif", "B_sum"}:
        found = Diagnosis("variant")
    elif passes in ({"A_dif", "B_dif"}, {"A_sum", "B_sum"}):
        found = Diagnosis("rotation_only")
    else:
        found = _name(cluster, concentrated, tie_from)
        if found.status == "unconcentrated" and (parts := _split(cluster, concentrated, tie_from)):
            found = Diagnosis("mixed", parts=parts)
    return replace(found, concentration=cluster.concentration, rank=rank)


def diagnoses(
    analysis: Analysis, layer: int, concentrated: float = CONCENTRATED, tie_from: float = TIE_FROM
) -> dict[str, Diagnosis]:
    """Each cluster's status and generators, without its geometry."""
    group = analysis.group
    relations: Any = phases(analysis, layer=layer) if isinstance(group, Dihedral) else {}

    def one(name: str) -> Diagnosis:
        if group.irreps[name].dimension == 1:
            return Diagnosis("one_dimensional")
        if analysis.task.length > 2:
            return Diagnosis("long_product")
        if name in relations:
            return diagnose(relations[name], concentrated, tie_from)
        return Diagnosis("cyclic" if isinstance(group, Cyclic) else "general")

    return {name: one(name) for name in analysis.layer(layer).members}
