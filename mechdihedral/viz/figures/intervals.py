"""The partial products that each layer and position holds."""

import numpy as np

from mechdihedral.probes.sequences.intervals import Intervals
from mechdihedral.viz.canvas import Figure, canvas, literal

MOST_IRREPS = 4
PANEL_INCHES = 1.9


def _best_held(result: Intervals) -> list[str]:
    """The irreps in which products of two tokens or more are best held, in their own order."""
    strengths = {name: np.nansum(result.of(name)[:, :, 1:].clip(min=0)) for name in result.irreps}
    best = sorted(strengths, key=strengths.__getitem__, reverse=True)[:MOST_IRREPS]
    return [name for name in result.irreps if name in best]


def intervals(result: Intervals) -> Figure:
    """Draw which partial products are held: a row of panels for each layer, and a column for each irrep.

    Args:
        result: From `probes.intervals`.

    Returns:
        In each panel, the R² of the product of the last tokens at each position. The whole prefix is the diagonal.
    """
    irreps = _best_held(result)
    layers, length = result.r2.shape[:2]
    title = result.title
    if len(irreps) < len(result.irreps):
        title += f"; the {len(irreps)} best held of {len(result.irreps)} irreps"
    size = (max(PANEL_INCHES * len(irreps) + 1.6, 5.5), PANEL_INCHES * layers + 1.1)
    drawn, panels = canvas(title, result.notes, size, layers, len(irreps), squeeze=False, sharex=True, sharey=True)
    extent = (-0.5, length - 0.5, 0.5, length + 0.5)
    for (layer, column), panel in np.ndenumerate(panels):
        image = panel.imshow(result.of(irreps[column])[layer].T, origin="lower", extent=extent, vmin=0, vmax=1)
        panel.set_title(literal(f"layer {layer}, {irreps[column]}"))
        panel.set(xlabel="position", ylabel="last tokens")
        panel.locator_params(nbins=4, integer=True)
        panel.label_outer()
    panels[0, -1].add_colour_bar(image, "held-out R²")
    return drawn
