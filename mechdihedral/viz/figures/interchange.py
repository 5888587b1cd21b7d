"""How much of each cluster's interchange Algorithm 1 predicts."""

import numpy as np

from mechdihedral.probes import Interchange
from mechdihedral.viz.canvas import BLUE, GREY, ORANGE, Figure, Margins, framed, room_for

MARKS = {
    "r2_with_answer": {"label": "with the answer term", "color": ORANGE, "marker": "D", "markerfacecolor": "none"},
    "r2": {"label": "by Algorithm 1", "color": BLUE, "marker": "o"},
    "null": {"label": "by chance (from the wrong input)", "color": GREY, "marker": "x"},
}
ROW_INCHES = 0.28


def interchange(result: Interchange) -> Figure:
    """Draw the share of the logits' change that is predicted, beside its null.

    Args:
        result: From `probes.interchange`.

    Returns:
        A row of marks for each cluster.
    """
    margins = Margins(left=room_for(result), bottom=0.8)
    drawn, panel = framed(result.title, result.notes, (6, ROW_INCHES * (len(result) + 1)), margins)
    rows = np.arange(len(result))
    for score, style in MARKS.items():
        panel.plot([getattr(cluster, score) for cluster in result.values()], rows, linestyle="none", **style)
    for bound in (0, 1):
        panel.axvline(bound, color="black", linewidth=0.6, zorder=0)
    panel.name_rows(result)
    panel.set(ylim=(len(result) - 0.4, -0.6), xlabel="share of the change in the logits that is predicted (R²)")
    drawn.legend(ncols=len(MARKS))
    return drawn
