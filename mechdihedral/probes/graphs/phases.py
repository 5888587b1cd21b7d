"""The half-phase relations of section 5, and the reflection that they name."""

from dataclasses import dataclass
from math import gcd
from typing import Any, Unpack

import numpy as np
from jaxtyping import Complex, Float, Int

from mechdihedral.groups import Dihedral
from mechdihedral.hooks import State
from mechdihedral.notes import Note
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.registry import Columns, Plot, register
from mechdihedral.probes.spectral.sinusoids import phasors
from mechdihedral.results import ByCluster

CONCENTRATED = 0.999  # section 5
TIE_FROM = 0.4  # distance of t from the nearest integer
RELATIONS = ("A_sum", "A_dif", "B_sum", "B_dif")


@dataclass(frozen=True, eq=False)
class Relation:
    """One angle a neuron, in [0, 2π)."""

    angles: Float[np.ndarray, " member"]

    @property
    def concentration(self) -> float:
        """The mean resultant length (A.5)."""
        return min(float(abs(np.exp(1j * self.angles).mean())), 1.0)

    @property
    def mean(self) -> float:
        return float(np.angle(np.exp(1j * self.angles).mean()) % (2 * np.pi))


@dataclass(frozen=True)
class Axis:
    """Where a cluster's mirror lies: t = (π - Δ)·g/2π mod g, for the circular mean Δ of A_sum or B_dif.

    At an integer t, s·r^k with k = d·t mod g negates the cluster's signal.
    """

    position: float
    modulus: int
    step: int

    @property
    def offset(self) -> float:
        """The distance of t from the nearest integer."""
        return abs(self.position - round(self.position))

    def candidates(self, tie_from: float = TIE_FROM) -> tuple[int, ...]:
        """The nearest reflection index k or, in a tie, both neighbours."""
        below = int(np.floor(self.position))
        nearest = (below, below + 1) if self.offset >= tie_from else (round(self.position),)
        return tuple(sorted(self.step * t % self.modulus for t in nearest))

    @property
    def sign_gap(self) -> float:
        """1 where reflections' vertices fall midway between rotations', and 0 where they fall on them."""
        opposite = self.position + self.modulus / 2
        return 2 * abs(opposite - round(opposite))


@dataclass(frozen=True, eq=False)
class ClusterPhases:
    irrep: str
    n: int
    frequency: int
    layer: int
    neurons: Int[np.ndarray, " member"]
    waves: Complex[np.ndarray, "member 2 2"]  # A·exp(iφ) for a and b, on rotations (φ+) and reflections (φ-)
    state: State
    title: str = ""
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        return f"{self.title}; concentration of " + ", ".join(f"{k} {v:.4f}" for k, v in self.concentrations.items())

    def _relation(self, factor: int, sign: int) -> Relation:
        phase = np.angle(self.waves[:, factor])
        return Relation((phase[:, 1] + sign * phase[:, 0]) % (2 * np.pi))

    A_sum = property(lambda self: self._relation(0, +1))
    A_dif = property(lambda self: self._relation(0, -1))
    B_sum = property(lambda self: self._relation(1, +1))
    B_dif = property(lambda self: self._relation(1, -1))

    @property
    def concentrations(self) -> dict[str, float]:
        return {name: getattr(self, name).concentration for name in RELATIONS}

    @property
    def concentration(self) -> float:
        """The lower of A_sum's and B_dif's."""
        return min(self.A_sum.concentration, self.B_dif.concentration)

    def axis(self, *relations: Relation) -> Axis:
        """From A_sum, from B_dif or, by default, from both together."""
        angles = np.concatenate([each.angles for each in relations or (self.A_sum, self.B_dif)])
        common = gcd(self.n, self.frequency)
        modulus = self.n // common
        position = (np.pi - Relation(angles).mean) * modulus / (2 * np.pi) % modulus
        return Axis(position, modulus, pow(self.frequency // common, -1, modulus))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Phases(ByCluster[ClusterPhases]):
    def records(self) -> list[dict[str, Any]]:
        return [
            {"irrep": name, "neurons": len(each.neurons)}
            | {relation: getattr(each, relation).mean for relation in RELATIONS}
            | {f"{relation}_concentration": value for relation, value in each.concentrations.items()}
            for name, each in self.items()
        ]

    def shown(self) -> list[dict[str, Any]]:
        return [{key.replace("_concentration", " R"): value for key, value in row.items()} for row in self.records()]


def _columns(analysis: Analysis, layer: int) -> Columns:
    return Columns(
        clusters={
            name: {f"{relation}_concentration": value for relation, value in cluster.concentrations.items()}
            for name, cluster in phases(analysis, layer=layer).items()
        }
    )


@register(
    needs=[needs.neurons, needs.dihedral], plots=[Plot(draw="mechdihedral.viz:phases", of="cluster")], columns=_columns
)
def phases(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Phases:
    """A_sum, A_dif, B_sum and B_dif of each two-dimensional cluster, from cosine phases.

    In a longer product, a is the first factor and b the last.
    """
    view = Analysis.of(source, **options).layer(layer)
    group = view.group
    assert isinstance(group, Dihedral)
    waves = phasors(view)[:, [0, -1]]
    return Phases(
        title=view.title("Phase relations"),
        notes=(Note("Angles are circular means in radians; R is the concentration."), *view.notes),
        by_name={
            name: ClusterPhases(
                name,
                group.n,
                frequency,
                view.index,
                neurons,
                waves[neurons],
                view.state,
                view.title(f"Phases of {name}"),
                view.notes,
            )
            for name, neurons in view.members.items()
            if (frequency := group.irreps[name].frequency)
        },
    )
