"""Spectra as bars, in a panel each."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mechdihedral.probes.spectral.irrep_shares import Spectrum
from mechdihedral.results import Result
from mechdihedral.viz.canvas import (
    BLUE,
    GREEN,
    GREY,
    LABEL_SIZE,
    ORANGE,
    PURPLE,
    SKY,
    SMALL_SIZE,
    VERMILLION,
    Figure,
    canvas,
    literal,
)
from mechdihedral.viz.names import in_words

MOST_IRREPS = 24  # on an axis; the strongest are kept
MOST_PANELS = 32
TERMS = {
    "a": (BLUE, "a alone"),
    "b": (ORANGE, "b alone"),
    "c": (SKY, "c alone"),
    "d": (PURPLE, "d alone"),
    "e": (VERMILLION, "e alone"),
    "both": (GREEN, "a and b together"),
    "several": (GREEN, "several factors together"),
}


def draw_spectra(result: Result, spectra: Mapping[str, Spectrum]) -> Figure:
    """Draw some labelled spectra in two columns, under the title of the result that holds them."""
    shown = list(spectra.items())[:MOST_PANELS]
    irreps = _strongest([each for _, each in shown])
    columns = min(len(shown), 2)
    rows = -(-len(shown) // columns)
    size = (9 if columns == 2 else 7, 1.6 + 1.45 * rows)
    title = result.title if len(shown) == len(spectra) else f"{result.title} (the first {len(shown)} panels)"
    drawn, axes = canvas(title, result.notes, size, rows, columns, squeeze=False, sharey=True)
    for place, (label, each) in enumerate(shown):
        panel = axes.flat[place]
        _bars(panel, each, irreps)
        panel.set_title(literal(f"{in_words(label)} (variance {each.variance:.3g})"), fontsize=LABEL_SIZE, loc="left")
        panel.tick_params(labelbottom=place >= len(shown) - columns)
    axes[0, 0].set_ylim(bottom=0)
    for panel in axes.flat[len(shown) :]:
        panel.set_axis_off()
    for panel in axes[:, 0]:
        panel.set_ylabel("share", fontsize=LABEL_SIZE)
    if len(irreps) < len(shown[0][1]):
        axes[-1, 0].set_xlabel(f"the {len(irreps)} strongest of {len(shown[0][1])} irreps", fontsize=SMALL_SIZE)
    entries: dict[str, Artist] = {}
    for panel in axes.flat:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    drawn.figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=6, frameon=False, fontsize=SMALL_SIZE
    )
    return drawn


def _strongest(spectra: list[Spectrum]) -> list[str]:
    """The irreps that get a bar, in the group's order."""
    names = list(spectra[0])
    peaks = np.array([max(each[name].share for each in spectra) for name in names])
    kept = np.sort(np.argsort(-peaks, kind="stable")[:MOST_IRREPS])
    return [names[place] for place in kept]


def _bars(panel: Axes, result: Spectrum, irreps: list[str]) -> None:
    shares = [result[name] for name in irreps]
    places = np.arange(len(irreps))
    if not shares[0].by_factor:
        panel.bar(places, [each.share for each in shares], color=PURPLE, label="the element")
    bottoms = np.zeros(len(irreps))
    for term in shares[0].by_factor:
        colour, label = TERMS[term]
        heights = np.array([each.by_factor[term] for each in shares])
        panel.bar(places, heights, bottom=bottoms, color=colour, label=label)
        bottoms += heights
    panel.hlines([each.chance for each in shares], places - 0.4, places + 0.4, "black", linewidth=1, label="chance")
    if shares[0].classes is not None:
        by_class = np.array([each.classes for each in shares])
        panel.plot(places, by_class, "D", color=VERMILLION, markersize=3, label="as a function of the class")
    panel.bar(len(irreps), result.by_factor.get("mixed", 0), color=GREY)
    panel.set_xticks(range(len(irreps) + 1), [*map(literal, irreps), "mixed"], rotation=90)
    panel.use_sticky_edges = False  # stacked bars would otherwise pin the top of the axis
    panel.margins(x=0.02)
