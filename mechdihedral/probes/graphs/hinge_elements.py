"""The elements that fix a hinge, negate it or move it least. All are read from F(g) = qᵀρ(g)q."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.groups import Dihedral, Group, Irrep
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes.graphs.phases import TIE_FROM, Axis

NEAR = 0.1  # of the irrep's least turn: how far ρ(g)q may lie from ±q. Trained hinges miss by less, or by far more
DECIMALS = 9  # of a cosine; the rest is rounding

Hinge = Float[np.ndarray, " d"]


@lru_cache(maxsize=256)
def least_turn(irrep: Irrep) -> float:
    """The least angle through which any element turns a plane of the irrep: 2π/g for 2D_f."""
    symmetric_parts = (irrep.matrices + irrep.matrices.mT) / 2
    cosines = np.linalg.eigvalsh(symmetric_parts).round(DECIMALS)
    return float(np.arccos(cosines[cosines < 1].max()))


def overlaps(irrep: Irrep, hinge: Hinge) -> Float[np.ndarray, " element"]:
    """F(g) = qᵀρ(g)q: the cosine of the angle through which each element moves the hinge."""
    return hinge @ irrep.matrices @ hinge


def fixing(group: Group, irrep: Irrep, hinge: Hinge) -> Int[np.ndarray, " member"]:
    """The subgroup with F = 1. Its cosets are the graph's vertices."""
    near = overlaps(irrep, hinge) > np.cos(NEAR * least_turn(irrep))
    return group.closure(group.table, np.flatnonzero(near))


def negating(irrep: Irrep, hinge: Hinge) -> Int[np.ndarray, " member"]:
    """The elements with F = -1. In a plane the nearest reflection counts unless it is tied, as in the paper."""
    tolerance = TIE_FROM if irrep.dimension == 2 else NEAR
    return np.flatnonzero(overlaps(irrep, hinge) < -np.cos(tolerance * least_turn(irrep)))


def _nearest_generators(group: Group, irrep: Irrep, hinge: Hinge) -> tuple[int, ...]:
    """The elements by falling F, less any that the earlier ones generate, until they generate the group."""
    by_falling_overlap = np.argsort(-overlaps(irrep, hinge).round(DECIMALS), kind="stable")
    generated = np.zeros(group.order, dtype=bool)
    generated[group.identity] = True
    chosen: list[int] = []
    while not generated.all():
        outside = by_falling_overlap[~generated[by_falling_overlap]]
        chosen.append(int(outside[0]))
        generated[group.subgroup(*chosen)] = True
    return tuple(chosen)


def dihedral_axis(group: Dihedral, frequency: int, hinge: Hinge) -> Axis:
    """The paper's axis from a hinge of 2D_f. A_sum and B_dif are both twice the hinge's polar angle."""
    polar_angle = float(np.arctan2(hinge[1], hinge[0]))
    return Axis.of_phase(2 * polar_angle, group.n, frequency)


def generators_of(
    group: Group, irrep: Irrep, hinge: Hinge | None, reflections: Sequence[int] | None = None
) -> tuple[int, ...]:
    """A graph's generators: the paper's r^d and s·r^k in a plane of D_n or C_n, and elsewhere those of its hinge.

    Args:
        group: Whose elements they are.
        irrep: The graph's.
        hinge: Its hinge, if it has one.
        reflections: In a plane of D_n, each k. By default the hinge's: one, or both of a tie.
    """
    if not (isinstance(group, PolygonGroup) and irrep.frequency):
        return () if hinge is None else _nearest_generators(group, irrep, hinge)
    if reflections is None and hinge is not None and isinstance(group, Dihedral):
        reflections = dihedral_axis(group, irrep.frequency, hinge).candidates()
    return group.step(irrep.frequency), *(group.n + reflection for reflection in reflections or ())
