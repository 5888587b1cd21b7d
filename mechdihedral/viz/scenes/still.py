"""Scenes for print."""

import textwrap
from collections.abc import Iterable, Sequence
from math import ceil

import numpy as np
from jaxtyping import Float
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from mechdihedral.viz.canvas import LABEL_SIZE, Figure, Margins, Panel, framed, literal
from mechdihedral.viz.scenes.scene import Lines, Scene

COLUMNS = 3
FAR_OPACITY = 0.25  # of the far side of a solid scene; scene.js has the same
DASHES = (0, (2.5, 2))
CAPTION_INK = "#555555"
# In inches.
MARGIN = 0.12
PANEL_TITLE = 0.3
SMALL_LINE = 0.145
KEY_LINE = 0.165
KEY_LETTER = 0.062  # the mean width of a letter in a legend or caption
KEY_HANDLE = 0.45
LEAST_WIDTH = 4.4  # room for a title


def _shaded(scene: Scene, colours: list[str], depths: Float[np.ndarray, " item"]) -> Float[np.ndarray, "item 4"]:
    """In a solid scene, what is far away is paler."""
    shades = np.broadcast_to(to_rgba_array(colours), (len(depths), 4)).copy()
    if scene.solid:
        shades[:, 3] = np.clip(1 + 1.5 * depths, FAR_OPACITY, 1)
    return shades


def _dashes(lines: Lines) -> LineStyleType:
    return DASHES if lines.dashed else "-"


def _draw(panel: Panel, scene: Scene) -> None:
    for lines in scene.lines:
        shades = _shaded(scene, [lines.colour], lines.segments[..., 2].mean(axis=1))
        edges = LineCollection(list(lines.segments[..., :2]), colors=shades, lw=lines.width, linestyle=_dashes(lines))
        panel.add_collection(edges, autolim=False)
    order = np.argsort(scene.points[:, 2], kind="stable")
    x, y, depths = scene.points[order].T
    shades = _shaded(scene, [scene.colours[dot] for dot in order], depths)
    panel.scatter(x, y, s=scene.sizes[order] ** 2, c=shades, linewidths=0, zorder=3)
    backing = {"boxstyle": "round,pad=0.05", "facecolor": "white", "alpha": 0.75, "linewidth": 0}
    for text, (across, up, _), colour in scene.labels:
        panel.write(across, up, text, color=colour, size=LABEL_SIZE, bbox=backing)
    panel.set(xlim=(-1, 1), ylim=(-1, 1))
    panel.set_axis_off()
    panel.set_title(literal(scene.title), fontweight="bold", pad=3)


def _keys(scene: Scene) -> list[Line2D]:
    dots = [
        Line2D([], [], linestyle="", marker="o", markersize=5, color=colour, label=literal(label))
        for label, colour in scene.keys.items()
    ]
    lines = [
        Line2D([], [], color=each.colour, lw=max(each.width, 1), ls=_dashes(each), label=literal(each.label))
        for each in scene.lines
        if each.label
    ]
    return dots + lines


def _key_grid(scene: Scene) -> tuple[int, int]:
    """The rows and columns of a scene's legend."""
    labels = [*scene.keys, *(lines.label for lines in scene.lines if lines.label)]
    widest = KEY_HANDLE + KEY_LETTER * max(map(len, labels), default=0)
    columns = max(int(scene.inches / widest), 1)
    return ceil(len(labels) / columns), columns


def _caption(scene: Scene) -> list[str]:
    """In as few lines as fit, of about equal length."""
    fitting = int(scene.inches / KEY_LETTER)
    wrappings = [textwrap.wrap(scene.caption, length) for length in range(fitting // 2, fitting + 1)]
    return min(wrappings, key=len)


def _footer_height(scene: Scene) -> float:
    key_rows, _ = _key_grid(scene)
    return KEY_LINE * key_rows + SMALL_LINE * len(_caption(scene)) + MARGIN


def _draw_footer(panel: Panel, scene: Scene) -> None:
    key_rows, key_columns = _key_grid(scene)
    if key_rows:
        panel.legend(
            handles=_keys(scene),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=key_columns,
            borderpad=0,
            borderaxespad=0,
            labelspacing=0.4,
            columnspacing=1,
        )
    below = (KEY_LINE * key_rows + MARGIN / 3) / scene.inches
    panel.write(0.5, -below, "\n".join(_caption(scene)), transform=panel.transAxes, va="top", color=CAPTION_INK)


def draw_scenes(title: str, notes: Iterable[str], scenes: Sequence[Scene]) -> Figure:
    """Draw scenes of one size side by side, each above its legend and its caption."""
    side = scenes[0].inches
    rows = ceil(len(scenes) / COLUMNS)
    columns = ceil(len(scenes) / rows)
    edge = max(MARGIN, (LEAST_WIDTH - columns * side) / 2)
    footer = max(map(_footer_height, scenes))
    between = footer + PANEL_TITLE
    margins = Margins(left=edge, right=edge, top=PANEL_TITLE, bottom=footer, across=2 * MARGIN, down=between)
    drawn, panels = framed(title, notes, (side, side), margins, rows, columns, squeeze=False)
    for panel, scene in zip(panels.flat, scenes, strict=False):
        _draw(panel, scene)
        _draw_footer(panel, scene)
    for unused in panels.flat[len(scenes) :]:
        unused.remove()
    return drawn
