"""The angle between two models' hinges, up to the group's symmetries."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mechdihedral.probes.comparison.score import Score, scored
from mechdihedral.probes.comparison.symmetries import Automorphisms, IrrepHinge, Symmetries
from mechdihedral.tasks import seeded

DRAWS = 199

HingePair = tuple[IrrepHinge, IrrepHinge]
"""A hinge of the first model, and one of the second in an irrep that some automorphism turns into the same."""


def degrees(cosines: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The angle between lines, from 0 to 90: a hinge has no sign."""
    return np.asarray(np.degrees(np.arccos(np.minimum(np.abs(cosines), 1))))


def separate_angles(symmetries: Symmetries, pairs: Sequence[HingePair]) -> tuple[list[Score], Score | None]:
    """Each pair's least angle under any symmetry, and their mean. In the null the first hinge points anywhere."""
    if not pairs:
        return [], None
    random = seeded(0, "hinges")
    angles = []
    for first, second in pairs:
        directions = random.normal(size=(DRAWS, len(first.vector)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        images = symmetries.move_hinge(second, first.irrep, symmetries.carrying(first.irrep, second.irrep))
        nearest = [np.abs(images @ hinge).max() for hinge in (first.vector, *directions)]
        angles.append(degrees(np.array(nearest)))
    *each, mean = [scored(row[0], row[1:], lower_is_alike=True) for row in (*angles, np.mean(angles, axis=0))]
    return each, mean


def joint_angle(
    symmetries: Symmetries, pairs: Sequence[HingePair], chosen: Automorphisms
) -> tuple[Score | None, tuple[int, int]]:
    """The least mean angle under one symmetry for all the pairs at once.

    In the null each of the first model's hinges is moved by a symmetry of its own. That keeps every graph, and
    loses only how they lie relative to each other.

    Returns:
        The score, which takes two pairs or more, and the best symmetry as an automorphism's place and an element.
    """
    automorphisms = np.flatnonzero(chosen)
    if not pairs:
        return None, (int(automorphisms[0]), symmetries.group.identity)
    random = seeded(0, "joint hinges")
    total = np.zeros((len(automorphisms) * symmetries.group.order, 1 + DRAWS))
    for first, second in pairs:
        copies = symmetries.move_hinge(first, first.irrep, symmetries.carrying(first.irrep, first.irrep))
        hinges = np.vstack([first.vector, random.choice(copies, DRAWS)])
        total += degrees(symmetries.move_hinge(second, first.irrep, chosen) @ hinges.T)
    least = total.min(axis=0) / len(pairs)
    place, translation = divmod(int(total[:, 0].argmin()), symmetries.group.order)
    score = scored(least[0], least[1:], lower_is_alike=True) if len(pairs) > 1 else None
    return score, (int(automorphisms[place]), translation)
