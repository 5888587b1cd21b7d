"""Which irreps the runs on one group have learned."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from mechdihedral import tasks
from mechdihedral.errors import InputError
from mechdihedral.notes import counted
from mechdihedral.viz.canvas import PALETTE, Panel, literal
from mechdihedral.viz.labels import setting_label
from mechdihedral.viz.sweeps.runs import Runs

MOST_BARS = 3  # settings side by side; more are the rows of a map
MOST_NAMED = 40  # irreps along an axis; of more, only every few are named
MOST_LEVEL = 14  # names that fit without being turned
MOST_WRITTEN = 24  # columns of a map whose cells have room for their counts
BARS_WIDTH = 0.8  # of the space between two irreps
BARS_INCHES = 2.3
ROW_INCHES = 0.24
MAP_MARGIN_INCHES = 0.8


def _group_name(runs: Runs) -> str:
    return runs.values.get("view") or runs.values["group"]


def _irrep_names(settings: Sequence[Runs]) -> list[str]:
    """All of the group's, so that those never learned show too; for a table from a file, those that were found."""
    try:
        known = list(tasks.parse(_group_name(settings[0])).group.irreps)[1:]
    except InputError:
        known = []
    found = sorted({name for runs in settings for name in runs.clusters["irrep"]})
    return list(dict.fromkeys([*known, *found]))


def learned(runs: Runs, names: Sequence[str]) -> pd.Series:
    """For each irrep, the number of runs with a cluster of it. The forced clusters of a run at chance do not count."""
    measured = runs.measured
    at_chance = measured.index[measured["structured"].eq(False)] if "structured" in measured else []
    clusters = runs.clusters[~runs.clusters.index.isin(at_chance)]
    return clusters["irrep"].value_counts().reindex(names, fill_value=0)


def height(settings: Sequence[Runs]) -> float:
    """The inches that `draw` needs."""
    return BARS_INCHES if len(settings) <= MOST_BARS else MAP_MARGIN_INCHES + ROW_INCHES * len(settings)


def _label(runs: Runs, axes: Sequence[str]) -> str:
    return f"{setting_label(runs.chosen(axes))} ({counted(len(runs.measured), 'run')})"


def _bars(panel: Panel, settings: Sequence[Runs], axes: Sequence[str], names: Sequence[str]) -> None:
    from scipy.stats import binomtest  # slow to import, and no other figure needs it

    width = BARS_WIDTH / len(settings)
    for index, runs in enumerate(settings):
        total = len(runs.measured)
        counts = learned(runs, names).to_numpy()
        rates = counts / max(total, 1)
        reaches = None
        if total > 1:
            intervals = {count: binomtest(count, total).proportion_ci(method="wilson") for count in set(counts)}
            reaches = np.abs(np.reshape([intervals[count] for count in counts], (-1, 2)).T - rates)
        places = np.arange(len(names)) + width * (index + 0.5) - BARS_WIDTH / 2
        colour = PALETTE[index]
        whiskers = {"linewidth": 1, "ecolor": colour}
        panel.bar(places, rates, width, yerr=reaches, error_kw=whiskers, color=(colour, 0.55), label=_label(runs, axes))
    panel.set(ylim=(0, 1.03), ylabel="runs that learn it")
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    if len(settings) > 1:
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _map(panel: Panel, settings: Sequence[Runs], axes: Sequence[str], names: Sequence[str]) -> None:
    counts = np.array([learned(runs, names) for runs in settings])
    totals = np.array([len(runs.measured) or np.nan for runs in settings])
    has_room = len(names) <= MOST_WRITTEN
    image = panel.draw_cells(counts / totals[:, None], lambda *cell: str(counts[cell] or "") if has_room else "")
    panel.set_yticks(range(len(settings)), [_label(runs, axes) for runs in settings])
    panel.add_colour_bar(image, "runs that learn it", format=PercentFormatter(1))


def draw(panel: Panel, settings: Sequence[Runs], axes: Sequence[str]) -> None:
    """One group's irreps: bars with 95% intervals for a few settings, and a map for many.

    Args:
        panel: Where to draw.
        settings: Those of one group.
        axes: The settings that tell them apart.
    """
    names = _irrep_names(settings)
    title = f"Irreps of {literal(_group_name(settings[0]))}"
    if "view" in settings[0].values:
        title += f" in {literal(settings[0].values['group'])}"
    if not names:
        panel.set_axis_off()
        title += ": none is learned"
    elif len(settings) > MOST_BARS:
        _map(panel, settings, axes, names)
    else:
        _bars(panel, settings, axes, names)
        if len(settings) == 1:
            title += f" ({counted(len(settings[0].measured), 'run')})"
        if any(len(runs.measured) > 1 for runs in settings):
            title += ", with 95% intervals"
    every = len(names) // MOST_NAMED + 1
    turn = 90 if len(names) > MOST_LEVEL else 0
    panel.set_xticks(range(0, len(names), every), [literal(name) for name in names[::every]], rotation=turn)
    panel.set_title(title, loc="left")
