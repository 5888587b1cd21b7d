"""Figure 7 for print."""

from math import ceil

import numpy as np
from jaxtyping import Float, Int
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from mechdihedral.groups import Dihedral
from mechdihedral.probes import Decomposition
from mechdihedral.probes.logits.contributions import REST
from mechdihedral.viz.canvas import BLUE, GREY, LABEL_SIZE, SMALL_SIZE, VERMILLION, Figure, Panel, canvas, literal
from mechdihedral.viz.names import raised
from mechdihedral.viz.reporting.explorer import Order

COLOURS = LinearSegmentedColormap.from_list("logits", [VERMILLION, "white", BLUE])
WIDTH_INCHES = 9.0
ROW_INCHES = 0.4
LABELS_INCHES = 0.3  # under a row that has labels
FRAME_INCHES = 1.6  # for the title, the margins and the key
KEY_INCHES = 0.55
UPRIGHT_LETTERS = 5  # in the longest name that is not turned on its side
ROW_LETTERS = 130  # that fit along a row
TURNED_LABELS = 48  # likewise
BAND = (-0.5, 0.5)  # the height of the cells
UNDERLINE = (-0.86, -0.64)


def _draw_cells(panel: Panel, values: Float[np.ndarray, " answer"], reach: float) -> AxesImage:
    count = len(values)
    extent = (-0.5, count - 0.5, *BAND)
    image = panel.imshow(values[None], cmap=COLOURS, vmin=-reach, vmax=reach, extent=extent, aspect="auto")
    image.set_interpolation("none")
    panel.add_patch(Rectangle((-0.5, BAND[0]), count, 1, fill=False, edgecolor="#cccccc", linewidth=0.5, clip_on=False))
    panel.set(xlim=(-0.5, count - 0.5), ylim=(UNDERLINE[0] - 0.04, BAND[1] + 0.04), xticks=[], yticks=[])
    panel.spines[:].set_visible(False)
    return image


def _underline(panel: Panel, places: Int[np.ndarray, " _"], colour: str) -> None:
    low, high = UNDERLINE
    panel.bar(places, high - low, width=1, bottom=low, color=colour, linewidth=0)


def _label_classes(panel: Panel, parts: Decomposition, classes: Int[np.ndarray, " answer"]) -> None:
    """Evenly spaced classes, among them the answer. Long names are turned on their side, so that more of them fit."""
    widest = max(len(raised(name)) for name in parts.elements)
    upright = widest <= UPRIGHT_LETTERS
    stride = ceil(len(classes) / (ROW_LETTERS // (widest + 1) if upright else TURNED_LABELS))
    answer = int(np.flatnonzero(classes == parts.answer)[0])
    places = np.arange(answer % stride, len(classes), stride)
    labels = [literal(parts.elements[element]) for element in classes[places]]
    panel.set_xticks(places, labels, rotation=0 if upright else 90)
    panel.tick_params(axis="x", length=0 if stride == 1 else 2, pad=3)


def _draw_vote(panel: Panel, parts: Decomposition, name: str, classes: Int[np.ndarray, " answer"]) -> None:
    left = parts.candidates[name]
    _underline(panel, np.flatnonzero(np.isin(classes, parts.votes[name])), "#bbbbbb")
    _underline(panel, np.flatnonzero(np.isin(classes, left)), "black")
    misses = name in parts.misses
    text = f"{len(left)} left, misses" if misses else f"{len(left)} left"
    _write_beside(panel, text, VERMILLION if misses else "black")


def _write_beside(panel: Panel, text: str, colour: str) -> None:
    panel.write(1.012, 0, text, transform=panel.get_yaxis_transform(), ha="left", size=LABEL_SIZE, color=colour)


def _draw_row(panel: Panel, parts: Decomposition, name: str, reach: float, order: Order) -> AxesImage:
    group = parts.parts.group
    values = parts.logits if name == "total" else parts.rows[name]
    in_steps = order == "steps" and name in parts.votes
    classes = parts.parts.votes[name].order(0) if in_steps else np.arange(len(values))
    image = _draw_cells(panel, values[classes], reach)
    panel.write(-0.012, 0, name, transform=panel.get_yaxis_transform(), ha="right", size=LABEL_SIZE)
    if isinstance(group, Dihedral) and not group.half[classes[: group.n]].any():
        panel.vlines(group.n - 0.5, *BAND, color=GREY, linewidth=0.8)
    answer = np.flatnonzero(classes == parts.answer)[0]
    panel.add_patch(Rectangle((answer - 0.5, BAND[0]), 1, 1, fill=False, linewidth=1.2, clip_on=False, zorder=3))
    if name in parts.votes:
        _draw_vote(panel, parts, name, classes)
    elif name not in (REST, "total"):
        _write_beside(panel, "too faint to vote", GREY)
    if name == "total":
        _write_beside(panel, f"answers {parts.elements[parts.prediction]}", "black")
    if in_steps or name == "total":
        _label_classes(panel, parts, classes)
    return image


def draw_still(parts: Decomposition, order: Order) -> Figure:
    """A strip of cells for each row. The rows share one colour scale, and the total, which is larger, has its own."""
    rows = list(parts.rows)
    labelled = len(parts.votes) + 1 if order == "steps" else 1
    title = f"{parts.title}, by {parts.by}  ({parts.model})"
    height = FRAME_INCHES + ROW_INCHES * (len(rows) + 1) + LABELS_INCHES * labelled
    drawn, axes = canvas(title, parts.notes, (WIDTH_INCHES, height), len(rows) + 1, 1)
    key_height = KEY_INCHES / drawn.figure.get_figheight()
    drawn.figure.set_layout_engine("constrained", rect=(0, key_height, 1, 1 - key_height))
    *row_panels, total_panel = axes
    row_reach = max(float(np.abs(values).max()) for values in parts.rows.values()) or 1.0
    for name, panel in zip(rows, row_panels, strict=True):
        row_image = _draw_row(panel, parts, name, row_reach, order)
    total_image = _draw_row(total_panel, parts, "total", float(np.abs(parts.logits).max()) or 1.0, order)

    for image, label, left in ((row_image, "a row's part of the logit", 0.05), (total_image, "the total logit", 0.23)):
        _add_scale(drawn, image, label, left)
    keys = [
        Patch(fill=False, linewidth=1.2, label="the right answer"),
        Line2D([], [], color="#bbbbbb", linewidth=4, label=f"the {parts.by}'s vote"),
        Line2D([], [], color="black", linewidth=4, label="left by all votes so far"),
    ]
    drawn.legend(keys, "lower right", ncols=3, columnspacing=1.2)
    return drawn


def _add_scale(drawn: Figure, image: AxesImage, label: str, left: float) -> None:
    """A small colour bar in the figure's lower left corner, beside the key."""
    height = drawn.figure.get_figheight()
    bar_panel = drawn.figure.add_axes((left, 0.2 / height, 0.14, 0.06 / height))
    bar = drawn.figure.colorbar(image, cax=bar_panel, orientation="horizontal")
    bar.outline.set_linewidth(0.4)
    bar_panel.tick_params(labelsize=SMALL_SIZE, length=2, pad=1)
    bar_panel.set_title(label, fontsize=SMALL_SIZE, pad=2)
