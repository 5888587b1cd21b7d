"""How many irreps two models share, as they stand and after relabelling."""

from collections.abc import Collection, Mapping

import numpy as np
from jaxtyping import Bool, Float

from mechdihedral.probes.comparison.score import Score, scored
from mechdihedral.probes.comparison.symmetries import Symmetries
from mechdihedral.tasks import seeded

DRAWS = 999


def overlaps(symmetries: Symmetries, first: Collection[str], second: Collection[str]) -> tuple[Score, Score]:
    """The number of shared irreps, and the most that an automorphism can make shared.

    In the null, the second model has as many irreps of each size as it does, and picks them at random.
    """
    in_first = np.isin(symmetries.irreps, list(first))
    in_second = np.isin(symmetries.irreps, list(second))
    choices = np.vstack([in_second, _random_choices(symmetries, in_second)])
    matchings = np.unique(symmetries.partners[:, in_first], axis=0)
    as_they_stand = choices[:, in_first].sum(axis=1)
    relabelled = np.zeros(len(choices), dtype=int)
    for partners in matchings:
        relabelled = np.maximum(relabelled, choices[:, partners].sum(axis=1))
    return scored(as_they_stand[0], as_they_stand[1:].tolist()), scored(relabelled[0], relabelled[1:].tolist())


def _random_choices(symmetries: Symmetries, chosen: Bool[np.ndarray, " irrep"]) -> Bool[np.ndarray, "draw irrep"]:
    random = seeded(0, "overlap")
    spans = np.bincount(symmetries.group.owner)
    spans[0] = 0  # no cluster is trivial
    choices = np.tile(chosen, (DRAWS, 1))
    for span in np.unique(spans):
        choices[:, spans == span] = random.permuted(choices[:, spans == span], axis=1)
    return choices


def best_matching(symmetries: Symmetries, first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, str]:
    """Pair off irreps by the automorphism that pairs the most, given each model's irreps and their shares.

    Of equals it takes one that renames the fewest, and then the one that pairs most of the shares.
    """

    def by_place(shares: Mapping[str, float]) -> Float[np.ndarray, " irrep"]:
        return np.array([shares.get(name, np.nan) for name in symmetries.irreps])

    common = np.minimum(by_place(first), by_place(second)[symmetries.partners])
    is_paired = ~np.isnan(common)
    keeps_name = symmetries.partners == np.arange(len(symmetries.irreps))
    merits = (np.nansum(common, axis=1), (is_paired & keeps_name).sum(axis=1), is_paired.sum(axis=1))
    best = np.lexsort(merits)[-1]
    return {
        symmetries.irreps[place]: symmetries.irreps[symmetries.partners[best, place]]
        for place in np.flatnonzero(is_paired[best])
    }
