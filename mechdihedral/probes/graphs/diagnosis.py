"""What the phases say of a dihedral cluster: a full graph, or one of the poorer minima (D.7, section 6)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from einops import rearrange

from mechdihedral.analysis.analysis import Layer
from mechdihedral.groups import Cyclic
from mechdihedral.probes.graphs.layout import FAINT
from mechdihedral.probes.graphs.phases import CONCENTRATED, Axis, ClusterPhases, RelationName

FULL_RANK = 3  # the paper filters out representations of fewer dimensions (Figure 43)

Status = Literal[
    "full",
    "tie",
    "mixed",
    "variant",
    "right_quotient",
    "left_quotient",
    "rotation_only",
    "low_rank",
    "disagree",
    "unconcentrated",
    "one_dimensional",
    "cyclic",
    "general",
    "long_product",
]

QUOTIENTS: dict[Status, tuple[RelationName, RelationName]] = {
    "right_quotient": ("A_sum", "B_sum"),
    "left_quotient": ("A_dif", "B_dif"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Diagnosis:
    """The paper's reading of a cluster. Outside the planes of D_n there is only a status.

    Attributes:
        status: Which of the relations between its phases are concentrated.
        reflection: k of the s·r^k that negates the signal, where the phases name one.
        reflection_a: The same from a's phases alone.
        reflection_b: The same from b's.
        candidates: `reflection`, or both neighbours in a tie.
        axis: The real number t that they are rounded from.
        offset: Its distance from the nearest integer.
        sign_gap: 0 where the reflections' vertices fall on the rotations', and 1 where they fall midway.
        concentration: The lower of A_sum's and B_dif's.
        rank: The dimensions that the neurons' fits span.
    """

    status: Status
    reflection: int | None = None
    reflection_a: int | None = None
    reflection_b: int | None = None
    candidates: tuple[int, ...] = ()
    axis: float | None = None
    offset: float | None = None
    sign_gap: float | None = None
    concentration: float | None = None
    rank: int | None = None


def _rank(cluster: ClusterPhases) -> int:
    waves = rearrange(cluster.waves, "member factor half -> member (factor half)")
    coefficients = np.hstack([waves.real, waves.imag])
    variances = np.linalg.svd(coefficients, compute_uv=False) ** 2
    return int(np.sum(variances > FAINT * variances[0]))


def _lacks_a_half(cluster: ClusterPhases) -> bool:
    energies = np.sum(np.abs(cluster.waves) ** 2, axis=0)  # by factor and half
    return bool(np.any(energies.min(axis=1) < FAINT * energies.max(axis=1)))


def _only(candidates: tuple[int, ...]) -> int | None:
    return candidates[0] if len(candidates) == 1 else None


def _with_axis(found: Diagnosis, axis: Axis, candidates: tuple[int, ...]) -> Diagnosis:
    return replace(found, candidates=candidates, axis=axis.position, offset=axis.offset, sign_gap=axis.sign_gap)


def _name_reflection(cluster: ClusterPhases, names: tuple[RelationName, RelationName]) -> Diagnosis:
    """The reflection from a relation of a and one of b. Each has a say only if it is concentrated."""
    relations = [cluster.relations[name] for name in names]
    from_a, from_b = (
        cluster.axis(relation).candidates() if relation.concentration >= CONCENTRATED else () for relation in relations
    )
    sides = Diagnosis(status="unconcentrated", reflection_a=_only(from_a), reflection_b=_only(from_b))
    if not from_a or not from_b:
        return sides
    if set(from_a).isdisjoint(from_b):
        return replace(sides, status="disagree")
    candidates = tuple(sorted({*from_a, *from_b}))
    named = replace(sides, status="full" if len(candidates) == 1 else "tie", reflection=_only(candidates))
    return _with_axis(named, cluster.axis(*relations), candidates)


def _read_relations(cluster: ClusterPhases, rank: int) -> Diagnosis:
    passing = {name for name, value in cluster.concentrations.items() if value >= CONCENTRATED}
    # A factor's sum and difference are both fixed only if its phases are.
    has_one_phase = {"A_sum", "A_dif"} <= passing or {"B_sum", "B_dif"} <= passing
    if _lacks_a_half(cluster):
        return Diagnosis(status="rotation_only")
    if rank < FULL_RANK or has_one_phase:
        return Diagnosis(status="low_rank")
    if passing == {"A_dif", "B_sum"}:
        return Diagnosis(status="variant")
    for status, names in QUOTIENTS.items():
        if passing == set(names):
            named = _name_reflection(cluster, names)
            return replace(named, status=status) if named.candidates else named
    return _name_reflection(cluster, ("A_sum", "B_dif"))


def diagnose(cluster: ClusterPhases, *, is_part: bool, is_split: bool) -> Diagnosis:
    """The status and reflection of some neurons of one plane of D_n.

    Args:
        cluster: Their phases.
        is_part: Whether they share one of a cluster's several hinges. They then have an axis, even where their few
            phases fall short of a full graph.
        is_split: Whether they have several hinges.
    """
    rank = _rank(cluster)
    found = _read_relations(cluster, rank)
    if is_split and found.status == "unconcentrated":
        found = Diagnosis(status="mixed")
    if is_part and not found.candidates:
        found = _with_axis(found, cluster.axis(), cluster.axis().candidates())
    return replace(found, concentration=cluster.concentration, rank=rank)


def without_phases(layer: Layer, irrep: str) -> Diagnosis:
    """The status of a cluster that has no dihedral reflection to look for."""
    if layer.group.irreps[irrep].dimension == 1:
        return Diagnosis(status="one_dimensional")
    if layer.task.length > 2:
        return Diagnosis(status="long_product")
    return Diagnosis(status="cyclic" if isinstance(layer.group, Cyclic) else "general")
