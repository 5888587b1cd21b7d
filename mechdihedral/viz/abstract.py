"""Figure 1: the abstract Cayley graph of the recovered generators."""

import numpy as np
from matplotlib.lines import Line2D

from mechdihedral.errors import InputError
from mechdihedral.groups import PolygonGroup
from mechdihedral.probes import CayleyGraph
from mechdihedral.viz.canvas import BLUE, VERMILLION, Figure, canvas, literal

MAX_LABELS = 24  # on a ring


def abstract_cayley(graph: CayleyGraph) -> Figure:
    """Each vertex is a coset, named by its first element. Edges multiply on the left."""
    group, classes = graph.embedding.task.group, graph.embedding.classes
    if not isinstance(group, PolygonGroup) or graph.step is None:
        raise InputError(f"{graph.irrep} of {group.name} has no rotation generator to draw; use viz.cayley.")
    drawn, axes = canvas(graph.title, graph.notes, (5.4, 5.8))
    count = graph.cosets // group.halves
    reflection = graph.candidates[0] if graph.candidates else 0
    turns = np.arange(count) * graph.step % count
    rings = [turns, group.n + (reflection + turns) % count][: group.halves]
    circle = np.exp(1j * (np.pi / 2 - 2 * np.pi * np.arange(count) / count))
    inner, labelled = 0.45 if count <= 6 else 0.7, count <= MAX_LABELS
    size = (26 if count <= 12 else 22) if labelled else 3
    places = {
        classes[element]: (point.real, point.imag)
        for ring, radius in zip(rings, (1, inner), strict=False)
        for element, point in zip(ring, radius * circle, strict=True)
    }
    arrow = {"arrowstyle": "-|>" if labelled else "-", "color": BLUE, "shrinkA": size / 2, "shrinkB": size / 2}
    for element in np.concatenate(rings):
        here = places[classes[element]]
        axes.annotate("", places[classes[group.table[graph.step, element]]], here, arrowprops=arrow)
        axes.plot(*here, "o", markersize=size, color="white" if element < group.n else "#e4e4e4", mec="black", mew=0.7)
        if labelled:
            axes.text(
                *here, literal(group.names[element]), ha="center", va="center", fontsize=9 if count <= 12 else 6.5
            )
        if graph.candidates and element < group.n:
            there = places[classes[group.table[group.n + reflection, element]]]
            axes.plot(
                *zip(here, there, strict=True), "--", color=VERMILLION, linewidth=1.2 if labelled else 0.4, zorder=1
            )
    keys = [Line2D([], [], color=BLUE, label=literal(f"rotation {group.names[graph.step]}"))]
    if group.halves == 2:
        named = " or ".join(group.names[group.n + k] for k in graph.candidates) or f"not recovered ({graph.status})"
        keys.append(Line2D([], [], color=VERMILLION, linestyle="--", label=literal(f"reflection {named}")))
    drawn.figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    axes.set(aspect="equal", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
    axes.set_axis_off()
    return drawn
