"""Which irrep each neuron carries, and the clusters that result (section 4)."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.hooks import State
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.core.moments import fraction
from mechdihedral.probes.registry import Columns, register
from mechdihedral.results import ByCluster, Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Spectra(Result):
    """Energies are variances, so a neuron's `energy` and `other` add up to its `variance` (equation 8)."""

    irreps: tuple[str, ...]
    first: Float[np.ndarray, "neuron irrep factor"]  # the blocks (ρ, triv) and (triv, ρ)
    energy: Float[np.ndarray, "neuron irrep"]  # with the block (ρ, ρ)
    variance: Float[np.ndarray, " neuron"]
    live: Bool[np.ndarray, " neuron"]

    @property
    def other(self) -> Float[np.ndarray, " neuron"]:
        """The blocks that mix two irreps."""
        return np.maximum(self.variance - self.energy.sum(1), 0)

    def records(self) -> list[dict[str, Any]]:
        shares = fraction(np.column_stack([self.energy, self.other]), self.variance[:, None])
        return [
            {"neuron": neuron, "live": bool(self.live[neuron]), "irrep": self.irreps[self.energy[neuron].argmax()]}
            | dict(zip((*self.irreps, "other"), row.tolist(), strict=True))
            for neuron, row in enumerate(shares)
        ]

    def shown(self) -> list[dict[str, Any]]:
        energy, total = self.energy[self.live], self.variance[self.live].sum() or 1.0
        counts = np.bincount(energy.argmax(1), minlength=len(self.irreps))
        shares, first = energy.sum(0) / total, self.first[self.live].sum(axis=(0, 2)) / total
        return [
            {"irrep": self.irreps[i], "dominant in": counts[i], "energy": round(shares[i], 4)}
            | {"first order": round(first[i], 4)}
            for i in np.argsort(-shares)
        ]


@register(surveyed=False)
def gft(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Spectra:
    """Each neuron's preactivation energy by irrep. It prints the totals over the live neurons."""
    view = Analysis.of(source, **options).layer(layer)
    return Spectra(
        title=view.title("Fourier energy"),
        notes=view.notes,
        irreps=tuple(view.irrep_names.tolist()),
        first=view.signal.first.T,
        energy=view.signal.energy(view.task.length).T,
        variance=view.pre.variance,
        live=view.live,
    )


@dataclass(frozen=True, eq=False)
class Cluster:
    irrep: str
    layer: int
    neurons: Int[np.ndarray, " member"]
    purity: float  # the mean share of a neuron's variance that lies in this irrep
    null: float  # the same with shuffled elements
    share: float  # of the variance of the clusters' outputs
    state: State = field(repr=False)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Clusters(ByCluster[Cluster]):
    structured: bool
    dead: Int[np.ndarray, " _"]
    unassigned: Int[np.ndarray, " _"]  # live, but near chance or in an irrep with less than `min_share`
    shares: dict[str, float]  # of every irrep that has a neuron, however small

    def records(self) -> list[dict[str, Any]]:
        return [
            {"irrep": name, "neurons": len(each.neurons), "purity": each.purity, "null": each.null, "share": each.share}
            for name, each in self.items()
        ]

    def details(self) -> dict[str, Any]:
        members = {name: each.neurons for name, each in self.items()}
        return {"structured": self.structured, "members": members, "dead": self.dead, "unassigned": self.unassigned}


def _columns(analysis: Analysis, layer: int) -> Columns:
    view = analysis.layer(layer)
    return Columns(
        run={
            "structured": view.structured,
            "clusters": len(view.members),
            "live_neurons": view.live.sum(),
            "r2": view.r2[view.live].mean() if view.live.any() else None,
            "shares": sorted(view.shares.values(), reverse=True),
        }
    )


@register(surveyed=False, columns=_columns)
def clusters(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Clusters:
    """The live neurons, grouped by the irrep that holds most of their energy. Empty for a layer at chance."""
    view = Analysis.of(source, **options).layer(layer)
    null = view.shuffled_purity.mean(0)
    return Clusters(
        title=view.title("Clusters"),
        notes=(view.census, *view.notes),
        by_name={
            name: Cluster(
                name, view.index, ids, view.purity[ids].mean(), null[ids].mean(), view.shares[name], view.state
            )
            for name, ids in view.members.items()
        },
        structured=view.structured,
        dead=np.flatnonzero(~view.live),
        unassigned=view.unassigned,
        shares=view.shares,
    )
