"""The half-phase relations of section 5, and the reflection that they name."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, floor, gcd
from typing import Literal, Unpack

import numpy as np
from jaxtyping import Complex, Float, Int

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.core.state import State
from mechdihedral.glossary import TERMS
from mechdihedral.groups import Dihedral
from mechdihedral.notes import Claim, Note, counted
from mechdihedral.probes import needs
from mechdihedral.probes.graphs.display import OfClusters
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.probes.spectral.sinusoids import phasors
from mechdihedral.results.result import Row

CONCENTRATED = 0.999  # section 5
TIE_FROM = 0.4  # the distance of t from the nearest integer at which neither neighbour is the reflection

RelationName = Literal["A_sum", "A_dif", "B_sum", "B_dif"]
RELATIONS: tuple[RelationName, ...] = ("A_sum", "A_dif", "B_sum", "B_dif")


@dataclass(frozen=True, eq=False)
class Relation:
    """The sum or difference of the phases on one factor's two halves.

    Attributes:
        angles: One for each neuron, in [0, 2π).
    """

    angles: Float[np.ndarray, " member"]

    @cached_property
    def _resultant(self) -> complex:
        return complex(np.exp(1j * self.angles).mean())

    @property
    def concentration(self) -> float:
        """The mean resultant length (A.5): 1 where the neurons share one angle, and near 0 where they scatter."""
        return min(abs(self._resultant), 1.0)

    @property
    def mean(self) -> float:
        """The circular mean, in [0, 2π)."""
        return float(np.angle(self._resultant) % (2 * np.pi))


@dataclass(frozen=True, kw_only=True)
class Axis:
    """Where a cluster's mirror lies. At an integer t, s·r^k with k = d·t mod g negates the cluster's signal.

    Attributes:
        position: t, modulo g.
        modulus: g, the number of rotations that the frequency tells apart.
        step: d of the rotation generator r^d.
    """

    position: float
    modulus: int
    step: int

    @classmethod
    def of_phase(cls, phase: float, n: int, frequency: int) -> "Axis":
        """The axis t = (π - Δ)·g/2π mod g, where `phase` is the Δ of a relation in the irrep 2D_frequency of D_n."""
        common = gcd(n, frequency)
        modulus = n // common
        position = (np.pi - phase) * modulus / (2 * np.pi) % modulus
        return cls(position=position, modulus=modulus, step=pow(frequency // common, -1, modulus))

    @property
    def offset(self) -> float:
        """The distance of t from the nearest integer."""
        return abs(self.position - round(self.position))

    def candidates(self, doubt: float = 0) -> tuple[int, ...]:
        """The nearest reflection's k or, from an offset of 0.4 on, both neighbours'. A `doubt` in t admits more."""
        reach = 1 - TIE_FROM + doubt
        near = range(ceil(self.position - reach), floor(self.position + reach) + 1)
        return tuple(sorted({self.step * position % self.modulus for position in near}))

    @property
    def sign_gap(self) -> float:
        """1 where reflections' vertices fall midway between rotations', and 0 where they fall on them."""
        opposite = self.position + self.modulus / 2
        return 2 * abs(opposite - round(opposite))


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusterPhases:
    """The cosine phases of a two-dimensional cluster of D_n.

    Attributes:
        irrep: The cluster's name.
        n: Of D_n.
        frequency: f of 2D_f.
        layer: The layer of the neurons.
        neurons: Their places in it.
        waves: A·exp(iφ) for a and for b, on the rotations (φ+) and on the reflections (φ-).
        state: The weights and hooks that were measured.
        title: For a figure.
        notes: Likewise.
    """

    irrep: str
    n: int
    frequency: int
    layer: int
    neurons: Int[np.ndarray, " member"]
    waves: Complex[np.ndarray, "member 2 2"]
    state: State
    title: str = ""
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        listed = ", ".join(f"{name} {value:.4f}" for name, value in self.concentrations.items())
        return f"{self.title}; concentration of {listed}"

    def _relation(self, factor: int, sign: int) -> Relation:
        on_rotations = np.angle(self.waves[:, factor, 0])
        on_reflections = np.angle(self.waves[:, factor, 1])
        return Relation((on_reflections + sign * on_rotations) % (2 * np.pi))

    @cached_property
    def A_sum(self) -> Relation:
        """φ- + φ+ of a. It is concentrated where one reflection, on a's right, negates every neuron."""
        return self._relation(factor=0, sign=+1)

    @cached_property
    def A_dif(self) -> Relation:
        """φ- - φ+ of a. It is concentrated where that reflection is on a's left."""
        return self._relation(factor=0, sign=-1)

    @cached_property
    def B_sum(self) -> Relation:
        """φ- + φ+ of b, for a reflection on b's right."""
        return self._relation(factor=1, sign=+1)

    @cached_property
    def B_dif(self) -> Relation:
        """φ- - φ+ of b, for a reflection on b's left."""
        return self._relation(factor=1, sign=-1)

    @property
    def relations(self) -> dict[RelationName, Relation]:
        """All four by name."""
        return {name: getattr(self, name) for name in RELATIONS}

    @property
    def concentrations(self) -> dict[str, float]:
        """Each relation's concentration."""
        return {name: relation.concentration for name, relation in self.relations.items()}

    @property
    def concentration(self) -> float:
        """The lower of A_sum's and B_dif's."""
        return min(self.A_sum.concentration, self.B_dif.concentration)

    def axis(self, *relations: Relation) -> Axis:
        """The axis from the circular mean of some relations; by default, of A_sum and B_dif together."""
        chosen = relations or (self.A_sum, self.B_dif)
        pooled = Relation(np.concatenate([relation.angles for relation in chosen]))
        return Axis.of_phase(pooled.mean, self.n, self.frequency)

    def of_neurons(self, neurons: Int[np.ndarray, " chosen"]) -> "ClusterPhases":
        """The phases of some of these neurons, given by their places in the layer."""
        chosen = np.isin(self.neurons, neurons)
        return replace(self, neurons=self.neurons[chosen], waves=self.waves[chosen])


def _concentration_columns(cluster: ClusterPhases) -> Row:
    return {f"{name}_concentration": value for name, value in cluster.concentrations.items()}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Phases(OfClusters[ClusterPhases]):
    """Each two-dimensional cluster's phases, by irrep name."""

    def records(self) -> list[Row]:
        """Each relation's circular mean and concentration."""
        rows = []
        for name, cluster in self.items():
            means = {str(label): relation.mean for label, relation in cluster.relations.items()}
            rows.append({"irrep": name, "neurons": len(cluster.neurons), **means, **_concentration_columns(cluster)})
        return rows

    def shown(self) -> list[Row]:
        """`records` under shorter headings."""
        return [{key.replace("_concentration", " R"): value for key, value in row.items()} for row in self.records()]

    def finding(self) -> str:
        """How many clusters pass the paper's test. It holds if any does."""
        passing = sum(cluster.concentration >= CONCENTRATED for cluster in self.values())
        rule = f"the paper's test, which asks for a concentration of {CONCENTRATED}"
        if not passing:
            return Claim(f"In no cluster do all the neurons share one mirror, by {rule}.")
        where = f"{passing} of {counted(len(self), 'cluster')}"
        return Claim(f"All the neurons share one mirror in {where}, by {rule}.", holds=True)

    def meanings(self) -> dict[str, str]:
        """The angles, and their concentrations."""
        angle = "the sum or difference of a's (A) or b's (B) phases on the two halves, as a circular mean in radians"
        concentration = f"concentration; {TERMS['concentration']}"
        return {str(name): angle for name in RELATIONS} | {f"{name} R": concentration for name in RELATIONS}


def cluster_phases(layer: Layer) -> dict[str, ClusterPhases]:
    """The phases of a layer's two-dimensional clusters. There are none unless the group is dihedral."""
    group = layer.group
    return dict(layer.shared("phases", lambda: _measure(layer, group))) if isinstance(group, Dihedral) else {}


def _measure(layer: Layer, group: Dihedral) -> dict[str, ClusterPhases]:
    waves = phasors(layer)[:, [0, -1]]
    by_name = {}
    for name, neurons in layer.members.items():
        frequency = group.irreps[name].frequency
        if frequency is None:
            continue
        by_name[name] = ClusterPhases(
            irrep=name,
            n=group.n,
            frequency=frequency,
            layer=layer.index,
            neurons=neurons,
            waves=waves[neurons],
            state=layer.state,
            title=layer.title(f"Phases of {name}"),
            notes=layer.notes,
        )
    return by_name


def _columns(analysis: Analysis, layer: int) -> Columns:
    found = phases(analysis, layer=layer)
    return Columns(clusters={name: _concentration_columns(cluster) for name, cluster in found.items()})


@register(
    needs=[needs.neurons, needs.dihedral],
    plots=[Plot(draw="mechdihedral.viz:phases", of="cluster")],
    columns=_columns,
    section=Section(
        heading="Phases",
        method="On the rotations and on the reflections a neuron is two waves. A graph fixes the sum of their phases "
        "for a, and the difference for b.",
    ),
)
def phases(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Phases:
    """A_sum, A_dif, B_sum and B_dif of each two-dimensional cluster.

    Each half of a neuron's a-part or b-part is A·cos(ωx + φ). The relations are the sum and the difference of the
    two halves' φ. In a longer product, a is the first factor and b the last.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer of neurons.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `ClusterPhases`.

    Raises:
        InputError: If the group is not dihedral.
    """
    measured = Analysis.of(source, **options).layer(layer)
    title = measured.title("Phase relations")
    return Phases(title=title, notes=measured.notes, by_name=cluster_phases(measured), structured=measured.structured)
