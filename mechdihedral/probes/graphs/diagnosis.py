"""What the phases say of a dihedral cluster: a full graph, or one of the poorer minima (D.7, section 6)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from einops import rearrange

from mechdihedral.analysis.analysis import Layer
from mechdihedral.groups import Cyclic
from mechdihedral.probes.graphs.layout import FAINT
from mechdihedral.probes.graphs.phases import CONCENTRATED, ClusterPhases, RelationName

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
Candidates = tuple[int, ...]

# The relations of a and of b that each kind of graph concentrates, and whose means name its reflection.
NAMING: dict[Status, tuple[RelationName, RelationName]] = {
    "full": ("A_sum", "B_dif"),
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
    candidates: Candidates = ()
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


def _only(candidates: Candidates) -> int | None:
    return candidates[0] if len(candidates) == 1 else None


def _kind(cluster: ClusterPhases, rank: int) -> Status:
    """A poor minimum, or else the kind of graph whose reflection is to be looked for."""
    energies = np.sum(np.abs(cluster.waves) ** 2, axis=0)  # by factor and half
    if np.any(energies.min(axis=1) < FAINT * energies.max(axis=1)):
        return "rotation_only"
    passing = tuple(name for name, value in cluster.concentrations.items() if value >= CONCENTRATED)
    # A factor's sum and difference are both fixed only if its phases are.
    has_one_phase = {"A_sum", "A_dif"} <= set(passing) or {"B_sum", "B_dif"} <= set(passing)
    if rank < FULL_RANK or has_one_phase:
        return "low_rank"
    if passing == ("A_dif", "B_sum"):
        return "variant"
    return next((kind for kind, names in NAMING.items() if names == passing), "full")


def _name_reflection(cluster: ClusterPhases, kind: Status, is_split: bool) -> tuple[Status, Candidates, Candidates]:
    """The status, and the candidates of a and of b. Each has a say only if its relation is concentrated."""
    if kind not in NAMING:
        return kind, (), ()
    relations = [cluster.relations[name] for name in NAMING[kind]]
    from_a, from_b = (
        cluster.axis(each).candidates() if each.concentration >= CONCENTRATED else () for each in relations
    )
    if not from_a or not from_b:
        return ("mixed", (), ()) if is_split else ("unconcentrated", from_a, from_b)
    if set(from_a).isdisjoint(from_b):
        return "disagree", from_a, from_b
    is_tie = kind == "full" and len({*from_a, *from_b}) > 1
    return "tie" if is_tie else kind, from_a, from_b


def diagnose(cluster: ClusterPhases, *, is_part: bool, is_split: bool) -> Diagnosis:
    """The status and reflection of some neurons of one plane of D_n.

    Args:
        cluster: Their phases.
        is_part: Whether they share one of a cluster's several hinges. They then have an axis, even where their few
            phases fall short of a full graph.
        is_split: Whether they have several hinges.
    """
    rank = _rank(cluster)
    kind = _kind(cluster, rank)
    status, from_a, from_b = _name_reflection(cluster, kind, is_split)
    named = () if set(from_a).isdisjoint(from_b) else tuple(sorted({*from_a, *from_b}))
    found = Diagnosis(
        status=status,
        reflection=_only(named),
        reflection_a=_only(from_a),
        reflection_b=_only(from_b),
        concentration=cluster.concentration,
        rank=rank,
    )
    if not named and not is_part:
        return found
    axis = cluster.axis(*(cluster.relations[name] for name in NAMING[kind])) if named else cluster.axis()
    candidates = named or axis.candidates()
    return replace(found, candidates=candidates, axis=axis.position, offset=axis.offset, sign_gap=axis.sign_gap)


def without_phases(layer: Layer, irrep: str) -> Diagnosis:
    """The status of a cluster that has no dihedral reflection to look for."""
    if layer.group.irreps[irrep].dimension == 1:
        return Diagnosis(status="one_dimensional")
    if layer.task.length > 2:
        return Diagnosis(status="long_product")
    return Diagnosis(status="cyclic" if isinstance(layer.group, Cyclic) else "general")
