"""The graphs forming over training."""

import pandas as pd

from mechdihedral.probes import Trajectory
from mechdihedral.viz.canvas import LEAST_LOSS, Figure, Panel, canvas, series_style
from mechdihedral.viz.figures.training import scale_losses

LOSSES = {"train_loss": "-", "test_loss": "--", "loss": "-", "restricted_loss": "-.", "excluded_loss": ":"}
MEASURES = {"share": "share of the output variance", "r2": "one-irrep R²", "concentration": "phase concentration"}
PASSING = {"color": "#cccccc", "zorder": 1}  # the style of an irrep that does not last


def _draw_losses(panel: Panel, losses: pd.DataFrame) -> None:
    known = losses.dropna(axis="columns", how="all")
    if "train_loss" in known:
        known = known.drop(columns="loss", errors="ignore")
    for column, style in LOSSES.items():
        if column in known:
            label = column.removesuffix("_loss") if column != "loss" else "whole table"
            panel.plot(known["step"], known[column].astype(float).clip(LEAST_LOSS), style, label=label)
    panel.set_ylabel("loss")
    scale_losses(panel)
    panel.legend()


def _draw_irreps(panel: Panel, clusters: pd.DataFrame, measure: str, learned: tuple[str, ...]) -> None:
    for name, rows in clusters.groupby("irrep", sort=False):
        style = series_style(learned.index(name)) | {"label": name} if name in learned else PASSING
        panel.plot(rows["step"], rows[measure].astype(float), **style)
    panel.set_ylabel(MEASURES[measure])


def trajectory(result: Trajectory) -> Figure:
    """Draw how each irrep rose.

    Args:
        result: From `probes.trajectory`.

    Returns:
        Panels of the losses, and of each irrep's share, R² and phase concentration. Irreps that do not last are grey.
    """
    drawn, axes = canvas(result.title, result.notes, (9.5, 6), 2, 2, sharex=True)
    loss_panel, share_panel, r2_panel, concentration_panel = axes.flat
    clusters = pd.DataFrame(result.clusters)
    _draw_losses(loss_panel, pd.DataFrame(result.losses))
    _draw_irreps(share_panel, clusters, "share", result.learned)
    _draw_irreps(r2_panel, clusters, "r2", result.learned)
    _draw_irreps(concentration_panel, clusters, "concentration", result.learned)
    if clusters["concentration"].isna().all():
        concentration_panel.write(0.5, 0.5, "dihedral groups only", transform=concentration_panel.transAxes)
    for panel in (r2_panel, concentration_panel):
        panel.set(xlabel="step", ylim=(-0.03, 1.03))
    handles, _ = share_panel.get_legend_handles_labels()
    drawn.legend(handles, "outside right center")
    return drawn
