"""Each head's attention, for every pair."""

from math import ceil

from einops import rearrange

from mechdihedral.errors import InputError
from mechdihedral.probes import Attention
from mechdihedral.viz.canvas import Figure, Margins, framed
from mechdihedral.viz.figures.grids import draw_grid

HEADS_IN_A_ROW = 4
PANEL_INCHES = (1.85, 1.85)
MARGINS = Margins(right=0.9, top=0.3, across=0.1, down=0.75)


def attention(result: Attention) -> Figure:
    """Draw the attention that the last position pays to a.

    Args:
        result: From `probes.attention`.

    Returns:
        A grid over a and b for each head.

    Raises:
        InputError: If the products have more than two factors.
    """
    if result.task.length > 2:
        raise InputError(f"The attention figure needs products of two, not {result.task}; print the result instead.")
    group = result.task.group
    to_a = rearrange(result.pattern[:, :, 0], "(a b) head -> head a b", a=group.order)
    rows = ceil(len(to_a) / HEADS_IN_A_ROW)
    columns = min(len(to_a), HEADS_IN_A_ROW)
    drawn, axes = framed(result.title, result.notes, PANEL_INCHES, MARGINS, rows, columns, squeeze=False)
    for head, grid in enumerate(to_a):
        image = draw_grid(axes.flat[head], grid, group, colours="viridis", limits=(0, 1))
        axes.flat[head].set_title(f"head {head}")
        if head > 0:  # the first panel's scales are those of all
            axes.flat[head].set_axis_off()
    for unused in axes.flat[len(to_a) :]:
        unused.set_axis_off()
    axes[0, -1].add_colour_bar(image, "attention to a")
    return drawn
