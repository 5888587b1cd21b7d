"""A layer's Cayley graphs as tables: what was found, and the tests of its geometry."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mechdihedral.glossary import TERMS
from mechdihedral.notes import Claim, cautions, counted, spread
from mechdihedral.probes.graphs.display import BY_CHANCE, OfClusters, beside_null, irrep_meanings
from mechdihedral.probes.graphs.geometry import MOSTLY_CLOSED
from mechdihedral.probes.graphs.graph import SCORES, CayleyGraph, with_parts
from mechdihedral.probes.graphs.hinges import MOSTLY
from mechdihedral.probes.graphs.shapes import Shape, in_a_sentence
from mechdihedral.results.result import Row

GEOMETRY_HEADINGS = {
    "coset_score": "s_cluster",
    "disjointness": "disjoint",
    "relative_radius": "radius",
    "trace_rho": "trace rho",
    "crossings": "crossings",
    "closure": "closure",
}
TIGHT = 0.9  # the s_cluster that passes; any layer that is a function of a plus one of b has about 0.3
# The score that passes, and what a headline says if some cluster passes or none does.
GEOMETRY_CLAIMS = {
    "closure": (MOSTLY_CLOSED, "The edges lie where they should", "In no cluster do the edges lie where they should"),
    "coset_score": (TIGHT, "A coset's inputs lie together", "In no cluster do a coset's inputs lie together"),
}
FURTHER_WORDS = {"hinges": Shape.SEVERAL_HINGES.meaning, "?": "the methods of the generators probe disagree"}


def _generators(graph: CayleyGraph) -> str | None:
    """With "or" in a tie, and "?" where the methods disagree. None unless they generate the graph."""
    if graph.shape in (Shape.TWO_COSETS, Shape.AT_CHANCE, Shape.UNTESTED) or graph.along("a").reached < graph.cosets:
        return None
    names = ", ".join(graph.along("a").generator_names)
    return f"{names} ?" if graph.disputed else names


def _with_parts(graphs: Iterable[CayleyGraph]) -> Iterator[tuple[str, CayleyGraph]]:
    """Each graph and then each of its parts, with the label of its row."""
    for graph in graphs:
        yield graph.irrep, graph
        yield from ((f"part {number}", part) for number, part in enumerate(graph.parts, start=1))


def _row(label: str, graph: CayleyGraph) -> Row:
    tested = graph.hinges if label == graph.irrep else graph.hinge
    return {
        "irrep": label,
        "neurons": len(graph.neurons),
        "share": f"{graph.share:.0%}",
        "R²": beside_null(graph.r2, graph.r2_null),
        "agreement": beside_null(tested.agreement, tested.null) if tested else "n/a",
        "found": f"{len(graph.parts)} hinges" if graph.parts else str(graph.shape),
        "generators": _generators(graph),
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CayleyGraphs(OfClusters[CayleyGraph]):
    """Each cluster's graph, by irrep name.

    Attributes:
        order: That of the fits whose R² is printed.
        follows_answer: Whether the answer explains more of the layer than the inputs do.
    """

    order: int
    follows_answer: bool = False

    def headline(self) -> str:
        """Which clusters are graphs, and what the others are."""
        found = super().headline() or Claim("No clusters were found.")
        if not self.follows_answer:
            return found
        advice = 'This layer follows the answer, so its graphs are those of over="answer" (--over answer).'
        return Claim(f"{advice} Over the inputs: {found}")

    def finding(self) -> str:
        """It holds if some cluster is a graph or has hinges, and its irrep explains most of its neurons."""
        shapes = {name: graph.shape for name, graph in self.items()}
        text = f"{counted(len(self), 'cluster')}: {in_a_sentence(shapes)}."
        hinged = (Shape.SEVERAL_HINGES, Shape.CONTINUUM)
        fits = [graph.r2 for graph in self.values() if graph.shape.is_graph or graph.shape in hinged]
        if fits and max(fits) < MOSTLY:
            return Claim(f"{text} But their irreps explain only {spread(fits, '.0%')} of those neurons.")
        return Claim(text, holds=bool(fits))

    def meanings(self) -> dict[str, str]:
        """The scores, the findings and the irreps' names."""
        at_order = "" if self.order == 1 else f", at order {self.order}"
        meanings = {"R²": f"{TERMS['R²']}{at_order} {BY_CHANCE}", "found": "what shape the neurons give to the group"}
        found = {graph.shape for _, graph in _with_parts(self.values())}
        meanings |= {str(shape): shape.meaning for shape in Shape if shape in found} | FURTHER_WORDS
        for graph in self.values():
            meanings |= irrep_meanings(graph.group, graph.irrep)
        return meanings

    def records(self) -> list[Row]:
        """Each cluster's summary."""
        return [with_parts(graph) for graph in self.values()]

    def shown(self) -> list[Row]:
        """What each cluster is, with a line for each of its parts."""
        return [_row(label, graph) for label, graph in _with_parts(self.values())]

    def details(self) -> Row:
        """Each cluster's neurons."""
        return {"members": {name: graph.neurons for name, graph in self.items()}}

    @property
    def geometry(self) -> "GeometryTable":
        """Every geometric test beside its control."""
        return GeometryTable(
            title=self.title.replace("Cayley graphs", "Geometry", 1),
            notes=tuple(cautions(self.notes)),
            by_name=self.by_name,
            structured=self.structured,
            order=self.order,
        )


def _geometry_row(label: str, graph: CayleyGraph) -> Row:
    row: Row = {"irrep": label}
    for test, heading in GEOMETRY_HEADINGS.items():
        decimals = 3 if test == "coset_score" else 2
        row[heading] = beside_null(getattr(graph.geometry, test), getattr(graph.control, test), decimals)
    return row


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GeometryTable(CayleyGraphs):
    """The same graphs, printed by their geometry."""

    def finding(self) -> str:
        """How far true edges reach, and how tight the cosets are. It holds if either passes in some cluster."""
        sentences = []
        holds = False
        for test, (least, passed, failed) in GEOMETRY_CLAIMS.items():
            tested = [graph for graph in self.values() if getattr(graph.geometry, test) is not None]
            if not tested:
                continue
            scores = [getattr(graph.geometry, test) for graph in tested]
            controls = spread(getattr(graph.control, test) for graph in tested)
            passing = sum(score > least for score in scores)
            holds = holds or passing > 0
            opening = f"{passed} in {passing} of {counted(len(tested), 'cluster')}" if passing else failed
            sentences.append(f"{opening} (scores of {spread(scores)}; {controls} by chance).")
        return Claim(" ".join(sentences) or "No test of the geometry applies to these clusters.", holds)

    def meanings(self) -> dict[str, str]:
        """Each test."""
        meanings = {heading: SCORES[test] for test, heading in GEOMETRY_HEADINGS.items()}
        return meanings | {"s_cluster": f"{TERMS['s_cluster']} {BY_CHANCE}"}

    def shown(self) -> list[Row]:
        """Each test beside its control, for each cluster and each part."""
        return [_geometry_row(label, graph) for label, graph in _with_parts(self.values())]
