"""Spectra as rows of bars, in which each irrep keeps its column."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.collections import PolyCollection

from mechdihedral.probes.spectral.irrep_shares import Spectrum
from mechdihedral.results.result import Result
from mechdihedral.viz.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    VERMILLION,
    Figure,
    Margins,
    Panel,
    framed,
    literal,
    room_for,
)
from mechdihedral.viz.names import in_words

MOST_IRREPS = 24  # on an axis; the strongest are kept
MOST_ROWS = 32
HALF_BAR = 0.4
TALLEST = 0.72  # of a row, which leaves room for a number above it
NUMBERED = 0.1  # the least share that is written above its bar
NUMBER_ROOM = 0.24  # of a row: how far above its bar a number reaches
ROW_INCHES = 0.62
TERMS = {
    "element": (PURPLE, "the element"),
    "a": (BLUE, "a alone"),
    "b": (ORANGE, "b alone"),
    "c": (SKY, "c alone"),
    "d": (PURPLE, "d alone"),
    "e": (VERMILLION, "e alone"),
    "both": (GREEN, "a and b together"),
    "several": (GREEN, "several factors together"),
    "mixed": (GREY, ""),
}

Grid = Float[np.ndarray, "row column"]


def strongest_irreps(spectra: Sequence[Spectrum]) -> list[str]:
    """The irreps that get a bar, in the group's order."""
    names = list(spectra[0])
    peaks = np.array([max(each[name].share for each in spectra) for name in names])
    kept = np.sort(np.argsort(-peaks, kind="stable")[:MOST_IRREPS])
    return [names[place] for place in kept]


def _terms(spectra: Sequence[Spectrum], irreps: list[str]) -> dict[str, Grid]:
    """Each term's part of every bar. The last column is for what lies in different irreps of a and b."""
    parts = {term: np.zeros((len(spectra), len(irreps) + 1)) for term in TERMS}
    for row, spectrum in enumerate(spectra):
        parts["mixed"][row, -1] = spectrum.by_factor.get("mixed", 0)
        for column, name in enumerate(irreps):
            for term, share in (spectrum[name].by_factor or {"element": spectrum[name].share}).items():
                parts[term][row, column] = share
    return {term: part for term, part in parts.items() if part.any()}


def _add_bars(panel: Panel, feet: Grid, heads: Grid, colour: str, label: str) -> None:
    """One collection is much quicker to draw than a patch for each bar."""
    outlines = []
    for row, column in np.argwhere(feet != heads):
        left, right = column - HALF_BAR, column + HALF_BAR
        foot, head = feet[row, column], heads[row, column]
        outlines.append([(left, foot), (right, foot), (right, head), (left, head)])
    panel.add_collection(PolyCollection(outlines, facecolor=colour, label=label))


def _draw(panel: Panel, spectra: Sequence[Spectrum], irreps: list[str]) -> None:
    """Row i stands on the height -i, and all the rows have one scale."""
    terms = _terms(spectra, irreps)
    floors = -np.arange(len(spectra))[:, None]
    totals = sum(terms.values(), start=np.zeros((len(spectra), len(irreps) + 1)))
    chances = np.array([[each[name].chance for name in irreps] for each in spectra])
    classes = np.array([[each[name].classes for name in irreps] for each in spectra], dtype=float)
    scale = TALLEST / (np.nanmax(np.hstack([totals, chances, classes])) or 1)

    heads = floors + np.zeros_like(totals)
    for term, part in terms.items():
        _add_bars(panel, heads, heads + scale * part, *TERMS[term])
        heads = heads + scale * part
    for row, column in np.argwhere(totals >= NUMBERED):
        top = heads[row, column]
        if column < len(irreps) and 0 < (gap := scale * chances[row, column] + floors[row, 0] - top) < NUMBER_ROOM:
            top += gap  # or the line of chance would strike the number out
        panel.write(column, top + 0.08, f"{totals[row, column]:.0%}", va="baseline")

    columns = np.tile(np.arange(len(irreps)), len(spectra))
    levels = np.ravel(floors + scale * chances)
    panel.hlines(floors, -0.5, len(irreps) + 0.5, "#cccccc", linewidth=0.6, zorder=0)
    panel.hlines(levels, columns - HALF_BAR, columns + HALF_BAR, "black", linewidth=1, label="chance")
    if not np.isnan(classes).all():
        by_class = np.ravel(floors + scale * classes)
        panel.plot(columns, by_class, "D", color=VERMILLION, markersize=3, label="as a function of the class")


def _row_label(name: str, spectrum: Spectrum) -> str:
    variance = f"{spectrum.variance:,.0f}" if spectrum.variance >= 100 else f"{spectrum.variance:.3g}"
    return literal(f"{in_words(name)}\n(variance {variance})")


def draw_spectra(result: Result, spectra: Mapping[str, Spectrum]) -> Figure:
    """Draw some named spectra, under the title of the result that holds them."""
    shown = dict(list(spectra.items())[:MOST_ROWS])
    rows = list(shown.values())
    irreps = strongest_irreps(rows)
    title = result.title if len(rows) == len(spectra) else f"{result.title} (the first {len(rows)} rows)"
    down = [_row_label(*each) for each in shown.items()]
    across = [*irreps, "mixed"]
    margins = Margins(left=room_for(down), bottom=room_for(across) + 0.5)  # for the axis's label and the legend
    drawn, panel = framed(title, result.notes, (7.4, ROW_INCHES * len(rows)), margins)
    _draw(panel, rows, irreps)
    panel.set(xlim=(-0.5, len(irreps) + 0.5), ylim=(0.95 - len(rows), 1))
    panel.name_columns(across, rotation=90)
    panel.set_yticks(TALLEST / 2 - np.arange(len(rows)), down)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    some = f"the {len(irreps)} strongest of {len(rows[0])} irreps" if len(irreps) < len(rows[0]) else "each irrep"
    panel.set_xlabel(f"the share of a row's variance in {some}")
    drawn.legend(ncols=6)
    return drawn
