"""The lines that show a graph's generators in the joint PCA."""

from itertools import product

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.groups import Dihedral
from mechdihedral.probes import CayleyGraph
from mechdihedral.probes.graphs.layout import FACTORS, Wire
from mechdihedral.viz.canvas import BLUE, GREY, PALETTE, VERMILLION
from mechdihedral.viz.scenes.scene import Lines

MAX_LINE_VERTICES = 40  # more lines than this hide one another
HALVES = ("rotation", "reflection")

Segments = Float[np.ndarray, "held step 2 3"]  # one generator's edges, for some cosets of the other factor


def held_cosets(graph: CayleyGraph) -> Int[np.ndarray, " held"]:
    """The fixed factor's cosets for which edges are drawn: all of a small graph's, and a spread of a large one's."""
    fewest = 2 if isinstance(graph.group, Dihedral) else 1  # a rotation and a reflection
    count = int(np.clip(MAX_LINE_VERTICES // graph.cosets, fewest, graph.cosets))
    return np.unique(np.linspace(0, graph.cosets - 1, count).round().astype(int))


def edges_along(graph: CayleyGraph, vertices: Float[np.ndarray, "a_coset b_coset 3"], factor: int) -> list[Lines]:
    """The edges along a (factor 0) or b (factor 1)."""
    held = held_cosets(graph)
    stripes = vertices[:, held].swapaxes(0, 1) if factor == 0 else vertices[held]
    lines = []
    for number, wire in enumerate(graph.along(FACTORS[factor]).wires):
        segments = stripes[:, wire.pairs]
        if wire.label == "rotation" and isinstance(graph.group, Dihedral):
            lines += _rotation_lines(graph, segments, held, factor)
        elif wire.label == "reflection":
            lines.append(_mirror_lines(graph, segments, wire))
        else:
            label = f"generator {graph.group.names[wire.generator]}"
            colour = PALETTE[number % len(PALETTE)] if graph.cosets > 2 else GREY
            lines.append(Lines(label=label, colour=colour, width=1.1, segments=np.concatenate(segments)))
    return lines


def _rotation_lines(graph: CayleyGraph, segments: Segments, held: Int[np.ndarray, " held"], factor: int) -> list[Lines]:
    """Dashed where the moving factor is a reflection, and vermillion where the fixed one is."""
    moving = FACTORS[factor]
    fixed = FACTORS[1 - factor]
    halves = np.arange(graph.cosets) // (graph.cosets // 2)
    return [
        Lines(
            label=f"{moving} {HALVES[moving_half]}, {fixed} {HALVES[fixed_half]}",
            colour=(BLUE, VERMILLION)[fixed_half],
            dashed=moving_half == 1,
            width=1.3,
            segments=np.concatenate(segments[halves[held] == fixed_half][:, halves == moving_half]),
        )
        for fixed_half, moving_half in product((0, 1), repeat=2)
    ]


def _mirror_lines(graph: CayleyGraph, segments: Segments, wire: Wire) -> Lines:
    tie = " (tie)" if len(graph.candidates) > 1 else ""
    once = segments[:, : graph.cosets // 2]  # from the other half they are the same edges
    label = f"generator {graph.group.names[wire.generator]}{tie}"
    return Lines(label=label, colour=GREY, width=0.4, segments=np.concatenate(once))
