"""Labels beside the dots that they name, as many as there is room for."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

import numpy as np
from jaxtyping import Float

from mechdihedral.viz.canvas import LABEL_SIZE
from mechdihedral.viz.names import raised
from mechdihedral.viz.scenes.scene import PANEL_INCHES, Label, Points, on_circle

POINT = 2 / (72 * PANEL_INCHES)  # one typographic point, in a scene's coordinates
LETTER = 0.66 * LABEL_SIZE * POINT  # the width of a wide letter or a digit
NARROW = set(" (),;fijlrt⁻⁰¹²³⁴⁵⁶⁷⁸⁹")  # and these have about 0.6 of it
LINE = 1.05 * LABEL_SIZE * POINT
GAP = 5 * POINT  # between a dot's centre and its label
LONGEST = 14  # letters; a longer name is cut short

Directions = Float[np.ndarray, "*direction 2"]  # unit vectors on the page


def shortened(name: str) -> str:
    """An element's name as a label shows it."""
    text = raised(name)
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


def width_of(name: str) -> float:
    """About how wide a label is."""
    return LETTER * sum(0.6 if letter in NARROW else 1 for letter in shortened(name))


def outward(point: Float[np.ndarray, " 3"]) -> Float[np.ndarray, " 2"]:
    """The direction on the page from the centre to a point; upward for the centre itself."""
    distance = np.linalg.norm(point[:2])
    return point[:2] / distance if distance > POINT else np.array([0.0, 1.0])


def any_way(point: Float[np.ndarray, " 3"]) -> Directions:
    """Eight directions from a point, beginning with those nearest to `outward`."""
    compass = on_circle(np.arange(8) / 8)[:, :2]
    return compass[np.argsort(-compass @ outward(point), kind="stable")]


def place(labels: Sequence[Label], dots: Points, directions: Iterable[Directions] = ()) -> dict[int, Label]:
    """Move each label off its point, in the first of its directions in which it has room.

    Args:
        labels: The most important first.
        dots: What a label must not cover.
        directions: For each label, one or several. By default `outward`.

    Returns:
        By its index, each label that covers neither a dot nor an earlier label, in its place.
    """
    centres = dots[:, :2]
    extents = np.zeros_like(centres)  # half the width and height of each thing on the page
    placed = {}
    for index, (label, own) in enumerate(zip_longest(labels, directions)):
        text = shortened(label.text)
        extent = np.array([width_of(text), LINE]) / 2
        ways = np.atleast_2d(outward(label.point) if own is None else own)
        choices = label.point[:2] + ways * GAP + np.clip(1.5 * ways, -1, 1) * extent
        choices = np.clip(choices, extent - 1, 1 - extent)
        collides = (np.abs(centres - choices[:, None]) < extents + extent).all(axis=2).any(axis=1)
        if collides.all():
            continue
        centre = choices[collides.argmin()]
        centres = np.vstack([centres, centre])
        extents = np.vstack([extents, extent])
        placed[index] = Label(text, np.append(centre, label.point[2]), label.colour)
    return placed
