"""Labels beside the dots that they name, as many as there is room for."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from mechdihedral.viz.canvas import LABEL_SIZE
from mechdihedral.viz.names import raised
from mechdihedral.viz.scenes.scene import PANEL_INCHES, Label, Points

POINT = 2 / (72 * PANEL_INCHES)  # one typographic point, in a scene's coordinates
LETTER = 0.54 * LABEL_SIZE * POINT  # the mean width of a letter or digit
LINE = 1.05 * LABEL_SIZE * POINT
GAP = 5 * POINT  # between a dot's centre and its label
LONGEST = 14  # letters; a longer name is cut short


def shortened(name: str) -> str:
    """An element's name as a label shows it."""
    text = raised(name)
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


def outward(point: Float[np.ndarray, " 3"]) -> Float[np.ndarray, " 2"]:
    """The direction on the page from the centre to a point; upward for the centre itself."""
    distance = np.linalg.norm(point[:2])
    return point[:2] / distance if distance > POINT else np.array([0.0, 1.0])


def place(wanted: Iterable[tuple[Label, Float[np.ndarray, " 2"]]], dots: Points) -> list[Label | None]:
    """Move each label off its point, in the direction given with it.

    Args:
        wanted: The labels and their directions, the most important first.
        dots: What a label must not cover.

    Returns:
        Each label in its place, or None where it would cover a dot or an earlier label.
    """
    centres = dots[:, :2]
    extents = np.zeros_like(centres)  # half the width and height of each thing on the page
    placed: list[Label | None] = []
    for label, direction in wanted:
        text = shortened(label.text)
        extent = np.array([LETTER * len(text), LINE]) / 2
        centre = label.point[:2] + direction * GAP + np.clip(1.5 * direction, -1, 1) * extent
        centre = np.clip(centre, extent - 1, 1 - extent)
        if np.any(np.all(np.abs(centres - centre) < extents + extent, axis=1)):
            placed.append(None)
            continue
        centres = np.vstack([centres, centre])
        extents = np.vstack([extents, extent])
        placed.append(Label(text, np.append(centre, label.point[2]), label.colour))
    return placed
