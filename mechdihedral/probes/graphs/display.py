"""What the graph probes have in common in print: scores, headlines and notes."""

from collections.abc import Iterable
from dataclasses import dataclass

from mechdihedral import glossary
from mechdihedral.analysis.analysis import Layer
from mechdihedral.groups import Group
from mechdihedral.notes import Claim, Note, counted, listed
from mechdihedral.results.result import ByCluster, Item

BY_CHANCE = "(in brackets: by chance)"
MIXED = 0.1  # of a cluster's variance, from which another irrep is named


def reflection_names(candidates: Iterable[int], last: str = "or") -> str | None:
    """Some k of D_n as the names of s·r^k, such as "sr^7 or sr^14"; None if there are none."""
    names = [{0: "s", 1: "sr"}.get(k, f"sr^{k}") for k in candidates]
    return listed(names, last) if names else None


def irrep_meanings(group: Group, irrep: str) -> dict[str, str]:
    """An irrep's entry in a key. The planes of D_n and C_n share one."""
    has_frequency = group.irreps[irrep].frequency is not None
    return {irrep: glossary.TERMS["2D_f"] if has_frequency else glossary.irrep(group, irrep)}


def beside_null(score: float | None, null: float | None, decimals: int = 3) -> str:
    """A score with its null in brackets, or "n/a" where it does not apply."""
    if score is None or null is None:
        return "n/a"
    return f"{score:z.{decimals}f} ({null:z.2f})"


def mixing_notes(layer: Layer) -> list[Note]:
    """A note for each cluster whose neurons carry other irreps. In a layer that is at chance all do, so it has none."""
    notes = []
    energy = layer.signal.energy(layer.task.length)
    for cluster, neurons in layer.members.items() if layer.structured else ():
        shares = energy[:, neurons].sum(axis=1) / layer.pre.variance[neurons].sum()
        by_size = sorted(zip(layer.irrep_names.tolist(), shares.tolist(), strict=True), key=lambda each: -each[1])
        named = [
            f"{name} ({share:.0%}{'' if name in layer.members else '; it has no cluster of its own'})"
            for name, share in by_size
            if name != cluster and share >= MIXED
        ]
        if named:
            notes.append(Note(f"The neurons of {cluster} mix irreps: they also carry {listed(named)}."))
    return notes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OfClusters(ByCluster[Item]):
    """A result for each of a layer's clusters, which claims nothing of clusters that were forced.

    Attributes:
        structured: Whether the layer's neurons are above chance.
    """

    structured: bool

    def finding(self) -> str:
        """The headline of a structured layer that has clusters."""
        raise NotImplementedError

    def headline(self) -> str:
        """`finding`, unless there are no clusters, or only forced ones."""
        if not self:
            return ""
        if not self.structured:
            return Claim(
                f"The neurons' purity is at chance, so the {counted(len(self), 'forced cluster')} can show nothing."
            )
        return self.finding()
