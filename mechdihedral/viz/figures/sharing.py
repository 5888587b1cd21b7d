"""How a mixture's groups share a layer."""

from itertools import combinations

import numpy as np
from matplotlib.colors import ListedColormap

from mechdihedral.probes import Sharing
from mechdihedral.viz.canvas import BLUE, GREY, SKY, Figure, Panel, canvas, literal

WIDTH_INCHES = 9
HEADING_INCHES = 0.6
PANEL_INCHES = 1.3  # for a panel's title and labels
ROW_INCHES = 0.34


def sharing(result: Sharing) -> Figure:
    """Draw the four measures of sharing, each beside its null.

    Args:
        result: From `probes.sharing`.

    Returns:
        At the top, the neurons that serve each group and the cost of removing each cluster. Below, for each two
        groups, their clusters' common neurons and the alignment of their subspaces.
    """
    pairs = [pair for pair in combinations(result.members, 2) if all(result.members[name] for name in pair)]
    rows = [max(len(result.costs.rows) / 2, len(result.serves)), *(len(result.members[first]) for first, _ in pairs)]
    heights = [PANEL_INCHES + ROW_INCHES * count for count in rows]
    size = (WIDTH_INCHES, HEADING_INCHES + sum(heights))
    drawn, panels = canvas(result.title, result.notes, size, len(heights), 2, height_ratios=heights, squeeze=False)
    _draw_neurons(panels[0, 0], result)
    _draw_costs(panels[0, 1], result)
    for (left, right), pair in zip(panels[1:], pairs, strict=True):
        paired = [row for row in result.pairings.rows if (row.first, row.second) == pair]
        between = [row for row in result.angles.rows if (row.first, row.second) == pair]
        most = max(1, *(row.neurons for row in paired))
        counts = [(row.neurons / most, f"{row.neurons}\n({row.null:.1f})") for row in paired]
        _draw_grid(left, result, pair, counts)
        left.set_title("Neurons in both clusters (by chance)")
        alignments = [(row.alignment, f"{row.alignment:.2f}\n({row.null:.2f})") for row in between]
        _draw_grid(right, result, pair, alignments)
        right.set_title("Alignment of the subspaces (by chance)")
    return drawn


def _draw_neurons(panel: Panel, result: Sharing) -> None:
    """A column for each live neuron, sorted by the groups that it serves."""
    serves = np.array(list(result.serves.values()))
    live = serves[:, serves.any(axis=0)]
    if live.size:
        in_order = live[:, np.lexsort([*~live[:0:-1], live[1:].any(axis=0), ~live[0]])]
        colours = ListedColormap(["white", SKY, BLUE])
        kinds = in_order * np.minimum(in_order.sum(axis=0), 2)
        panel.imshow(kinds, cmap=colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    panel.name_rows(result.serves)
    counts = [f"{row.first} and {row.second}: {row.both} (by chance {row.null:.0f})" for row in result.neurons.rows]
    caption = "\n".join([f"the {live.shape[1]} live neurons of {serves.shape[1]}; dark ones are shared", *counts])
    panel.set_xlabel(literal(caption))
    panel.set_title("The neurons that serve each group")


def _draw_costs(panel: Panel, result: Sharing) -> None:
    costs = result.costs.rows
    places = np.arange(len(costs))
    panel.barh(places, [cost.margin_lost for cost in costs], color=BLUE, height=0.7, label="the cluster")
    panel.plot([cost.null for cost in costs], places, "x", color="black", markersize=4, label="random live neurons")
    panel.name_rows([f"{cost.group} {cost.irrep} → {cost.other}" for cost in costs])
    panel.set_ylim(len(costs) - 0.4, -0.6)
    panel.axvline(0, color=GREY, linewidth=0.6)
    panel.set_xlabel("share of the other group's margin that is lost")
    panel.set_title("The cost of removing a cluster")
    panel.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4, ncols=2)


def _draw_grid(panel: Panel, result: Sharing, pair: tuple[str, str], cells: list[tuple[float, str]]) -> None:
    """One group's clusters against another's. Each cell has a shade from 0 to 1, and a text."""
    down, across = (list(result.members[name]) for name in pair)
    shades = np.reshape([shade for shade, _ in cells], (len(down), len(across)))
    panel.draw_cells(shades, lambda row, column: cells[row * len(across) + column][1])
    panel.name_rows(down)
    panel.name_columns(across)
    panel.set(ylabel=literal(pair[0]), xlabel=literal(pair[1]))
