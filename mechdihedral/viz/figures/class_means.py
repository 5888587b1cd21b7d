"""The spectra of labelled activations: of one hook beside its class means, or of many hooks as a map."""

from collections.abc import Mapping

import numpy as np

from mechdihedral.probes.spectral.labelled_spectrum import LabelledSpectrum
from mechdihedral.results.result import Result
from mechdihedral.viz.canvas import BLUE, GREY, SMALL_SIZE, VERMILLION, Figure, Panel, canvas, literal
from mechdihedral.viz.figures.irrep_bars import HALF_BAR, strongest_irreps
from mechdihedral.viz.names import in_words

NAMED_POINTS = 24  # with more classes, only every so many has its name
PALE = "#BBBBBB"


def draw_one(result: LabelledSpectrum) -> Figure:
    """Each irrep's share, and the class means in their first two principal components."""
    drawn, (bars, plane) = canvas(result.title, result.notes, (9, 4), 1, 2)
    _bars(bars, result)
    _plane(plane, result)
    drawn.legend(ncols=5)
    return drawn


def _bars(panel: Panel, result: LabelledSpectrum) -> None:
    irreps = strongest_irreps([result])
    places = np.arange(len(irreps))
    shares = np.array([result[name].share for name in irreps])
    leads = np.isin(irreps, result.leading)
    for chosen, colour, label in ((leads, BLUE, "leads"), (~leads, PALE, "does not lead")):
        if chosen.any():
            panel.bar(places[chosen], shares[chosen], width=2 * HALF_BAR, color=colour, label=label)
    chances = [result[name].chance for name in irreps]
    panel.hlines(chances, places - HALF_BAR, places + HALF_BAR, "black", linewidth=1, label="chance")
    panel.name_columns(irreps, rotation=90)
    panel.set_ylabel("share of the class means' variance")
    if len(irreps) < len(result):
        panel.set_xlabel(f"the {len(irreps)} strongest of {len(result)} irreps")
    if result.explained is not None:
        panel.set_title(f"The label explains {result.explained:.1%} of the variance")


def _plane(panel: Panel, result: LabelledSpectrum) -> None:
    variances, directions = np.linalg.eigh(result.means @ result.means.T)
    variances = np.maximum(variances[::-1], 0)
    points = directions[:, ::-1][:, :2] * np.sqrt(variances[:2])
    if result.seam is not None:
        panel.plot(*points.T, color=GREY, linewidth=1, label="to the next element")
        panel.plot(
            *points[[-1, 0]].T, "--", color=VERMILLION, linewidth=1.5, label=f"the seam, {result.seam:.1f} steps"
        )
    panel.scatter(points[:, 0], points[:, 1], s=16, color=BLUE, zorder=3)
    every = -(-len(points) // NAMED_POINTS)
    for name, point in zip(result.names[::every], points[::every], strict=True):
        panel.annotate(literal(name), point, xytext=(3, 3), textcoords="offset points", fontsize=SMALL_SIZE)
    shares = variances / (variances.sum() or 1)
    panel.set_xlabel(f"first component ({shares[0]:.0%})")
    panel.set_ylabel(f"second component ({shares[1]:.0%})")
    panel.set_title("The class means" + (f": a {result.shape}" if result.shape else ""))
    panel.margins(0.1)
    panel.set_aspect("equal", adjustable="datalim")


def draw_many(result: Result, spectra: Mapping[str, LabelledSpectrum]) -> Figure:
    """A row of shares for each hook, beside the part of its variance that follows the label."""
    irreps = strongest_irreps(list(spectra.values()))
    size = (9, 2.2 + 0.28 * len(spectra))
    drawn, (grid, side) = canvas(result.title, result.notes, size, 1, 2, sharey=True, width_ratios=(4, 1))
    shares = np.array([[each[name].share for name in irreps] for each in spectra.values()])
    image = grid.imshow(shares, cmap="Blues", vmin=0, vmax=shares.max() or 1, aspect="auto")
    rows, columns = np.nonzero([[name in each.leading for name in irreps] for each in spectra.values()])
    grid.scatter(columns, rows, s=18, color=VERMILLION, edgecolor="white", linewidth=0.6)
    grid.name_columns(irreps, rotation=90)
    grid.name_rows([in_words(name) + (f" ({each.shape})" if each.shape else "") for name, each in spectra.items()])
    every_irrep = len(next(iter(spectra.values())))
    shown = f"The {len(irreps)} strongest of {every_irrep} irreps. " if len(irreps) < every_irrep else ""
    grid.set_xlabel(f"{shown}A dot marks an irrep that leads.")
    grid.add_colour_bar(image, "share of the class means' variance")
    side.barh(range(len(spectra)), [each.explained or 0 for each in spectra.values()], color=GREY)
    is_known = any(each.explained is not None for each in spectra.values())
    side.set_xlim(0, 1)
    side.set_xlabel("explained" if is_known else "explained: unknown with\none sample a class")
    return drawn
