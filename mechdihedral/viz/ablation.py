"""The ablation table as bars."""

import numpy as np

from mechdihedral.notes import percent
from mechdihedral.probes import AblationTable
from mechdihedral.viz.canvas import BLUE, GREEN, GREY, ORANGE, VERMILLION, Figure, canvas

COLOURS = {"baseline": GREY, "fits": GREEN, "control": VERMILLION, "without": BLUE, "only": ORANGE}
LABELS = {"accuracy": "accuracy", "loss": "mean loss", "margin": "mean margin"}
HEADING_INCHES = 1.3
BAR_INCHES = 0.24


def ablation(table: AblationTable) -> Figure:
    """Draw each intervention's scores over the whole table.

    Args:
        table: From `probes.ablation`.

    Returns:
        Panels of the accuracy, the loss and the margin, with a bar for each intervention.
    """
    frame = table.to_frame()
    colours = [COLOURS[row.kind] for row in table.rows]
    size = (9, HEADING_INCHES + BAR_INCHES * len(frame))
    drawn, axes = canvas(f"{table.title}, over the whole table", table.notes, size, 1, 3, sharey=True)
    for panel, (measure, label) in zip(axes, LABELS.items(), strict=True):
        bars = panel.barh(frame["intervention"], frame[measure], color=colours)
        texts = [percent(value) if measure == "accuracy" else f"{value:.3g}" for value in frame[measure]]
        panel.bar_label(bars, texts, fontsize=7, padding=2)
        panel.set_xlabel(label)
        panel.margins(x=0.25, y=0.01)
    accuracy_panel, _, margin_panel = axes
    accuracy_panel.set(xlim=(0, 1.22), xticks=np.linspace(0, 1, 5))  # room for the text beside a full bar
    accuracy_panel.invert_yaxis()
    margin_panel.axvline(0, color="black", linewidth=0.6)
    return drawn
