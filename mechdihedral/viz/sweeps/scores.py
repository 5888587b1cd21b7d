"""A score against one axis of a sweep: a point for each run, and a line through the means."""

from collections.abc import Sequence
from dataclasses import dataclass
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
CONTROLS = {"fits_accuracy": "control_accuracy"}  # any other score's null ends in _null


@dataclass(frozen=True)
class Score:
    """A column of runs.csv, or one of clusters.csv that is averaged over each run's clusters."""

    name: str
    of_clusters: bool

    @property
    def null(self) -> str:
        """The column of its control, which a table may not have."""
        return CONTROLS.get(self.name, f"{self.name}_null")


@dataclass(frozen=True, kw_only=True)
class _Scale:
    """Where an axis's values stand: numbers at themselves, and anything else one step apart."""

    values: list[Any]
    is_numeric: bool

    @classmethod
    def of(cls, settings: Sequence[Runs], axis: str) -> "_Scale":
        if axis == "seed":
            return cls(values=sorted({seed for runs in settings for seed in runs.every_run["seed"]}), is_numeric=True)
        ordered = sorted((alike[0].values for alike in grouped(settings, [axis])), key=lambda row: place(row, axis))
        values = [row.get(axis) for row in ordered]
        return cls(values=values, is_numeric=all(type(value) in (int, float) for value in values))

    def at(self, value: Any) -> float:  # noqa: ANN401
        return value if self.is_numeric else self.values.index(value)

    def mark(self, panel: Panel, axis: str) -> None:
        """Give a panel this scale, with its ticks and label."""
        panel.set_xlabel(column_label(axis))
        if not self.is_numeric:
            panel.set_xlim(-0.5, len(self.values) - 0.5)
        elif axis != "seed" and 0 < self.values[0] <= self.values[-1] / LOG_FROM:
            panel.set_xscale("log")
            panel.xaxis.set_minor_locator(NullLocator())
        shown = self.values[:: (len(self.values) - 1) // MOST_TICKS + 1] if self.is_numeric else self.values
        names = [value_label(value) for value in shown]
        turned: dict[str, Any] = {"rotation": 45, "ha": "right"} if len("".join(names)) > LEVEL_CHARACTERS else {}
        panel.set_xticks([self.at(value) for value in shown], names, **turned)
        panel.update_datalim([(self.at(value), 0) for value in self.values], updatey=False)  # also where runs failed


def _style(index: int, count: int) -> dict[str, Any]:
    """More series than there are colours are all grey."""
    return series_style(index) if count <= len(PALETTE) else {"color": GREY, "marker": "o", "markersize": 3}


def _draw_series(
    panel: Panel, series: Sequence[Runs], score: Score, axis: str, scale: _Scale, shift: float, style: dict[str, Any]
) -> None:
    means = []
    for runs in sorted(series, key=lambda runs: place(runs.values, axis)):
        values = runs.score(score.name, of_clusters=score.of_clusters)
        nulls = runs.score(score.null, of_clusters=score.of_clusters)
        rows = runs.every_run.loc[values.index]
        x = scale.at(runs.values.get(axis)) + shift
        xs = rows["seed"].to_numpy() if axis == "seed" else np.full(len(rows), x)
        solved = rows["status"].isin(SOLVED).to_numpy()
        opacity = 1 if axis == "seed" else 0.35
        panel.plot(xs[solved], values[solved], ".", color=style["color"], alpha=opacity, markeredgewidth=0)
        panel.plot(xs[~solved], values[~solved], "x", color=style["color"], markersize=4, markeredgewidth=0.8)
        if axis == "seed" and len(nulls):
            panel.axhline(nulls.mean(), color=style["color"], linestyle=":", linewidth=1)
        means.append((x, values.mean(), nulls.mean()))
    if axis != "seed":
        places, scores, controls = np.transpose(means)
        panel.plot(places, scores, linewidth=1.2 if scale.is_numeric else 0, **style)
        panel.plot(places, controls, "_", linestyle=":" if scale.is_numeric else "", color=style["color"], linewidth=1)


def _finish_scores(panel: Panel, score: Score) -> None:
    panel.set_title(column_label(score.name), loc="left")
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
    panels: Sequence[Panel], settings: Sequence[Runs], scores: Sequence[Score], axis: str, axes: Sequence[str]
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
    scale = _Scale.of([runs for series in compared for runs in series], axis)
    styles = [_style(index, len(compared)) for index in range(len(compared))]
    shifts = (np.arange(len(compared)) - (len(compared) - 1) / 2) * (0 if scale.is_numeric else DODGE / len(compared))
    for panel, score in zip(panels, scores, strict=True):
        for series, shift, style in zip(compared, shifts, styles, strict=True):
            _draw_series(panel, series, score, axis, scale, shift, style)
        scale.mark(panel, axis)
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
