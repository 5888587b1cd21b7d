"""The angle between two models' hinges, up to the group's symmetries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from mechdihedral.probes.comparison.score import Score, scored
from mechdihedral.probes.comparison.symmetries import Symmetries
from mechdihedral.tasks import seeded

DRAWS = 199


@dataclass(frozen=True, kw_only=True, eq=False)
class HingePair:
    """A hinge of the first model, and one of the second in an irrep that some automorphism turns into the same.

    Attributes:
        irrep: The first model's.
        hinge: A unit vector in its space.
        partner: The second model's irrep.
        partner_hinge: A unit vector in that one's space.
    """

    irrep: str
    hinge: Float[np.ndarray, " d"]
    partner: str
    partner_hinge: Float[np.ndarray, " d"]

    def moved(self, symmetries: Symmetries, chosen: Bool[np.ndarray, " automorphism"]) -> Float[np.ndarray, "_ d"]:
        """The second hinge under each chosen automorphism and, within that, each translation."""
        images = symmetries.move_hinge(self.partner_hinge, self.partner, self.irrep, chosen)
        return images.reshape(-1, len(self.hinge))


def degrees(cosines: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The angle between lines, from 0 to 90: a hinge has no sign."""
    return np.asarray(np.degrees(np.arccos(np.minimum(np.abs(cosines), 1))))


def separate_angles(symmetries: Symmetries, pairs: Sequence[HingePair]) -> tuple[list[Score], Score | None]:
    """Each pair's least angle under any symmetry, and their mean. In the null the first hinge points anywhere."""
    if not pairs:
        return [], None
    random = seeded(0, "hinges")
    angles = []
    for pair in pairs:
        directions = random.normal(size=(DRAWS, len(pair.hinge)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        images = pair.moved(symmetries, symmetries.carrying(pair.irrep, pair.partner))
        nearest = [np.abs(images @ hinge).max() for hinge in (pair.hinge, *directions)]
        angles.append(degrees(np.array(nearest)))
    *each, mean = [scored(row[0], row[1:], lower_is_alike=True) for row in (*angles, np.mean(angles, axis=0))]
    return each, mean


def joint_angle(
    symmetries: Symmetries, pairs: Sequence[HingePair], chosen: Bool[np.ndarray, " automorphism"]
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
    for pair in pairs:
        copies = symmetries.move_hinge(pair.hinge, pair.irrep, pair.irrep, symmetries.carrying(pair.irrep, pair.irrep))
        hinges = np.vstack([pair.hinge, random.choice(copies.reshape(-1, len(pair.hinge)), DRAWS)])
        total += degrees(pair.moved(symmetries, chosen) @ hinges.T)
    least = total.min(axis=0) / len(pairs)
    place, translation = divmod(int(total[:, 0].argmin()), symmetries.group.order)
    score = scored(least[0], least[1:], lower_is_alike=True) if len(pairs) > 1 else None
    return score, (int(automorphisms[place]), translation)
