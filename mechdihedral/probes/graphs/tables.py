"""A layer's Cayley graphs as tables: what was found, and the tests of its geometry."""

from dataclasses import dataclass

from mechdihedral.groups import PolygonGroup
from mechdihedral.notes import Note, cautions
from mechdihedral.probes.graphs.diagnosis import FAINT
from mechdihedral.probes.graphs.display import beside_null
from mechdihedral.probes.graphs.graph import CayleyGraph
from mechdihedral.results import ByCluster, Row

GENERATORS_WIDTH = 40  # characters; the rest are in `.generators`
MOSTLY_CLOSED = 0.5  # the closure from which a cluster with no hinge test is called a graph
GEOMETRY_HEADINGS = {
    "coset_score": "s_cluster",
    "disjointness": "disjoint",
    "relative_radius": "radius",
    "trace_rho": "trace ρ",
    "crossings": "crossings",
    "closure": "closure",
}
GEOMETRY_KEY = (
    Note("s_cluster, disjoint, radius: how tight and apart cosets are; 1, 1, 0 at best."),
    Note("trace ρ, crossings: whether r^d goes round a plain loop; 1 and 0 at best."),
    Note("closure: the share of vertices reached along edges that the PCA bears out."),
    Note("In brackets: with shuffled labels. n/a: the test cannot fail there."),
)


def key(order: int) -> tuple[Note, ...]:
    """What the columns of `CayleyGraphs` mean, for fits of that order."""
    return (
        Note(f"share: of the layer's output variance. R²: of one irrep, at order {order}."),
        Note("agreement: 1 if a's side and b's meet in one direction, the neuron's hinge."),
        Note("found: neurons that share a hinge form a graph, with these generators as edges."),
        Note("In brackets: by chance. The geometry probe tests each graph's shape."),
    )


def _is_flat(graph: CayleyGraph) -> bool:
    """Whether it lacks two or more of its 2d dimensions: the rule of the status `low_rank`, in any irrep."""
    shares = graph.embedding.explained
    rank = int((shares > FAINT * shares[0]).sum())
    return rank <= 2 * graph.group.irreps[graph.irrep].dimension - 2


def _found(graph: CayleyGraph) -> str:
    """A word or two for what a cluster is."""
    if graph.parts:
        return f"{len(graph.parts)} hinges"
    if graph.status == "full":
        return "full graph"
    if graph.status == "tie":
        return "graph, tie"
    if graph.status in ("one_dimensional", "long_product"):
        return f"{graph.cosets} cosets"
    if graph.status not in ("unconcentrated", "cyclic", "general"):
        return graph.status
    if graph.hinge is not None and _is_flat(graph):
        return "low_rank"
    if graph.hinge is not None:
        return "graph, tie" if len(graph.candidates) > 1 else "graph"
    assert graph.hinges is not None
    if graph.hinges.arrangement == "not_applicable":  # so the only evidence is the geometry
        return "graph" if (graph.geometry.closure or 0) > MOSTLY_CLOSED else "no graph"
    return "continuum" if graph.hinges.arrangement == "continuum" else "no hinge"


def _generators(graph: CayleyGraph) -> str | None:
    """The generators that make edges, with "or" in a tie, and "?" where the methods disagree."""
    if graph.step is not None and graph.generators:
        rotation, *reflections = graph.generators
        listed = f"{rotation}, {' or '.join(reflections)}" if reflections else rotation
        return f"{listed} ?" if graph.disputed else listed
    if isinstance(graph.group, PolygonGroup) or graph.status == "one_dimensional":
        return None
    listed = ", ".join(graph.group.names[wire.generator] for wire in graph.wires if wire.factor == 0)
    if len(listed) > GENERATORS_WIDTH:
        return listed[: GENERATORS_WIDTH - 1] + "…"
    return listed or None


def _cluster_row(graph: CayleyGraph) -> Row:
    hinges = graph.hinges
    return {
        "irrep": graph.irrep,
        "neurons": graph.size,
        "share": f"{graph.share:.0%}",
        "R²": beside_null(graph.r2, graph.r2_null),
        "agreement": beside_null(hinges.agreement, hinges.null) if hinges else "n/a",
        "found": _found(graph),
        "generators": None if graph.parts else _generators(graph),
    }


def _part_row(part: CayleyGraph, number: int) -> Row:
    assert part.hinge is not None
    return _cluster_row(part) | {
        "irrep": f"part {number}",
        "agreement": beside_null(part.hinge.agreement, part.hinge.null),
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CayleyGraphs(ByCluster[CayleyGraph]):
    """Each cluster's graph, by irrep name.

    Attributes:
        geometry_title: The title of `geometry`.
    """

    geometry_title: str

    def records(self) -> list[Row]:
        """Each cluster's summary."""
        return [graph.summary() for graph in self.values()]

    def shown(self) -> list[Row]:
        """What each cluster is, with a line for each of its parts."""
        rows = []
        for graph in self.values():
            rows.append(_cluster_row(graph))
            rows.extend(_part_row(part, number) for number, part in enumerate(graph.parts, start=1))
        return rows

    def details(self) -> Row:
        """Each cluster's neurons."""
        return {"members": {name: graph.neurons for name, graph in self.items()}}

    @property
    def geometry(self) -> "GeometryTable":
        """Every geometric test beside its control."""
        return GeometryTable(
            title=self.geometry_title,
            notes=(*cautions(self.notes), *GEOMETRY_KEY),
            by_name=self.by_name,
            geometry_title=self.geometry_title,
        )


def _geometry_row(graph: CayleyGraph, label: str) -> Row:
    row: Row = {"irrep": label}
    for test, heading in GEOMETRY_HEADINGS.items():
        decimals = 3 if test == "coset_score" else 2
        row[heading] = beside_null(getattr(graph.geometry, test), getattr(graph.control, test), decimals)
    return row


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GeometryTable(CayleyGraphs):
    """The same graphs, printed by their geometry."""

    def shown(self) -> list[Row]:
        """Each test beside its control, for each cluster and each part."""
        rows = []
        for name, graph in self.items():
            rows.append(_geometry_row(graph, name))
            rows.extend(_geometry_row(part, f"part {number}") for number, part in enumerate(graph.parts, start=1))
        return rows
