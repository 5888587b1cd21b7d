"""What each cluster of one layer gives to each of the next."""

import numpy as np

from mechdihedral.errors import InputError
from mechdihedral.probes import Feeding
from mechdihedral.viz.canvas import Figure, Panel, canvas

PANELS = {"share": "Share of the target's preactivations", "lost": "Activations lost without the source"}
CELL_INCHES = 0.42
MARGIN_INCHES = 1.6  # for a panel's title and labels
LEAST_WIDTH = 6.5
NUMBERED = 0.05  # the smallest score that is written in its cell


def _draw(panel: Panel, result: Feeding, score: str, sources: list[str], targets: list[str]) -> None:
    scores = np.array([[getattr(result.links[source, target], score) for target in targets] for source in sources])
    panel.draw_cells(scores, lambda *cell: f"{scores[cell]:.0%}" if abs(scores[cell]) >= NUMBERED else "")
    panel.name_columns(targets, rotation=45, ha="right")
    panel.name_rows(sources)
    panel.set_xlabel(f"target, in layer {result.layer}")
    panel.set_title(PANELS[score])


def feeding(result: Feeding) -> Figure:
    """Draw what each cluster gives to each cluster of the next layer, beside what removing it costs.

    Args:
        result: From `probes.feeding`.

    Returns:
        Two grids, with a row for each source and a column for each target.

    Raises:
        InputError: If there are no links.
    """
    if not result.links:
        raise InputError("These layers have no clusters, so there are no links to draw.")
    sources = list(dict.fromkeys(source for source, _ in result.links))
    targets = list(dict.fromkeys(target for _, target in result.links))
    width = max(MARGIN_INCHES + 2 * CELL_INCHES * len(targets), LEAST_WIDTH)
    size = (width, MARGIN_INCHES + CELL_INCHES * len(sources))
    drawn, panels = canvas(result.title, result.notes, size, 1, len(PANELS), sharey=True)
    for panel, score in zip(panels, PANELS, strict=True):
        _draw(panel, result, score, sources, targets)
    panels[0].set_ylabel(f"source, in layer {result.layer - 1}")
    return drawn
