"""One Cayley graph: that of a cluster, or of a part of a cluster that shares one hinge."""

from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.core.state import State
from mechdihedral.errors import InputError, require_choice
from mechdihedral.glossary import TERMS
from mechdihedral.groups import Group
from mechdihedral.probes.graphs.diagnosis import Diagnosis, Status
from mechdihedral.probes.graphs.display import reflection_names
from mechdihedral.probes.graphs.geometry import MOSTLY_CLOSED, Geometry, geometry_of
from mechdihedral.probes.graphs.hinges import FIRST_ORDER, ClusterHinges, HingePart
from mechdihedral.probes.graphs.layout import FACTORS, FAINT, Factor, Layout
from mechdihedral.probes.graphs.pca import Embedding
from mechdihedral.probes.graphs.shapes import UNBENT, Shape, Verdict, confirmed
from mechdihedral.results.result import Result, Row

# What each row of a graph's table means. A name that ends in "_null" is that score by chance.
SCORES = {
    "irrep": TERMS["irrep"],
    "layer": TERMS["layer"],
    "neurons": TERMS["neurons"],
    "share": TERMS["share"],
    "r2": TERMS["R²"],
    "shape": "what it makes of the group",
    "kind": "whether a vertex stands for a coset, or for one element",
    "cosets": "the vertices along one factor",
    "step": TERMS["step"],
    "status": "what the phases say of it",
    "reflection": "the reflection that negates its signal",
    "reflection_a": "the same from a's phases alone",
    "reflection_b": "the same from b's",
    "candidates": "the reflections nearest to its mirror axis",
    "axis": TERMS["t"],
    "offset": "the axis's distance from the nearest reflection, in steps",
    "sign_gap": "0 if reflections fall on the rotations' vertices, 1 if midway",
    "concentration": TERMS["concentration"],
    "rank": "the dimensions that its fits span",
    "generators": TERMS["generators"],
    "disputed": "whether the methods of the generators probe disagree",
    "hinges": "how many hinges its neurons share",
    "agreement": TERMS["agreement"],
    "rank_one": "1 if each side of a neuron has a single direction",
    "output_alignment": "1 if the outgoing weights match the inputs' product",
    "first_order": "the part of its variance that is a's side plus b's",
    "coset_score": TERMS["s_cluster"],
    "disjointness": "the fraction of pairs of cosets that do not overlap; 1 at best",
    "radius": "the mean radius of a coset's points",
    "relative_radius": "a coset's size beside the whole graph's; 0 at best",
    "trace_rho": "how steadily repeated steps go round the centre; 1 at best",
    "crossings": "how often that path crosses itself; 0 at best",
    "closure": TERMS["closure"],
    "parts": "the neurons of each hinge",
}
SETTLED_BY_PHASES: dict[Status, Shape] = {
    "full": Shape.FULL,
    "tie": Shape.TIE,
    "right_quotient": Shape.RIGHT_QUOTIENT,
    "left_quotient": Shape.LEFT_QUOTIENT,
    "variant": Shape.VARIANT,
    "rotation_only": Shape.ROTATION_ONLY,
    "low_rank": Shape.LOW_RANK,
    "disagree": Shape.DISAGREE,
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CayleyGraph(Result):
    """Some neurons of one irrep as a graph. Its rows are its vertices, and it prints its scores.

    Attributes:
        irrep: The cluster's name.
        neurons: Their places in the layer.
        share: Of the layer's output variance. A part has its cluster's, times its share of the cluster's effect.
        r2: The neurons' mean R² by their own irrep.
        r2_null: The same with shuffled elements.
        step: d of the rotation generator r^d, in a plane of D_n or C_n.
        generators: The names of the elements that generate the graph. A tie names both reflections.
        hinges: The cluster's hinge test. None in a product of more than two.
        hinge: The hinge that these neurons share, if they do.
        parts: Where the cluster has several hinges, a graph for each.
        disputed: Whether the three methods of `probes.generators` disagree on the reflection.
        embedding: The PCA of the preactivations, on every input.
    """

    irrep: str
    neurons: Int[np.ndarray, " member"]
    share: float
    r2: float
    r2_null: float
    step: int | None
    generators: tuple[str, ...]
    hinges: ClusterHinges | None
    hinge: HingePart | None
    parts: tuple["CayleyGraph", ...]
    disputed: bool
    embedding: Embedding
    _diagnosis: Diagnosis = field(repr=False)
    _layouts: tuple[Layout, ...] = field(repr=False)  # along a and along b; a longer product has none
    _orbit_of: Float[np.ndarray, " d"] | None = field(repr=False)  # the hinge against which closure is tested
    _structured: bool = field(repr=False)  # whether its layer is above chance

    @cached_property
    def _verdict(self) -> Verdict:
        return _judge(self)

    @property
    def shape(self) -> Shape:
        """What it is, from all the evidence: "full graph", "continuum", "low_rank" and so on."""
        return self._verdict.shape

    @property
    def status(self) -> Status:
        """What the phases alone say of it, as the paper reads them."""
        return self._diagnosis.status

    @property
    def axis(self) -> float | None:
        """In a plane of D_n, the place t of the mirror axis, in steps."""
        return self._diagnosis.axis

    @property
    def reflection(self) -> int | None:
        """k of the s·r^k that negates the signal, where the phases name one."""
        return self._diagnosis.reflection

    @property
    def candidates(self) -> tuple[int, ...]:
        """`reflection`, or both neighbours in a tie."""
        return self._diagnosis.candidates

    @property
    def sign_gap(self) -> float | None:
        """0 where the reflections' vertices fall on the rotations', and 1 where they fall midway."""
        return self._diagnosis.sign_gap

    @cached_property
    def geometry(self) -> Geometry:
        """The geometric tests. They are computed from `embedding` on first use."""
        return geometry_of(self.embedding, self._layouts, self._orbit_of)

    @cached_property
    def control(self) -> Geometry:
        """The same tests with shuffled labels."""
        return geometry_of(self.embedding, self._layouts, self._orbit_of, shuffled=True)

    @property
    def group(self) -> Group:
        """The task's group."""
        return self.embedding.task.group

    @property
    def layer(self) -> int:
        """The layer of the neurons."""
        return self.embedding.layer

    @property
    def state(self) -> State:
        """The weights and hooks that were measured."""
        return self.embedding.state

    @property
    def cosets(self) -> int:
        """The vertices along one factor: the cosets of the hinge's fixing subgroup, but always 2g for 2D_f of D_n."""
        return self.embedding.cosets

    @property
    def vertices(self) -> Float[np.ndarray, "vertex component"]:
        """The mean point of each joint class; vertex i·cosets + j has a in coset i and b in coset j."""
        if self.embedding.task.length > 2:
            return self.embedding.coordinates[:0]
        return self.embedding.vertices().reshape(self.cosets**2, -1)

    @cached_property
    def edges(self) -> dict[str, Int[np.ndarray, "_ 2"]]:
        """For "a rotation", "b (1 2)" and so on, pairs of rows of `vertices`. A tie uses its first candidate."""
        return {
            f"{factor} {wire.label}": wire.joint_edges(factor, self.cosets)
            for factor, layout in zip(FACTORS, self._layouts, strict=False)
            for wire in layout.wires
        }

    def along(self, factor: Factor = "a") -> Layout:
        """The graph of one factor in its own components, which is the clearest to draw.

        The joint PCA has two equal variances for each of these, so its axes are an arbitrary rotation.

        Args:
            factor: "a" or "b".

        Returns:
            Its `vertices`, with their `labels` and `edges`.

        Raises:
            InputError: If the task is a product of more than two.
        """
        require_choice("factor", factor, FACTORS)
        if self.embedding.task.length > 2:
            raise InputError(f"A graph needs products of two, not {self.embedding.task}.")
        return self._layouts[FACTORS.index(factor)]

    def records(self) -> list[Row]:
        """Each vertex's cosets and coordinates."""
        rows = []
        for vertex, point in enumerate(self.vertices.tolist()):
            a_coset, b_coset = divmod(vertex, self.cosets)
            coordinates = {f"pc{number}": value for number, value in enumerate(point, start=1)}
            rows.append({"a_coset": a_coset, "b_coset": b_coset, **coordinates})
        return rows

    def shown(self) -> list[Row]:
        """The scores that it has, one a line, with elements by name and each score beside its null."""
        row = scores(self) | {"parts": [len(part.neurons) for part in self.parts] or None}
        row["step"] = None if self.step is None else self.group.names[self.step]
        row["candidates"] = reflection_names(self.candidates)
        for name in ("reflection", "reflection_a", "reflection_b"):
            power = getattr(self._diagnosis, name)
            row[name] = None if power is None else reflection_names([power])
        return [
            {"property": name, "value": value, "null": row.get(f"{name}_null")}
            for name, value in row.items()
            if value is not None and not name.endswith("_null")
        ]

    def headline(self) -> str:
        """Its shape in a sentence, with its generators or the reason why it is no graph."""
        sentence = self._verdict.sentence()
        return f"{sentence} The methods disagree on the reflection." if self.disputed else sentence

    def meanings(self) -> dict[str, str]:
        """Each row, and its shape."""
        columns = {"property": "its name in to_dict(), and in a sweep's clusters.csv", "value": "what was measured"}
        return columns | SCORES | {self.shape: self.shape.meaning}

    def details(self) -> Row:
        """Its scores, its neurons and its edges."""
        return with_parts(self) | {"members": self.neurons, "edges": self.edges}


def _judge(graph: CayleyGraph) -> Verdict:
    """What a cluster or a part is, from its phases, its hinges and, only where those cannot tell, its geometry."""
    has_test = graph.hinges is not None and graph.hinges.arrangement != "not_applicable"
    if not (graph._structured or has_test):  # only the hinge test has a null of its own
        return Verdict(Shape.AT_CHANCE)
    if graph.status == "one_dimensional":
        return Verdict(Shape.TWO_COSETS)
    if graph.hinges is None:
        return Verdict(Shape.UNTESTED)
    verdict = confirmed(_proposal(graph, graph.hinges), graph._layouts)
    is_bent = min(layout.purity for layout in graph._layouts) < UNBENT
    if verdict.shape.is_graph and is_bent and not has_test and (graph.geometry.closure or 0) <= MOSTLY_CLOSED:
        return Verdict(Shape.NO_GRAPH, verdict.reason)
    return verdict


def _proposal(graph: CayleyGraph, hinges: ClusterHinges) -> Verdict:
    has_test = hinges.arrangement != "not_applicable"
    if hinges.first_order < FIRST_ORDER:
        reason = f"only {hinges.first_order:.0%} of its variance follows a or b alone"
        return Verdict(Shape.NO_HINGE if has_test else Shape.NO_GRAPH, reason)
    if graph.hinge is None and hinges.arrangement == "several":
        shared = sum(len(part.neurons) for part in hinges.parts)
        reason = f"{len(hinges.parts)} of them hold {shared} of its {len(hinges.neurons)} neurons"
        return Verdict(Shape.SEVERAL_HINGES, reason)
    if graph.status in SETTLED_BY_PHASES:
        return Verdict(SETTLED_BY_PHASES[graph.status])
    if graph.hinge is not None:
        shares = graph.embedding.explained
        rank = np.sum(shares > FAINT * shares[0])
        if rank <= 2 * len(graph.hinge.vector) - 2:  # a's graph and b's coincide: the paper's rule, in any irrep
            return Verdict(Shape.LOW_RANK)
        return Verdict(Shape.TIE if len(graph.candidates) > 1 else Shape.GRAPH)
    if not has_test:
        return Verdict(Shape.GRAPH)
    if hinges.too_few:
        return Verdict(Shape.FEW_NEURONS)
    return Verdict(Shape.CONTINUUM if hinges.arrangement == "continuum" else Shape.NO_HINGE)


def scores(graph: CayleyGraph) -> Row:
    """A graph's columns in a table of clusters, each score beside its null."""
    kind = "coset" if graph.cosets < graph.group.order else "approximate coset"
    row: Row = {"irrep": graph.irrep, "layer": graph.layer, "neurons": len(graph.neurons)}
    row |= {"share": graph.share, "r2": graph.r2, "r2_null": graph.r2_null}
    row |= {"shape": str(graph.shape), "kind": kind, "cosets": graph.cosets, "step": graph.step}
    row |= asdict(graph._diagnosis)
    row |= {"generators": graph.generators, "disputed": graph.disputed}
    if graph.hinge is not None and graph.hinges is not None and graph.hinges.arrangement == "several":
        row |= {"agreement": graph.hinge.agreement, "agreement_null": graph.hinge.null}
    elif graph.hinges is not None:
        row |= graph.hinges.scores()
    controls = asdict(graph.control)
    for name, value in asdict(graph.geometry).items():
        row |= {name: value, f"{name}_null": controls[name]}
    return row


def with_parts(graph: CayleyGraph) -> Row:
    """`scores`, and under "parts" each part's, with its neurons."""
    parts = [scores(part) | {"neurons": part.neurons.tolist(), "size": len(part.neurons)} for part in graph.parts]
    return scores(graph) | {"parts": parts}
