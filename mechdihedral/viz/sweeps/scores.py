"""A score against one axis of a sweep: a point for each run, and a line through the means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from mechdihedral.viz.canvas import GREY, PALETTE, Panel, series_style
from mechdihedral.viz.labels import column_label, setting_label, value_label
from mechdihedral.viz.sweeps.runs import SOLVED, Runs, differing, grouped, place

LOG_FROM = 8  # the ratio of an axis's ends from which it is logarithmic
MOST_TICKS = 6  # of a numeric axis that are named by their values
LEVEL_CHARACTERS = 24  # in all of an axis's names, beyond which they are turned
DODGE = 0.5  # of the space between two categories, over which their series are spread
LEAST_SPAN = 0.05  # of a score from 0 to 1, so that rounding errors do not fill the panel

Style = dict[str, Any]  # keywords for matplotlib's `plot`


class _Scale:
    """Where an axis's values stand: numbers at themselves, and anything else one step apart."""

    def __init__(self, settings: Sequence[Runs], axis: str) -> None:
        self.axis = axis
        if axis == "seed":
            self.values = sorted({seed for runs in settings for seed in runs.every_run["seed"]})
        else:
            ordered = sorted(settings, key=lambda runs: place(runs.values, axis))
            self.values = [alike[0].values.get(axis) for alike in grouped(ordered, [axis])]
        self.is_numeric = all(type(value) in (int, float) for value in self.values)

    def at(self, value: Any) -> float:  # noqa: ANN401
        return value if self.is_numeric else self.values.index(value)

    def mark(self, panel: Panel) -> None:
        """Give a panel this scale, with its ticks and label."""
        panel.set_xlabel(column_label(self.axis))
        if not self.is_numeric:
            panel.set_xlim(-0.5, len(self.values) - 0.5)
        elif self.axis != "seed" and 0 < self.values[0] <= self.values[-1] / LOG_FROM:
            panel.set_xscale("log")
            panel.xaxis.set_minor_locator(NullLocator())
        shown = self.values[:: (len(self.values) - 1) // MOST_TICKS + 1] if self.is_numeric else self.values
        names = [value_label(value) for value in shown]
        turned: dict[str, Any] = {"rotation": 45, "ha": "right"} if len("".join(names)) > LEVEL_CHARACTERS else {}
        panel.set_xticks([self.at(value) for value in shown], names, **turned)
        panel.update_datalim([(self.at(value), 0) for value in self.values], updatey=False)  # also where runs failed


def _style(index: int, count: int) -> Style:
    """More series than there are colours are all grey."""
    return series_style(index) if count <= len(PALETTE) else {"color": GREY, "marker": "o", "markersize": 3}


def _draw_series(panel: Panel, series: Sequence[Runs], score: str, scale: _Scale, shift: float, style: Style) -> None:
    by_seed = scale.axis == "seed"
    colour = style["color"]
    means = []
    for runs in sorted(series, key=lambda runs: place(runs.values, scale.axis)):
        rows = runs.scores(score)
        x = scale.at(runs.values.get(scale.axis)) + shift
        points = np.column_stack([rows["seed"] if by_seed else np.full(len(rows), x), rows["score"]])
        solved = rows["status"].isin(SOLVED)
        panel.plot(*points[solved].T, ".", color=colour, alpha=1 if by_seed else 0.35, markeredgewidth=0)
        panel.plot(*points[~solved].T, "x", color=colour, markersize=4, markeredgewidth=0.8)
        if by_seed and rows["null"].notna().any():
            panel.axhline(rows["null"].mean(), color=colour, linestyle=":", linewidth=1)
        means.append((x, rows["score"].mean(), rows["null"].mean()))
    if not by_seed:
        places, scores, controls = np.transpose(means)
        panel.plot(places, scores, linewidth=1.2 if scale.is_numeric else 0, **style)
        panel.plot(places, controls, "_", linestyle=":" if scale.is_numeric else "", color=colour, linewidth=1)


def _finish_scores(panel: Panel, score: str) -> None:
    panel.set_title(column_label(score), loc="left")
    low, high = panel.dataLim.intervaly
    if not np.isfinite(low):
        panel.set_yticks([])
        panel.write(0.5, 0.5, "not measured", transform=panel.transAxes, color=GREY)
    elif low >= 0 and high <= 1 and high - low < LEAST_SPAN:
        bottom = max(high - LEAST_SPAN, 0)
        panel.set_ylim(bottom - LEAST_SPAN / 10, bottom + LEAST_SPAN * 1.1)
    elif high > 1:
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1 if high == low else 2))


def draw(
    panels: Sequence[Panel], settings: Sequence[Runs], scores: Sequence[str], axis: str, axes: Sequence[str]
) -> None:
    """Each score against one axis, with a series for each combination of the other axes.

    Args:
        panels: One for each score. The legend goes beside the last.
        settings: The whole sweep's.
        scores: What to draw.
        axis: A setting, or "seed".
        axes: Every setting that varied.
    """
    every_series = grouped(settings, [other for other in axes if other != axis])
    # Where the folder is not a full grid, a setting may have been tried at only one value of this axis.
    compared = [series for series in every_series if len(series) > 1] or every_series
    others = differing([series[0] for series in compared], [other for other in axes if other != axis])
    scale = _Scale([runs for series in compared for runs in series], axis)
    styles = [_style(index, len(compared)) for index in range(len(compared))]
    shifts = (np.arange(len(compared)) - (len(compared) - 1) / 2) * (0 if scale.is_numeric else DODGE / len(compared))
    for panel, score in zip(panels, scores, strict=True):
        for series, shift, style in zip(compared, shifts, styles, strict=True):
            _draw_series(panel, series, score, scale, shift, style)
        scale.mark(panel)
        panel.autoscale_view()
        _finish_scores(panel, score)

    labels = [setting_label(series[0].chosen(others)) for series in compared]
    if len(compared) > len(PALETTE):
        labels = [f"{len(compared)} settings of\n" + ",\n".join(map(column_label, others))]
    elif len(compared) == 1:  # what it holds fixed, if anything
        labels = [setting_label(compared[0][0].chosen(other for other in axes if other != axis))]
    keys = [Line2D([], [], label=label, **style) for label, style in zip(labels, styles, strict=False) if label]
    if keys:
        panels[-1].legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1))
