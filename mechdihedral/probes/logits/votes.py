"""What a row of logits votes for, and the order of the classes in which that is plain to see."""

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.groups import Group
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes.graphs.layout import members_of

FAVOURED = 0.5  # of a row's highest coset: the half maximum, so that the mark is the peak at its usual width
ROUNDING = 1e-5  # of a row's size; a smaller difference between cosets is float32's

Rings = Int[np.ndarray, "ring coset member"]


def favoured(
    rows: Float[np.ndarray, "row answer"], usual: Float[np.ndarray, " answer"], cosets: Int[np.ndarray, " answer"]
) -> Bool[np.ndarray, "row answer"]:
    """The classes that a cluster or irrep votes for, on each of some inputs.

    A row is compared with its mean, since a one-dimensional cluster can signal by staying silent. The
    difference is averaged within each coset and centred over them, and the cosets above half of its maximum are
    marked. A row that does not tell the cosets apart marks nothing.

    Args:
        rows: Its part of the logits.
        usual: Their mean over the whole table.
        cosets: Each class's coset, numbered from 0.

    Returns:
        A mask that is a union of whole cosets.
    """
    by_coset = (rows - usual)[:, members_of(cosets)].mean(axis=2)
    by_coset -= by_coset.mean(axis=1, keepdims=True)
    rounding = ROUNDING * (np.abs(rows).max(axis=1, keepdims=True) + np.abs(usual).max())
    bar = FAVOURED * by_coset.max(axis=1, keepdims=True) + rounding
    return (by_coset > bar)[:, cosets]


def rings(group: Group, irrep: str) -> Rings:
    """The elements, coset by coset, in the order in which an irrep's rotation generator visits them.

    A dihedral frequency has a ring of rotations and one of reflections. An irrep without a frequency has one ring,
    with its cosets in any order.
    """
    frequency = group.irreps[irrep].frequency
    if frequency is None or not isinstance(group, PolygonGroup):
        return members_of(group.classes(irrep))[None]
    modulus = group.modulus(frequency)
    places = group.half * modulus + group.remap(frequency)
    return np.argsort(places, kind="stable").reshape(group.halves, modulus, -1)
