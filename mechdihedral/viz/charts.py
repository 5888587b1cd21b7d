"""Training curves, the ablation table, and the graphs forming."""

import numpy as np
import pandas as pd

from mechdihedral.errors import InputError
from mechdihedral.notes import percent
from mechdihedral.probes import AblationTable, Trajectory
from mechdihedral.runs import Run
from mechdihedral.viz.canvas import BLUE, GREEN, GREY, ORANGE, VERMILLION, Figure, canvas, series_style

LEAST_LOSS = 1e-8  # float32 rounds smaller losses to zero, which a log axis cannot show


def training(run: Run | None) -> Figure:
    """Loss and accuracy over the steps, from `model.run`."""
    if run is None:
        raise InputError("This model has no training history: only models from train have one.")
    history = run.to_frame()
    drawn, (loss, accuracy) = canvas(run.title, run.warnings, (8.4, 3.3), 1, 2)
    for side, style in (("train", "-"), ("test", "--")):
        loss.plot(history["step"], history[f"{side}_loss"].clip(LEAST_LOSS), style, label=side)
        accuracy.plot(history["step"], history[f"{side}_accuracy"], style, label=side)
    loss.set(xlabel="step", ylabel="cross-entropy", yscale="log")
    accuracy.set(xlabel="step", ylabel="accuracy", ylim=(-0.03, 1.03))
    accuracy.legend(frameon=False)
    return drawn


def ablation(table: AblationTable) -> Figure:
    """Accuracy, loss and margin over the whole table, for each intervention."""
    frame = table.to_frame()
    kinds = {"baseline": GREY, "fits": GREEN, "wrong": VERMILLION, "without": BLUE, "only": ORANGE}
    colours = [next(colour for kind, colour in kinds.items() if kind in name) for name in frame["intervention"]]
    drawn, axes = canvas(table.title, table.notes, (9, 1.3 + 0.24 * len(frame)), 1, 3, sharey=True)
    for panel, measure in zip(axes, ("accuracy", "loss", "margin"), strict=True):
        bars = panel.barh(frame["intervention"], frame[measure], color=colours)
        labels = [percent(value) if measure == "accuracy" else f"{value:.3g}" for value in frame[measure]]
        panel.bar_label(bars, labels, fontsize=7, padding=2)
        panel.set_xlabel(f"{'' if measure == 'accuracy' else 'mean '}{measure}")
        panel.margins(x=0.25, y=0.01)
    axes[0].set(xlim=(0, 1.22), xticks=np.linspace(0, 1, 5))
    axes[2].axvline(0, color="black", linewidth=0.6)
    axes[0].invert_yaxis()
    return drawn


def trajectory(result: Trajectory) -> Figure:
    """The losses, and each irrep's share, R² and phase concentration. Irreps that do not last are grey."""
    drawn, axes = canvas(result.title, result.notes, (9.5, 6), 2, 2, sharex=True)
    losses, clusters = pd.DataFrame(result.losses), pd.DataFrame(result.clusters)
    for name, style in zip(("train", "test", "restricted", "excluded"), ("-", "--", "-.", ":"), strict=True):
        axes[0, 0].plot(losses["step"], losses[f"{name}_loss"].clip(LEAST_LOSS), style, label=name)
    axes[0, 0].set(ylabel="loss", yscale="log")
    axes[0, 0].legend(frameon=False, fontsize=8)
    labels = {"share": "share of the output variance", "r2": "one-irrep R²", "concentration": "phase concentration"}
    for panel, (column, label) in zip(axes.flat[1:], labels.items(), strict=True):
        for name, rows in clusters.groupby("irrep", sort=False):
            lasting = series_style(result.learned.index(name)) | {"label": name} if name in result.learned else None
            panel.plot(rows["step"], rows[column].astype(float), **lasting or {"color": "#cccccc", "zorder": 1})
        panel.set_ylabel(label)
    if clusters["concentration"].isna().all():
        axes[1, 1].text(0.5, 0.5, "dihedral groups only", ha="center", transform=axes[1, 1].transAxes)
    for panel in axes[1]:
        panel.set(xlabel="step", ylim=(-0.03, 1.03))
    drawn.figure.legend(*axes[0, 1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return drawn
