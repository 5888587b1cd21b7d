"""Figures over many runs, from the experiments' tables."""

import math
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mechdihedral.notes import counted
from mechdihedral.viz.canvas import (
    BLUE,
    GREY,
    LABEL_SIZE,
    SKY,
    SMALL_SIZE,
    VERMILLION,
    Figure,
    canvas,
    literal,
    series_style,
)
from mechdihedral.viz.labels import in_words, number_label

# Sizes are in inches.
LEAST_WIDTH = 6  # room for a title
TITLE_HEIGHT = 0.7
HEADROOM = 1.1  # an axis ends this far above its greatest value

LOWEST_SCORE = 0.5  # the bottom of a heat map's colours; a model with structure scores far above it
DARK_BELOW = 0.8  # the scores whose colour needs white text
HEATMAP_KEY = "✓ 100% after substitution     ○ 100% before it only     × a seed fell short of 100%"

MOST_COMPARISONS = 48  # rows that fit a page

JITTER = 0.15  # of the distance between two columns of points
LABEL_CHARACTERS = 18
SHARE_LIMITS = (-0.04, 1.04)


def rates(title: str, panels: Mapping[str, pd.DataFrame]) -> Figure:
    """How often each irrep is learned (bars, with 95% intervals), and with how many neurons (points).

    Args:
        title: The figure's title.
        panels: For each model, a row for each irrep, with the columns irrep, cosets, order, rate, low, high, neurons
            and seeds.
    """
    drawn, axes = _panels(title, len(panels), columns=2, size=(5.2, 3), share_y=True)
    for panel, (label, table) in zip(axes, panels.items(), strict=True):
        colours = np.where(table["cosets"] < table["order"], BLUE, SKY)
        panel.bar(table["irrep"], table["rate"], yerr=_errors(table, "rate"), color=colours, error_kw={"lw": 0.8})
        panel.set(ylabel="share of solved runs", ylim=(0, 1.03))
        panel.set_title(f"{in_words(label)} ({counted(table['seeds'].iloc[0], 'run')})", fontsize=LABEL_SIZE)
        panel.tick_params(axis="x", rotation=60)

        neurons = panel.twinx()
        (points,) = neurons.plot(table["irrep"], table["neurons"], "D", color=VERMILLION, markersize=4, label="neurons")
        points.set(markeredgecolor="white", markeredgewidth=0.5)
        neurons.set_ylabel("mean neurons", color=VERMILLION, fontsize=LABEL_SIZE)
        neurons.set_ylim(0, HEADROOM * np.nanmax([*table["neurons"], 1]))
        neurons.tick_params(labelsize=SMALL_SIZE)
        neurons.spines["top"].set_visible(False)
    keys = [
        Patch(color=BLUE, label="smaller graph (cosets)"),
        Patch(color=SKY, label="full-size graph"),
        points,
    ]
    drawn.figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=SMALL_SIZE)
    return drawn


def histograms(title: str, counts: Mapping[str, Int[np.ndarray, " _"]]) -> Figure:
    """How often each reflection is a cluster's generator.

    Args:
        title: The figure's title.
        counts: For each irrep, the number of clusters with the generator s·r^k, by k.
    """
    drawn, axes = _panels(f"{title}; dashed: uniform", len(counts), columns=4, size=(2.6, 2.2))
    for panel, (name, values) in zip(axes, counts.items(), strict=True):
        panel.bar(range(len(values)), values, color=BLUE)
        panel.axhline(values.mean(), color="black", linestyle="--", linewidth=0.8)
        panel.set(xlabel="k of the reflection srᵏ", ylabel="clusters", ylim=(0, HEADROOM * max(values.max(), 1)))
        panel.set_title(name, fontsize=LABEL_SIZE)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    return drawn


def distributions(title: str, panels: Mapping[str, Mapping[str, pd.Series]]) -> Figure:
    """Box plots over clusters.

    Args:
        title: The figure's title.
        panels: For each quantity, the values of each model's clusters.
    """
    drawn, axes = _panels(f"{title} (boxes over clusters)", len(panels), columns=4, size=(2.7, 2.4), share_y=True)
    for panel, (quantity, by_model) in zip(axes, panels.items(), strict=True):
        panel.boxplot(
            [values.to_numpy() for values in by_model.values()],
            orientation="horizontal",
            medianprops={"color": VERMILLION},
            flierprops={"markersize": 2},
        )
        panel.set_yticks(range(1, len(by_model) + 1), [in_words(model) for model in by_model])
        panel.set_xlabel(in_words(quantity))
    return drawn


def scaling(title: str, data: pd.DataFrame, curves: Mapping[str, Mapping[str, float]], threshold: float) -> Figure:
    """The number of clusters against n, with a logarithm and a power law fitted to it.

    Args:
        title: The figure's title.
        data: A row for each run and threshold, with the columns model, n, threshold and count.
        curves: For each model that has them, the laws' intercept, slope, scale and exponent.
        threshold: The least share at which the runs are drawn and were fitted. The others show as means.
    """
    panel_count = max(data["model"].nunique(), 1)
    drawn, axes = _panels(title, panel_count, columns=2, size=(5, 3.6), share_y=True)
    for panel, (model, rows) in zip(axes, data.groupby("model", sort=False), strict=False):
        for index, (cut, at_cut) in enumerate(rows.groupby("threshold")):
            means = at_cut.groupby("n")["count"].mean()
            panel.plot(means.index, means, linewidth=0.6, label=f"mean, share ≥ {cut:g}", **series_style(index))
        runs = rows[rows["threshold"] == threshold]
        panel.plot(runs["n"], runs["count"], "_", color=GREY, markersize=10, label=f"runs, share ≥ {threshold:g}")

        if model in curves:
            _draw_laws(panel, curves[model], np.geomspace(rows["n"].min(), rows["n"].max()))
        _label_sizes(panel, rows["n"], "irreps learned")
        panel.set_title(in_words(model), fontsize=LABEL_SIZE)
        panel.legend(frameon=False, fontsize=SMALL_SIZE)
    return drawn


def counts_by_penalty(title: str, data: pd.DataFrame) -> Figure:
    """A line for each penalty through the mean counts, with bars from the least to the greatest.

    Args:
        title: The figure's title.
        data: A row for each solved run, with the columns n, penalty and count.
    """
    drawn, panel = canvas(title, (), (6, 3.8))
    for index, (penalty, runs) in enumerate(data.groupby("penalty")):
        counts = runs.groupby("n")["count"].agg(["mean", "min", "max"])
        reach = [counts["mean"] - counts["min"], counts["max"] - counts["mean"]]
        label = f"λ = {penalty:.5f}".rstrip("0")
        panel.errorbar(counts.index, counts["mean"], reach, capsize=2, linewidth=1, label=label, **series_style(index))
    _label_sizes(panel, data["n"], "representations in a solved run")
    if not data.empty:
        panel.legend(frameon=False, title="mean and range", fontsize=SMALL_SIZE, title_fontsize=LABEL_SIZE)
    panel.set_ylim(0, None)
    return drawn


def heatmaps(title: str, data: pd.DataFrame, measures: Mapping[str, str]) -> Figure:
    """Scores over learning rates and penalties: a column of maps for each model, and a row for each measure.

    Args:
        title: The figure's title.
        data: A row for each cell, with the columns model, learning_rate, penalty, seeds, solved, substituted and the
            measures.
        measures: Each measure's column, and its label.
    """
    models = list(data.groupby("model", sort=False))
    width = max(2.7 * len(models) + 0.8, LEAST_WIDTH)
    height = 2.2 * len(measures) + 1
    drawn, axes = canvas(title, (), (width, height), len(measures), len(models), squeeze=False)
    for row, (measure, label) in zip(axes, measures.items(), strict=True):
        for panel, (model, cells) in zip(row, models, strict=True):
            image = _draw_heatmap(panel, cells, measure)
            panel.set_title(in_words(model), fontsize=LABEL_SIZE)
        row[-1].add_colour_bar(image, f"{in_words(label)}, layer 0", extend="min")
    drawn.figure.supxlabel(HEATMAP_KEY, fontsize=SMALL_SIZE)
    return drawn


def sharing_study(title: str, widths: pd.DataFrame, alignments: pd.DataFrame) -> Figure:
    """Draw each run as a point, with the means of the runs and of their nulls.

    Args:
        title: The experiment's.
        widths: For each run its "width", the "value" of the share of neurons in common, and its "null".
        alignments: For each run the "partner" that a cluster is set against, the alignment's "value", and its "null".

    Returns:
        A panel for each.
    """
    drawn, (left, right) = canvas(title, (), (9, 3.8), 1, 2)
    _draw_runs(left, widths, "width", "neurons in the layer", "share of the neurons in common")
    _draw_runs(right, alignments, "partner", "", "alignment with S4's D3 cluster")
    drawn.figure.legend(
        *left.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=SMALL_SIZE
    )
    return drawn


def comparisons(title: str, table: pd.DataFrame) -> Figure:
    """Our figures with their intervals, beside the paper's. Those outside 0 to 1 are left to the table.

    Args:
        title: The figure's title.
        table: A row for each figure, with the columns quantity, paper, ours, low and high.
    """
    numbers = {name: pd.to_numeric(table[name], errors="coerce") for name in ("paper", "ours", "low", "high")}
    table = table.assign(**numbers)
    on_scale = table["ours"].between(0, 1) & ~(table["paper"] > 1)
    shown = table[on_scale].head(MOST_COMPARISONS)
    shown = shown.assign(low=shown["low"].clip(lower=0), high=shown["high"].clip(upper=1))
    if len(shown) < len(table):
        title += f" ({len(shown)} of the table's {len(table)} rows)"

    drawn, axes = canvas(title, (), (8.5, 1.5 + 0.22 * len(shown)))
    places = np.arange(len(shown))
    errors = _errors(shown, "ours")
    axes.errorbar(shown["ours"], places, xerr=errors, fmt="o", markersize=4, label="ours, with 95% interval")
    axes.plot(shown["paper"], places, "x", color=VERMILLION, label="paper")
    axes.set_yticks(places, [in_words(quantity) for quantity in shown["quantity"]])
    axes.set(xlabel="value", ylim=(len(shown) - 0.3, -0.7))  # the first row on top
    axes.grid(axis="y", color="#eeeeee")
    drawn.figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=SMALL_SIZE)
    return drawn


def _panels(
    title: str, count: int, *, columns: int, size: tuple[float, float], share_y: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of about `size`, in rows of at most `columns`."""
    rows = math.ceil(count / columns)
    columns = min(count, columns)
    width = max(size[0] * columns, LEAST_WIDTH)
    height = size[1] * rows + TITLE_HEIGHT
    drawn, axes = canvas(title, (), (width, height), rows, columns, squeeze=False, sharey=share_y)
    panels = list(axes.ravel())
    for spare in panels[count:]:
        spare.remove()
    return drawn, panels[:count]


def _errors(table: pd.DataFrame, name: str) -> Float[np.ndarray, "2 row"]:
    """How far each interval reaches below and above the column `name`; 0 where there is none."""
    reaches = np.array([table[name] - table["low"], table["high"] - table[name]], dtype=float)
    return np.nan_to_num(reaches).clip(min=0)


def _label_sizes(panel: Axes, n: pd.Series, ylabel: str) -> None:
    sizes = sorted(set(n))
    panel.set_xscale("log", base=2)
    panel.set_xticks(sizes, [str(size) for size in sizes])
    panel.set(xlabel="n of Dₙ", ylabel=ylabel)


def _draw_laws(panel: Axes, fit: Mapping[str, float], n: Float[np.ndarray, " point"]) -> None:
    logarithm = fit["intercept"] + fit["slope"] * np.log2(n)
    power = fit["scale"] * n ** fit["exponent"]
    panel.plot(n, logarithm, "k-", label="logarithm")
    panel.plot(n, power, "k:", label=f"power law, exponent {fit['exponent']:.2f}")


def _draw_heatmap(panel: Axes, cells: pd.DataFrame, measure: str) -> AxesImage:
    grid = cells.pivot(index="learning_rate", columns="penalty")
    all_solved = (grid["solved"] == grid["seeds"]).to_numpy()
    all_substituted = (grid["substituted"] == grid["seeds"]).to_numpy()
    scores = np.where(all_solved, grid[measure], np.nan)
    image = panel.imshow(scores, origin="lower", cmap="viridis", vmin=LOWEST_SCORE, vmax=1, aspect="auto")
    for (row, column), score in np.ndenumerate(scores):
        mark = "✓" if all_substituted[row, column] else "○"
        if not all_solved[row, column]:
            text = "×"
        elif np.isnan(score):
            text = f"{mark} n/a"
        else:
            text = f"{mark} {score:.2f}"
        colour = "white" if score < DARK_BELOW else "black"
        panel.text(column, row, text, ha="center", va="center", fontsize=SMALL_SIZE, color=colour)
    penalties = grid[measure].columns
    panel.set_xticks(range(len(penalties)), [number_label(penalty) for penalty in penalties])
    panel.set_yticks(range(len(grid.index)), [number_label(rate) for rate in grid.index])
    panel.set(xlabel="penalty", ylabel="learning rate")
    return image


def _draw_runs(panel: Axes, runs: pd.DataFrame, by: str, across: str, up: str) -> None:
    places, labels = pd.factorize(runs[by])
    offsets = np.random.default_rng(0).uniform(-JITTER, JITTER, len(runs))
    means = runs.groupby(places)[["value", "null"]].mean()
    panel.plot(places + offsets, runs["value"], "o", color=BLUE, markersize=3, alpha=0.5, label="a run")
    panel.plot(means.index, means["value"], "_", color="black", markersize=18, label="the mean")
    panel.plot(means.index, means["null"], "x", color=GREY, markersize=7, label="by chance")
    panel.set_xticks(range(len(labels)), [literal(textwrap.fill(str(label), LABEL_CHARACTERS)) for label in labels])
    panel.set(xlim=(-0.5, max(len(labels), 1) - 0.5), ylim=SHARE_LIMITS)
    panel.set_xlabel(across, fontsize=LABEL_SIZE)
    panel.set_ylabel(up, fontsize=LABEL_SIZE)
