"""The lines that show a graph's generators."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.groups import Dihedral
from mechdihedral.probes import CayleyGraph
from mechdihedral.viz.canvas import BLUE, GREY, VERMILLION

MAX_LINE_VERTICES = 40  # more lines than this hide one another
HALVES = ("rotation", "reflection")

Stripes = Float[np.ndarray, "held coset 3"]  # the vertices along one factor, for some cosets of the other


@dataclass(frozen=True, eq=False, kw_only=True)
class Lines:
    """Segments that share a style, and an entry in the legend."""

    label: str
    colour: str
    dashed: bool
    width: float
    segments: Float[np.ndarray, "segment 2 3"]


def held_cosets(graph: CayleyGraph) -> Int[np.ndarray, " held"]:
    """The fixed factor's cosets for which edges are drawn: all of a small graph's, and a spread of a large one's."""
    count = int(np.clip(MAX_LINE_VERTICES // graph.cosets, 2, graph.cosets))
    return np.unique(np.linspace(0, graph.cosets - 1, count).round().astype(int))


def edges_along(graph: CayleyGraph, vertices: Float[np.ndarray, "a_coset b_coset 3"], factor: int) -> list[Lines]:
    """The edges along a (factor 0) or b (factor 1)."""
    held = held_cosets(graph)
    stripes = vertices[:, held].swapaxes(0, 1) if factor == 0 else vertices[held]
    moving = "ab"[factor]
    lines = []
    for name, (along, move) in graph.moves.items():
        if along != factor:
            continue
        segments = np.stack([stripes, stripes[:, move]], axis=2)
        if name == f"{moving} rotation":
            lines += _rotation_lines(graph, segments, held, factor)
        else:
            lines.append(_mirror_lines(graph, segments, name))
    return lines


def _rotation_lines(graph: CayleyGraph, segments: np.ndarray, held: np.ndarray, factor: int) -> list[Lines]:
    """Dashed where the moving factor is a reflection, and vermillion where the fixed one is."""
    moving, fixed = ("a", "b") if factor == 0 else ("b", "a")
    if not isinstance(graph.embedding.task.group, Dihedral):
        every = segments.reshape(-1, 2, 3)
        return [Lines(label=f"{moving} + {graph.step}", colour=BLUE, dashed=False, width=1.3, segments=every)]
    halves = np.arange(graph.cosets) // (graph.cosets // 2)
    return [
        Lines(
            label=f"{moving} {HALVES[moving_half]}, {fixed} {HALVES[fixed_half]}",
            colour=(BLUE, VERMILLION)[fixed_half],
            dashed=moving_half == 1,
            width=1.3,
            segments=segments[halves[held] == fixed_half][:, halves == moving_half].reshape(-1, 2, 3),
        )
        for fixed_half, moving_half in product((0, 1), repeat=2)
    ]


def _mirror_lines(graph: CayleyGraph, segments: np.ndarray, name: str) -> Lines:
    label = name
    if graph.candidates:
        names = graph.embedding.task.group.names
        tie = " (tie)" if graph.status == "tie" else ""
        label = f"generator {names[len(names) // 2 + graph.candidates[0]]}{tie}"
    once = segments[:, : graph.cosets // 2].reshape(-1, 2, 3)  # from the other half they are the same edges
    return Lines(label=label, colour=GREY, dashed=False, width=0.4 if graph.cosets > 2 else 1.0, segments=once)
