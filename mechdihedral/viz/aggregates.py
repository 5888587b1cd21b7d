"""Figures over many runs, from the experiments' tables."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mechdihedral.viz.canvas import BLUE, GREY, SKY, VERMILLION, Figure, canvas, series_style


def _panels(title: str, count: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, Any]:
    rows, columns = -(-count // columns), min(count, columns)
    total = (max(size[0] * columns, 6), size[1] * rows + 0.7)
    drawn, axes = canvas(title, (), total, rows, columns, squeeze=False, **options)
    return drawn, axes.ravel()


def rates(title: str, panels: dict[str, pd.DataFrame]) -> Figure:
    """How often each irrep is learned (bars, with 95% intervals), and with how many neurons (points)."""
    drawn, axes = _panels(title, len(panels), 2, (5.2, 3), sharey=True)
    for panel, (label, table) in zip(axes, panels.items(), strict=False):
        errors = np.abs([table["rate"] - table["low"], table["high"] - table["rate"]])
        colours = np.where(table["cosets"] < table["order"], BLUE, SKY)
        panel.bar(table["irrep"], table["rate"], yerr=errors, color=colours, error_kw={"linewidth": 0.8})
        panel.set(ylabel="share of runs", ylim=(0, 1.03))
        panel.set_title(f"{label} ({table['seeds'].iloc[0]} seeds)", fontsize=10)
        panel.tick_params(axis="x", rotation=60)
        counts = panel.twinx()
        (points,) = counts.plot(
            table["irrep"], table["neurons"], "D", color=VERMILLION, markersize=4, mec="white", mew=0.5
        )
        counts.set_ylabel("mean neurons", color=VERMILLION)
        counts.set_ylim(0, 1.1 * np.nanmax([*table["neurons"], 1]))
        counts.tick_params(labelsize=8)
        counts.spines["top"].set_visible(False)
    keys = ([Patch(color=BLUE), Patch(color=SKY), points], ["smaller graph (cosets)", "full-size graph", "neurons"])
    drawn.figure.legend(*keys, loc="outside lower center", ncols=3, frameon=False)
    return drawn


def histograms(title: str, counts: dict[str, np.ndarray]) -> Figure:
    drawn, axes = _panels(f"{title}; dashed: uniform", len(counts), 4, (2.6, 2.2))
    for panel, (name, values) in zip(axes, counts.items(), strict=False):
        panel.bar(range(len(values)), values, color=BLUE)
        panel.axhline(values.mean(), color="black", linestyle="--", linewidth=0.8)
        panel.set(xlabel="k of sr^k", ylabel="clusters", ylim=(0, max(values.max(), 1) * 1.1))
        panel.set_title(name, fontsize=10)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    return drawn


def distributions(title: str, panels: dict[str, dict[str, pd.Series]]) -> Figure:
    drawn, axes = _panels(f"{title} (boxes over clusters)", len(panels), 4, (2.7, 2.4), sharey=True)
    for panel, (name, samples) in zip(axes, panels.items(), strict=False):
        style = {"medianprops": {"color": VERMILLION}, "flierprops": {"markersize": 2}}
        panel.boxplot([values.to_numpy() for values in samples.values()], orientation="horizontal", **style)
        panel.set_xlabel(name)
    axes[0].set_yticks(range(1, len(samples) + 1), list(samples))
    return drawn


def scaling(title: str, data: pd.DataFrame, curves: dict[str, dict[str, float]], threshold: float) -> Figure:
    """For each model, the runs and both fits at `threshold`, and the mean count at the other thresholds."""
    drawn, axes = _panels(title, max(data["model"].nunique(), 1), 2, (5, 3.6), sharey=True)
    for panel, (model, part) in zip(axes, data.groupby("model", sort=False), strict=False):
        for index, (cut, rows) in enumerate(part.groupby("threshold")):
            means = rows.groupby("n")["count"].mean()
            panel.plot(means.index, means, linewidth=0.6, label=f"mean, share ≥ {cut:g}", **series_style(index))
        runs, n = part[part["threshold"] == threshold], np.geomspace(part["n"].min(), part["n"].max())
        panel.plot(runs["n"], runs["count"], "_", color=GREY, markersize=10, label=f"runs, share ≥ {threshold:g}")
        if fit := curves.get(str(model)):
            panel.plot(n, fit["intercept"] + fit["slope"] * np.log2(n), "k-", label="logarithm")
            panel.plot(n, fit["scale"] * n ** fit["exponent"], "k:", label=f"power law, exponent {fit['exponent']:.2f}")
        panel.set_xscale("log", base=2)
        panel.set_xticks(sorted(set(part["n"])), map(str, sorted(set(part["n"]))))
        panel.set(xlabel="n", ylabel="representations", title=str(model))
        panel.legend(frameon=False, fontsize=7)
    return drawn


def heatmaps(title: str, data: pd.DataFrame, measures: dict[str, str]) -> Figure:
    models = list(data.groupby("model", sort=False))
    size = (max(2.7 * len(models) + 0.8, 6), 2.2 * len(measures) + 1)
    drawn, axes = canvas(title, (), size, len(measures), len(models), squeeze=False)
    for panels, (name, label) in zip(axes, measures.items(), strict=True):
        for panel, (model, part) in zip(panels, models, strict=True):
            grid = part.pivot(index="learning_rate", columns="penalty")
            solved, kept = ((grid[count] == grid["seeds"]).to_numpy() for count in ("solved", "substituted"))
            values = np.where(solved, grid[name], np.nan)
            image = panel.imshow(values, origin="lower", cmap="viridis", vmin=0.5, vmax=1, aspect="auto")
            for (row, col), value in np.ndenumerate(values):
                text = f"{'✓' if kept[row, col] else '○'} {value:.2f}" if solved[row, col] else "×"
                panel.text(
                    col, row, text, ha="center", va="center", fontsize=8, color="white" if value < 0.8 else "black"
                )
            panel.set_xticks(range(values.shape[1]), [f"{each:.1e}" for each in grid[name].columns])
            panel.set_yticks(range(len(values)), [f"{each:.1e}" for each in grid.index])
            panel.set(xlabel="penalty", ylabel="learning rate")
            panel.set_title(str(model), fontsize=9)
        drawn.figure.colorbar(image, ax=panels, label=f"{label}, layer 0", extend="min")
    drawn.figure.supxlabel(
        "✓ 100% after substitution     ○ 100% before it only     × a seed fell short of 100%", fontsize=8
    )
    return drawn


def comparisons(title: str, table: pd.DataFrame) -> Figure:
    """Our figures with their intervals beside the paper's. Those outside 0 to 1 are left to the table."""
    paper = pd.to_numeric(table["paper"], errors="coerce")
    table = table.assign(paper=paper).astype({"ours": float, "low": float, "high": float})
    table = table[table["ours"].between(0, 1) & ~(paper > 1)].head(48)
    drawn, axes = canvas(title, (), (8.5, 1.5 + 0.22 * len(table)))
    places, errors = (
        np.arange(len(table)),
        np.abs([table["ours"] - table["low"].clip(0), table["high"].clip(None, 1) - table["ours"]]),
    )
    axes.errorbar(
        table["ours"], places, xerr=np.nan_to_num(errors), fmt="o", markersize=4, label="ours, with 95% interval"
    )
    axes.plot(table["paper"], places, "x", color=VERMILLION, label="paper")
    axes.set_yticks(places, table["quantity"])
    axes.set(xlabel="value", ylim=(len(table) - 0.3, -0.7))
    axes.grid(axis="y", color="#eeeeee")
    drawn.figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return drawn
