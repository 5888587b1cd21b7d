"""What a cluster is, from all the evidence: its phases, its hinges and its geometry."""

from typing import Literal

from mechdihedral.probes.graphs.diagnosis import FAINT, Status
from mechdihedral.probes.graphs.graph import CayleyGraph

# The phases' own status, where that settles the matter.
Shape = Status | Literal["graph", "several_hinges", "continuum", "no_hinge", "few_neurons", "no_graph"]

UNSETTLED: tuple[Status, ...] = ("unconcentrated", "cyclic", "general")
PRODUCT_GRAPHS: tuple[Shape, ...] = ("full", "tie", "graph")
GRAPHS: tuple[Shape, ...] = (*PRODUCT_GRAPHS, "right_quotient", "left_quotient")  # the shapes that are one graph

MOSTLY_CLOSED = 0.5  # the closure from which a cluster with no hinge test is called a graph
IN_ORDER = 0.99  # the trace ρ from which a cycle's vertices are in order
LONG_CYCLE = 8  # vertices; fewer could fall in order by chance


def shape_of(graph: CayleyGraph) -> Shape:
    """What a cluster is. Tables and reports each have their own words for it."""
    if graph.parts:
        return "several_hinges"
    if graph.status not in UNSETTLED:
        return graph.status
    if graph.hinge is not None and _is_flat(graph):
        return "low_rank"
    if graph.hinge is not None:
        return "tie" if len(graph.candidates) > 1 else "graph"
    assert graph.hinges is not None
    if graph.hinges.arrangement == "not_applicable":  # so the only evidence is the geometry
        return "graph" if (graph.geometry.closure or 0) > MOSTLY_CLOSED or _is_cycle(graph) else "no_graph"
    if graph.hinges.too_few:
        return "few_neurons"
    return "continuum" if graph.hinges.arrangement == "continuum" else "no_hinge"


def _is_flat(graph: CayleyGraph) -> bool:
    """Whether it lacks two or more of its 2d dimensions: the rule of the status `low_rank`, in any irrep."""
    shares = graph.embedding.explained
    rank = int((shares > FAINT * shares[0]).sum())
    return rank <= 2 * graph.group.irreps[graph.irrep].dimension - 2


def _is_cycle(graph: CayleyGraph) -> bool:
    """Whether the generator goes once round a long cycle, in order.

    A long cycle's edges are so short that a trace of another irrep moves its vertices by more than closure allows.
    """
    geometry = graph.geometry
    return graph.cosets >= LONG_CYCLE and geometry.crossings == 0 and (geometry.trace_rho or 0) > IN_ORDER
