"""The test that a cluster's neurons have hinges, and the parts that share one."""

from dataclasses import dataclass, field
from typing import Literal, Unpack

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.analysis.moments import fraction
from mechdihedral.core.state import State
from mechdihedral.glossary import TERMS
from mechdihedral.groups import Group
from mechdihedral.notes import Claim, Note, counted, spread
from mechdihedral.probes import needs
from mechdihedral.probes.graphs import hinge_elements
from mechdihedral.probes.graphs.display import BY_CHANCE, OfClusters, beside_null
from mechdihedral.probes.graphs.neuron_hinges import PART_NEURONS, NeuronHinges, neuron_hinges, top_vector, transform
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.result import Row

ABOVE_NULL = 0.8  # of the way from the null to 1, for the agreement to count; trained clusters pass 0.9
FIRST_ORDER = 1 / 3  # of the neurons' variance: below it the a- and b-parts say too little about them
MOSTLY = 0.8  # of that variance: below it a headline says "only", and claims no support

Arrangement = Literal["one", "several", "continuum", "none", "not_applicable"]


@dataclass(frozen=True, kw_only=True, eq=False)
class HingePart:
    """Neurons that share one hinge q. With F(g) = qᵀρ(g)q, they form a graph on the vertices ρ(x)q.

    Attributes:
        neurons: Their places in the layer.
        layer: That layer.
        state: The weights and hooks that were measured.
        weight: Their share of the cluster's effect.
        agreement: As for the cluster.
        null: Likewise.
        vector: q, a unit vector in the space of the irrep's matrices. Its sign is arbitrary.
        matrix: The mean of their hinge matrices, which is q·qᵀ in a real irrep.
        fixing: The names of the elements with F = 1. They are a subgroup, whose cosets are the vertices.
        negating: Those with F = -1. In D_n they hold the paper's reflection, and no reflection in a tie.
        generators: The elements by falling F, less any that the earlier ones generate. A plane of D_n has the
            paper's r^d and s·r^k in their place, or r^d and both reflections of a tie.
    """

    neurons: Int[np.ndarray, " member"]
    layer: int = field(repr=False)
    state: State = field(repr=False)
    weight: float
    agreement: float
    null: float
    vector: Float[np.ndarray, " d"]
    matrix: Float[np.ndarray, "d d"] = field(repr=False)
    fixing: tuple[str, ...]
    negating: tuple[str, ...]
    generators: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusterHinges:
    """One cluster's hinges. Each score is a mean over its neurons, weighted by their effect.

    Attributes:
        irrep: The cluster's name.
        neurons: Their places in the layer.
        layer: That layer.
        state: The weights and hooks that were measured.
        arrangement: "one" hinge, "several", or a "continuum" of them; "none" where the agreement is not well above
            its null; "not_applicable" where the null is 1, as in every irrep of an abelian group.
        agreement: The cosine between M_a = UᵀU and M_b = WWᵀ. None where it is not applicable.
        null: That cosine with M_b conjugated by an element, averaged over the whole group.
        rank_one: The top eigenvalue of M_a and M_b at trace 1. At best it is 1 in a real irrep, 1/2 in a complex one
            and 1/4 in a quaternionic one.
        output_alignment: The cosine between U·W and the transform of the outgoing weights, which is 0 by chance.
            None where the neurons do not write to the logits.
        first_order: The share of the variance in the a- and b-parts of this irrep, which is all that hinges describe.
        matrix: The mean hinge matrix.
        parts: One for each hinge, largest first. They can leave out stray neurons, and a continuum has none.
        each: Every neuron's own hinge and effect.
        group: Whose irrep it is.
        title: For a figure.
        notes: Likewise.
    """

    irrep: str
    neurons: Int[np.ndarray, " member"] = field(repr=False)
    layer: int = field(repr=False)
    state: State = field(repr=False)
    arrangement: Arrangement
    agreement: float | None
    null: float
    rank_one: float
    output_alignment: float | None
    first_order: float
    matrix: Float[np.ndarray, "d d"] = field(repr=False)
    parts: tuple[HingePart, ...]
    each: NeuronHinges = field(repr=False)
    group: Group = field(repr=False)
    title: str = field(repr=False)
    notes: tuple[Note, ...] = field(repr=False)

    @property
    def too_few(self) -> bool:
        """Whether the arrangement is "none" because so few neurons could agree by chance."""
        return self.arrangement == "none" and len(self.neurons) < PART_NEURONS

    @property
    def remark(self) -> Note | None:
        """Why it has no parts, where its agreement does not show that."""
        if self.arrangement == "continuum":
            return Note(f"{self.irrep}: its neurons have hinges, spread too widely to form a few graphs.")
        if self.too_few:
            return Note(f"{self.irrep}: it takes {PART_NEURONS} neurons to tell a shared hinge from chance.")
        if self.arrangement == "none" and self.first_order < FIRST_ORDER:
            return Note(
                f"{self.irrep}: its a- and b-parts hold {self.first_order:.0%} of its variance, too little for a hinge."
            )
        return None

    def scores(self) -> Row:
        """The columns that it adds to a table of clusters."""
        return {
            "hinges": self.arrangement,
            "agreement": self.agreement,
            "agreement_null": self.null,
            "rank_one": self.rank_one,
            "output_alignment": self.output_alignment,
            "first_order": self.first_order,
        }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Hinges(OfClusters[ClusterHinges]):
    """Each cluster's hinges, by irrep name."""

    def records(self) -> list[Row]:
        """Each cluster's scores, and the number of neurons in each of its parts."""
        rows = []
        for name, cluster in self.items():
            sizes = [len(part.neurons) for part in cluster.parts]
            rows.append({"irrep": name, "neurons": len(cluster.neurons), **cluster.scores(), "part_sizes": sizes})
        return rows

    def shown(self) -> list[Row]:
        """The scores, with the null in brackets."""
        return [
            {
                "irrep": name,
                "neurons": len(cluster.neurons),
                "agreement": beside_null(cluster.agreement, cluster.null),
                "rank one": cluster.rank_one,
                "output": cluster.output_alignment,
                "hinges": _in_words(cluster),
            }
            for name, cluster in self.items()
        ]

    def finding(self) -> str:
        """How many clusters have hinges, of those that can be tested. It holds if they describe one well."""
        tested = [each for each in self.values() if each.arrangement != "not_applicable" and not each.too_few]
        if not tested:
            return Claim("No cluster can be tested for hinges: that takes three neurons and a non-abelian irrep.")
        hinged = [cluster for cluster in tested if cluster.arrangement != "none"]
        if not hinged:
            return Claim("No cluster's neurons have hinges.")
        described = [cluster.first_order for cluster in hinged]
        only = "only " if max(described) < MOSTLY else ""
        where = f"{len(hinged)} of the {counted(len(tested), 'cluster')} that can be tested"
        extent = f"They describe {only}{spread(described, '.0%')} of those neurons' variance."
        return Claim(f"The neurons have hinges in {where}. {extent}", holds=not only)

    def meanings(self) -> dict[str, str]:
        """The scores, and the arrangements."""
        return {
            "agreement": f"{TERMS['agreement']} {BY_CHANCE}",
            "rank one": "1 if each side of a neuron has a single direction",
            "output": "1 if the outgoing weights match the inputs' product; 0 by chance",
            "hinges": "how many the neurons share and, for several, the neurons of each",
            "continuum": TERMS["continuum"],
        }

    def details(self) -> Row:
        """Each cluster's parts."""
        return {"parts": {name: cluster.parts for name, cluster in self.items()}}


def _in_words(cluster: ClusterHinges) -> str:
    if cluster.arrangement == "several":
        sizes = " + ".join(str(len(part.neurons)) for part in cluster.parts)
        return f"{len(cluster.parts)}: {sizes}"
    if cluster.too_few:
        return "few neurons"
    return "not found" if cluster.arrangement == "none" else cluster.arrangement.replace("_", " ")


def _part(layer: Layer, cluster: NeuronHinges, part: NeuronHinges) -> HingePart:
    group = layer.group
    hinge = top_vector(part.mean_matrix)
    fixing = hinge_elements.fixing(group, part.irrep, hinge)
    negating = hinge_elements.negating(part.irrep, hinge)
    generators = hinge_elements.generators_of(group, part.irrep, hinge)
    return HingePart(
        neurons=part.neurons,
        layer=layer.index,
        state=layer.state,
        weight=float(part.effect.sum() / cluster.effect.sum()),
        agreement=part.agreement,
        null=part.null,
        vector=hinge,
        matrix=part.mean_matrix,
        fixing=tuple(group.names[element] for element in fixing),
        negating=tuple(group.names[element] for element in negating),
        generators=tuple(group.names[element] for element in generators),
    )


def _arrange(found: NeuronHinges, first_order: float) -> tuple[Arrangement, list[NeuronHinges]]:
    if found.irrep.weight == 1:
        return "not_applicable", []
    agrees = found.agreement > found.null + ABOVE_NULL * (1 - found.null)
    if not agrees or first_order < FIRST_ORDER or len(found.neurons) < PART_NEURONS:
        return "none", []
    parts = found.split()
    if not parts:
        return "continuum", []
    return ("one" if len(parts) == 1 else "several"), parts


def _measure(layer: Layer, name: str) -> ClusterHinges:
    found = neuron_hinges(layer, name)
    energy = np.sum(found.U**2 + found.W**2, axis=(1, 2)) / found.irrep.weight
    first_order = found.average(fraction(energy, layer.pre.variance[found.neurons]))
    top_eigenvalues = np.linalg.eigvalsh([found.M_a, found.M_b])[..., -1]
    outgoing = transform(found.irrep, layer.outgoing[found.neurons].T) if layer.writes_logits else None
    arrangement, parts = _arrange(found, first_order)
    return ClusterHinges(
        irrep=name,
        neurons=found.neurons,
        layer=layer.index,
        state=layer.state,
        arrangement=arrangement,
        agreement=None if arrangement == "not_applicable" else found.agreement,
        null=found.null,
        rank_one=found.average(top_eigenvalues.mean(axis=0)),
        output_alignment=None if outgoing is None else found.cosine(found.U @ found.W, outgoing),
        first_order=first_order,
        matrix=found.mean_matrix,
        parts=tuple(_part(layer, found, part) for part in parts),
        each=found,
        group=layer.group,
        title=layer.title(f"Hinges of {name}"),
        notes=layer.notes,
    )


def cluster_hinges(layer: Layer) -> dict[str, ClusterHinges]:
    """The hinges of a layer's clusters. There are none in a product of more than two elements."""
    if layer.task.length != 2:
        return {}
    return dict(layer.shared("hinges", lambda: {name: _measure(layer, name) for name in layer.members}))


def _columns(analysis: Analysis, layer: int) -> Columns:
    found = hinges(analysis, layer=layer)
    return Columns(
        clusters={name: cluster.scores() | {"hinge_count": len(cluster.parts)} for name, cluster in found.items()}
    )


@register(
    needs=[needs.neurons, needs.pairs],
    plots=[Plot(draw="mechdihedral.viz:hinges"), Plot(draw="mechdihedral.viz:hinges", name="dial", of="cluster")],
    columns=_columns,
    section=Section(
        heading="Hinges",
        method="Whether each neuron's side for a and its side for b meet in one direction.",
        figures=False,
    ),
)
def hinges(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Hinges:
    """Each cluster's hinges, in any group and architecture.

    A neuron of irrep ρ has a hinge q if its a-part is pᵀρ(a)q and its b-part ±qᵀρ(b)s. This is the form of the
    ρ-sets of Wu, Jaburi, Drori and Gross. In D_n the hinge is the mirror axis. Neurons that share one form a graph.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer of neurons.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `ClusterHinges`. It is empty for a layer without structure.

    Raises:
        InputError: If the task is a product of more than two elements.

    Example:
        >>> import mechdihedral as md
        >>> standard = hinges(md.train("S4", progress=False))["standard"]
        >>> round(standard.agreement, 1), round(standard.null, 1)
        (1.0, 0.3)
    """
    measured = Analysis.of(source, **options).layer(layer)
    by_name = cluster_hinges(measured)
    remarks = [cluster.remark for cluster in by_name.values() if cluster.remark is not None]
    return Hinges(
        title=measured.title("Hinges"),
        notes=(*remarks, *measured.notes),
        by_name=by_name,
        structured=measured.structured,
    )
