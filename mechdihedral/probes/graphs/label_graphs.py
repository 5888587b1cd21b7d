"""The graphs of class means: of any labelled activations, and of a layer over the answer (Algorithm 1, step 3)."""

from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis import orbits
from mechdihedral.analysis.analysis import Analysis, Layer
from mechdihedral.analysis.class_means import ClassMeans
from mechdihedral.analysis.labelled import Labelled
from mechdihedral.analysis.options import MIN_SHARE
from mechdihedral.analysis.orbits import FORMS, Form, Orbit
from mechdihedral.core.names import pre
from mechdihedral.groups import Dihedral, Group, Irrep
from mechdihedral.notes import Claim, Note
from mechdihedral.probes.graphs.display import irrep_meanings, mixing_notes
from mechdihedral.probes.graphs.hinge_elements import fixing, generators_of
from mechdihedral.probes.graphs.layout import Layout, Side, lay_out
from mechdihedral.probes.graphs.shapes import Shape, Verdict, confirmed, in_a_sentence
from mechdihedral.results.result import ByCluster, Result, Row

ORBITS = ("row", "column", "orbit")
LITTLE = 0.05  # of the variance: where less follows the label, a headline says "only"

MEANINGS = {
    "share": "its part of the variance between the class means",
    "p": "how often chance makes any irrep stand out as far",
    "spans": "how many directions of the activations it takes up",
    "vertices": "the sets of elements that it tells apart",
    "stabiliser": "the elements that it cannot tell from the identity",
    "found": "what shape the class means give to the group",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LabelGraph(Result):
    """One irrep's part of some class means, as a graph. Its rows are its vertices.

    Attributes:
        irrep: Its name.
        share: Its part of the variance between the class means.
        p: Its p-value, corrected for the number of irreps.
        form: "row" for an orbit vᵀρ(g), "column" for ρ(g)v, and "orbit" for both, as in an abelian group. Otherwise
            "full" if it fills all of the irrep's dimensions, and "partial" if not.
        dimensions: How many directions of the activations it spans. An orbit of a d-dimensional irrep spans d.
        layout: Its `vertices`, `labels` and `edges`, which are also attributes of the graph itself.
        layer: For a model's neurons over the answer, their layer.
        neurons: The irrep's cluster in that layer. It is empty where other clusters' neurons carry the irrep.
    """

    irrep: str
    share: float
    p: float
    form: Form
    dimensions: int
    layout: Layout
    layer: int | None = None
    neurons: Int[np.ndarray, " member"] = field(default_factory=lambda: np.empty(0, dtype=int))
    _verdict: Verdict = field(repr=False)

    @property
    def shape(self) -> Shape:
        """What it is: "graph", "several orbits", "line" and so on."""
        return self._verdict.shape

    @property
    def group(self) -> Group:
        """Whose elements the labels are."""
        return self.layout.group

    @property
    def generators(self) -> tuple[str, ...]:
        """The names of the elements that generate the graph. A tie names both reflections."""
        return tuple(self.group.names[generator] for generator in self.layout.generators)

    @property
    def stabiliser(self) -> tuple[str, ...]:
        """The names of the elements that share the identity's vertex. They are a subgroup."""
        classes = self.layout.classes
        return tuple(self.group.names[element] for element in np.flatnonzero(classes == classes[self.group.identity]))

    @property
    def cosets(self) -> int:
        """The number of vertices, which are the cosets of the stabiliser."""
        return self.layout.cosets

    @property
    def vertices(self) -> Float[np.ndarray, "coset component"]:
        """Each coset's mean activation, projected on the irrep's own directions."""
        return self.layout.vertices

    @property
    def purity(self) -> float:
        """The irrep's part of the variance of `vertices`, in their least pure component. The rest is other irreps."""
        return self.layout.purity

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each vertex's first element."""
        return self.layout.labels

    @property
    def edges(self) -> dict[str, Int[np.ndarray, "_ 2"]]:
        """For each generator's name, pairs of rows of `vertices`."""
        return self.layout.edges

    def records(self) -> list[Row]:
        """Each vertex's first element and coordinates."""
        return [
            {"vertex": label, **{f"x{number}": value for number, value in enumerate(point, start=1)}}
            for label, point in zip(self.labels, self.vertices.tolist(), strict=True)
        ]

    def headline(self) -> str:
        """Its shape in a sentence, with its generators or the reason why it is no graph."""
        return self._verdict.sentence()

    def meanings(self) -> dict[str, str]:
        """The vertices and their coordinates."""
        coordinates = [f"x{number}" for number in range(1, self.layout.irrep.dimension + 1)]
        place = "its place in the irrep's own directions"
        return {"vertex": "the first element of a coset"} | dict.fromkeys(coordinates, place)

    def details(self) -> Row:
        """Its scores and its edges."""
        return scores(self) | {"edges": self.edges}


def scores(graph: LabelGraph) -> Row:
    """A graph's columns in a table of graphs."""
    row: Row = {"irrep": graph.irrep}
    if graph.layer is not None:
        row |= {"layer": graph.layer, "over": graph.layout.of, "neurons": len(graph.neurons)}
    row |= {"share": graph.share, "p": graph.p, "shape": str(graph.shape), "form": graph.form}
    row |= {"dimensions": graph.dimensions, "purity": graph.purity, "cosets": graph.cosets}
    return row | {"generators": graph.generators, "stabiliser": graph.stabiliser}


def _shown(graph: LabelGraph) -> Row:
    return {
        "irrep": graph.irrep,
        "share": f"{graph.share:.0%}",
        "p": f"{graph.p:.3f}",
        "form": graph.form if graph.layout.irrep.weight > 1 else None,
        "spans": graph.dimensions,
        "vertices": graph.cosets,
        "found": str(graph.shape),
        "generators": ", ".join(graph.layout.generator_names) if graph.shape.is_graph else None,
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LabelGraphs(ByCluster[LabelGraph]):
    """The graph of each irrep that stands out in some class means, by irrep name.

    Attributes:
        over: What the samples are labelled by: "answer" for a model, and otherwise "label".
        explained: The part of the variance that follows the label. None with one sample for each element.
    """

    over: str
    explained: float | None

    def headline(self) -> str:
        """How much follows the label, and each irrep's shape. It holds if an irrep stands out in a fair part."""
        shapes = {name: graph.shape for name, graph in self.items() if graph.shape is not Shape.AT_CHANCE}
        found = f"Over the {self.over}, {in_a_sentence(shapes) or 'no irrep stands out from chance'}."
        if self.explained is None:
            return Claim(found, holds=bool(shapes))
        only = "Only " if self.explained < LITTLE else ""
        follows = f"{only}{self.explained:.1%} of the variance follows the {self.over}."
        return Claim(f"{follows} {found}", holds=bool(shapes) and not only)

    def records(self) -> list[Row]:
        """Each graph's scores."""
        return [scores(graph) for graph in self.values()]

    def shown(self) -> list[Row]:
        """The same, in short. An irrep of an abelian group has no form to tell."""
        rows = [_shown(graph) for graph in self.values()]
        has_forms = any(row["form"] for row in rows)
        return [{name: value for name, value in row.items() if has_forms or name != "form"} for row in rows]

    def meanings(self) -> dict[str, str]:
        """The scores, the forms, the shapes and the irreps' names."""
        meanings = MEANINGS | {"form": "whether it is the orbit of one vector, and on which side"}
        for graph in self.values():
            meanings |= {graph.form: FORMS[graph.form], graph.shape: graph.shape.meaning}
            meanings |= irrep_meanings(graph.group, graph.irrep)
        return meanings

    def details(self) -> Row:
        """What follows the label and, in a model, each irrep's cluster."""
        members = {name: graph.neurons for name, graph in self.items() if len(graph.neurons)}
        return {"over": self.over, "explained": self.explained, "members": members}


def _layout(found: ClassMeans, irrep: Irrep, orbit: Orbit, over: str) -> Layout:
    """The cosets' means, in the directions of the activations along which the orbit of the best vector lies."""
    group = found.group
    vector = orbit.vectors[:, 0]
    # The points vᵀρ(g) are the cosets Hg, and a step to a neighbour multiplies on the left, as along b.
    is_column = orbit.form == "column"
    if orbit.form in ORBITS:
        stabiliser = fixing(group, irrep, vector)
        classes = group.cosets(stabiliser, "left" if is_column else "right")
        # If a reflection fixes the vector, the reflections lie on the rotations' ring, and there is no other to join.
        mirrors = group.power[stabiliser[stabiliser >= group.n]].tolist() if isinstance(group, Dihedral) else []
        generators = generators_of(group, irrep, vector, mirrors[:1] or None)
    else:  # several orbits have only the irrep's kernel in common
        classes = group.classes(irrep.name)
        generators = generators_of(group, irrep, None)
    points = irrep.matrices @ vector if is_column else vector @ irrep.matrices
    side: Side = "right" if is_column else "left"
    spanning = points.T @ found.means
    return lay_out(group, irrep, found.means, classes, of=over, generators=generators, side=side, spanning=spanning)


def _shares(found: ClassMeans) -> dict[str, float]:
    """Each non-trivial irrep's part of the means' variance."""
    shares = found.energy / (found.energy.sum() or 1)
    return dict(zip(list(found.group.irreps)[1:], shares.tolist(), strict=True))


def _proposal(found: ClassMeans, layout: Layout, orbit: Orbit) -> Verdict:
    """The shape of an irrep that stands out, before the test that every graph must pass."""
    irrep = layout.irrep
    if orbits.shape(found) == "line":
        if irrep.name == "2D_1":
            return Verdict(Shape.LINE, f"its ends are {orbits.seam(found):.1f} times as far apart as other neighbours")
        # A line's own frequencies fall off smoothly, so that none outweighs the two beside it.
        shares = _shares(found)
        frequency = irrep.frequency or found.group.order // 2
        if shares[irrep.name] <= sum(shares.get(f"2D_{frequency + offset}", 0) for offset in (-1, 1)):
            return Verdict(Shape.HARMONIC)
    if irrep.dimension == 1:
        return Verdict(Shape.TWO_COSETS)
    if orbit.dimensions < irrep.dimension:
        return Verdict(Shape.LOW_RANK, f"it spans {orbit.dimensions} of its {irrep.dimension} dimensions")
    if orbit.form not in ORBITS:
        return Verdict(Shape.SEVERAL_ORBITS)
    is_tie = isinstance(layout.group, Dihedral) and len(layout.generators) > 2
    return Verdict(Shape.TIE if is_tie else Shape.GRAPH)


def _graph(found: ClassMeans, name: str, over: str, names: tuple[str, ...], *, stands_out: bool) -> LabelGraph:
    """One irrep's graph, as yet untitled. One that does not stand out is laid out all the same, but has no shape."""
    shares = _shares(found)
    orbit = orbits.orbit_of(found, name)
    layout = _layout(found, found.group.irreps[name], orbit, over)
    verdict = confirmed(_proposal(found, layout, orbit), [layout]) if stands_out else Verdict(Shape.AT_CHANCE)
    return LabelGraph(
        title="",
        irrep=name,
        share=shares[name],
        p=float(found.p[list(shares).index(name)]),
        form=orbit.form,
        dimensions=orbit.dimensions,
        layout=replace(layout, names=names, is_open=verdict.shape is Shape.LINE),
        _verdict=verdict,
    )


def _remarks(graphs: dict[str, LabelGraph]) -> list[Note]:
    return [note for name, graph in graphs.items() for note in graph._verdict.remarks(name)]


def of_labelled(source: Labelled, *, of: str | None = None, force: bool = False) -> LabelGraphs:
    """`probes.cayley` of labelled activations. `force` also lays out the irreps that do not stand out."""
    hook = source.find(of)
    (found,) = source.class_means([hook])
    return graphs_of(found, source, f"{source.title}, {hook}" if source.hooks[1:] else source.title, force=force)


def graphs_of(found: ClassMeans, source: Labelled, subject: str, *, force: bool) -> LabelGraphs:
    """The same from the class means of one of a source's hooks, which titles call `subject`."""
    subject = f"{subject}, over {source.group.name}"
    graphs = {}
    for name, share in _shares(found).items():
        if name in found.leading or (force and share >= MIN_SHARE):
            graph = _graph(found, name, "label", source.names, stands_out=name in found.leading)
            graphs[name] = replace(graph, title=f"Cayley graph {name}: {subject}", notes=source.notes)
    return LabelGraphs(
        title=f"Cayley graphs: {subject}",
        notes=(*_remarks(graphs), *source.notes),
        by_name=graphs,
        over="label",
        explained=found.explained,
    )


def follows_answer(layer: Layer) -> bool:
    """Whether the answer explains more of a layer's preactivations than the factors do, each taken alone."""
    if len(layer.task.labels.unique()) < layer.group.order:  # an answer that never occurs has no mean
        return False
    return bool(np.square(layer.pre.answer_part).sum() > np.square(layer.pre.parts).sum())


def over_answer(analysis: Analysis, layer: Layer) -> LabelGraphs:
    """`probes.cayley` of a layer's preactivations, with each input labelled by its answer.

    An irrep gets a graph if it stands out in the class means. Where the layer follows the answer, so does the irrep of
    any cluster here or in the layer before, since those have passed a test of their own.
    """
    found = analysis.by_answer(pre(layer.index))
    tested = set(found.leading)
    if follows_answer(layer):
        nearby = [analysis.layer(index) for index in range(max(layer.index - 1, 0), layer.index + 1)]
        tested |= {name for each in nearby if each.structured for name in each.members}
    graphs = {}
    for name, share in _shares(found).items():
        if share > 0 and share >= layer.options["min_share"] and (name in tested or layer.options["force"]):
            graph = _graph(found, name, "answer", tuple(layer.group.names), stands_out=name in tested)
            title = layer.title(f"Cayley graph {name} over the answer")
            neurons = layer.members.get(name, graph.neurons)
            graphs[name] = replace(graph, title=title, notes=layer.notes, layer=layer.index, neurons=neurons)
    return LabelGraphs(
        title=layer.title("Cayley graphs over the answer"),
        notes=(layer.census, *_remarks(graphs), *mixing_notes(layer), *layer.notes),
        by_name=graphs,
        over="answer",
        explained=found.explained,
    )
