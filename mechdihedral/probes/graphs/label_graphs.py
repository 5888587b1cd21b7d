"""The graphs of some class means: one for each irrep that stands out, and their table."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis.orbits import FORMS, Form
from mechdihedral.groups import Group
from mechdihedral.notes import Claim
from mechdihedral.probes.graphs.display import irrep_meanings
from mechdihedral.probes.graphs.layout import Layout
from mechdihedral.probes.graphs.shapes import KEY, Shape, Verdict, in_a_sentence
from mechdihedral.results.result import ByCluster, Result, Row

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
        return self._verdict.sentence(self.layout)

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
            meanings |= {graph.form: FORMS[graph.form], graph.shape: KEY[graph.shape]}
            meanings |= irrep_meanings(graph.group, graph.irrep)
        return meanings

    def details(self) -> Row:
        """What follows the label and, in a model, each irrep's cluster."""
        members = {name: graph.neurons for name, graph in self.items() if len(graph.neurons)}
        return {"over": self.over, "explained": self.explained, "members": members}
