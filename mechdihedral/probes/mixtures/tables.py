"""How the four measures of sharing are printed."""

from dataclasses import dataclass

import numpy as np

from mechdihedral.notes import percent, spread
from mechdihedral.probes.mixtures.costs import Cost
from mechdihedral.probes.mixtures.overlaps import Overlap, Pairing
from mechdihedral.probes.mixtures.subspaces import Angles
from mechdihedral.results.result import Row, Table

PRINTED_PAIRS = 6
LEVEL = 0.05  # shared out among the pairs that are tested (Bonferroni)
MEANINGS = {
    "groups": "two groups of the mixture",
    "live": "the neurons that serve each",
    "both": "the neurons that serve both (in brackets: if drawn at random)",
    "p": "the chance of as much or more under the null in brackets",
    "clusters": "a cluster of one group, and one of another",
    "in both": "their common neurons (in brackets: with the irreps shuffled)",
    "twins": "whether the two irreps see the same quotient group",
    "angles": "the principal angles between their subspaces of the layer",
    "alignment": "the angles' mean cos² (in brackets: with neurons' signs flipped)",
    "without": "the cluster that is set to zero",
    "scored": "the group whose inputs are then run",
    "margin lost": "of its mean margin (in brackets: for random live neurons)",
    "accuracy": "what it still gets right (in brackets: likewise)",
}


def _chance(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Overlaps(Table[Overlap]):
    """A row for each two groups."""

    def shown(self) -> list[Row]:
        """The counts."""
        return [
            {
                "groups": f"{row.first}, {row.second}",
                "live": f"{row.first_neurons}, {row.second_neurons}",
                "both": f"{row.both} ({row.null:.1f})",
                "p": _chance(row.p),
            }
            for row in self.rows
        ]

    def headline(self) -> str:
        """The neurons in common."""
        return " ".join(
            f"{row.both} of {row.first}'s {row.first_neurons} live neurons also serve {row.second}, "
            f"where chance gives {row.null:.0f}."
            for row in self.rows
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Pairings(Table[Pairing]):
    """A row for each two clusters of different groups. It prints the least likely."""

    @property
    def favoured(self) -> list[Pairing]:
        """The pairs with more neurons than chance allows, given how many pairs there are."""
        return [row for row in self.rows if row.p < LEVEL / len(self.rows)]

    def shown(self) -> list[Row]:
        """The pairs that are furthest above chance."""
        return [
            {
                "clusters": row.label,
                "in both": f"{row.neurons} ({row.null:.1f})",
                "p": _chance(row.p),
                "twins": row.twins,
            }
            for row in sorted(self.rows, key=lambda row: row.p)[:PRINTED_PAIRS]
            if row.neurons
        ]

    def headline(self) -> str:
        """How many pairs stand out."""
        if not self.rows:
            return ""
        pairs = f"{len(self.favoured)} of {len(self.rows)} pairs of clusters"
        return f"In {pairs}, more neurons are in both than chance allows."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AngleTable(Table[Angles]):
    """A row for each two clusters of different groups. It prints the closest."""

    def shown(self) -> list[Row]:
        """The pairs that are best aligned."""
        return [
            {
                "clusters": row.label,
                "angles": f"{spread(row.degrees, '.0f')}°",
                "alignment": f"{row.alignment:.2f} ({row.null:.2f})",
                "p": _chance(row.p),
            }
            for row in sorted(self.rows, key=lambda row: -row.alignment)[:PRINTED_PAIRS]
            if row.alignment
        ]

    def headline(self) -> str:
        """The mean alignment."""
        if not self.rows:
            return ""
        alignment, null = np.mean([(row.alignment, row.null) for row in self.rows], axis=0)
        return f"The clusters' subspaces have a mean alignment of {alignment:.3f}, where chance gives {null:.3f}."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Costs(Table[Cost]):
    """A row for each cluster and each other group."""

    def shown(self) -> list[Row]:
        """Shares as percentages."""
        return [
            {
                "without": f"{row.group} {row.irrep}",
                "scored": row.other,
                "margin lost": None if np.isnan(row.null) else f"{row.margin_lost:z.0%} ({row.null:z.0%})",
                "accuracy": f"{percent(row.accuracy)} ({percent(row.accuracy_null)})",
            }
            for row in self.rows
        ]

    def headline(self) -> str:
        """The mean cost."""
        known = [(row.margin_lost, row.null) for row in self.rows if not np.isnan(row.null)]
        if not known:
            return ""
        lost, null = np.mean(known, axis=0)
        return (
            f"Removing a cluster costs another group {lost:z.0%} of its margin on average, and removing as many "
            f"random live neurons {null:z.0%}."
        )
