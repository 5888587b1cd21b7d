"""The ablation table as bars."""

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mechdihedral.notes import percent
from mechdihedral.probes import AblationTable
from mechdihedral.probes.logits.performance import has_sides
from mechdihedral.viz.canvas import BLUE, GREEN, GREY, ORANGE, VERMILLION, Figure, Margins, framed, room_for

COLOURS = {"baseline": GREY, "fits": GREEN, "control": VERMILLION, "without": BLUE, "only": ORANGE}
LABELS = {"accuracy": "accuracy", "loss": "mean loss", "margin": "mean margin"}
PANEL_INCHES = 2.0
BAR_INCHES = 0.24


def _number(measure: str, value: float) -> str:
    return percent(value) if measure == "accuracy" else f"{value:z.2f}".replace("-", "−")


def ablation(table: AblationTable) -> Figure:
    """Draw each intervention's scores, as its table prints them.

    Args:
        table: From `probes.ablation`.

    Returns:
        Panels of the accuracy, the loss and the margin. Where the split is known, a bar is the test rows and a tick
        the training rows. Otherwise a bar is the whole table.
    """
    frame = table.to_frame()
    by_side = has_sides(table.rows[0].scores)
    colours = [COLOURS[row.kind] for row in table.rows]
    places = np.arange(len(frame))
    title = table.title if by_side else f"{table.title}, over the whole table"
    names = [row.name for row in table.rows]
    margins = Margins(left=room_for(names), right=0.65, bottom=0.8 if by_side else 0.5)
    drawn, axes = framed(title, table.notes, (PANEL_INCHES, BAR_INCHES * len(names)), margins, columns=3)
    for panel, (measure, label) in zip(axes, LABELS.items(), strict=True):
        values = frame[f"test_{measure}" if by_side else measure]
        panel.barh(places, values, color=colours)
        if by_side:
            panel.plot(frame[f"train_{measure}"], places, "|", color="black", markersize=8, label="training rows")
        for place, value in zip(places, values, strict=True):
            panel.write(1.03, place, _number(measure, value), transform=panel.get_yaxis_transform(), ha="left")
        panel.set(xlabel=label, ylim=(len(frame) - 0.4, -0.6), yticks=[])
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5]))
    accuracy_panel, _, margin_panel = axes
    accuracy_panel.name_rows(names)
    accuracy_panel.set_xlim(0, 1.02)
    accuracy_panel.xaxis.set_major_formatter(PercentFormatter(1))
    margin_panel.axvline(0, color=GREY, linewidth=0.6)
    if by_side:
        keys = [Patch(color=GREY, label="bars and numbers: test rows"), *accuracy_panel.lines]
        drawn.legend(keys, ncols=2)
    return drawn
