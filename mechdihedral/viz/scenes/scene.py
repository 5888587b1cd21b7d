"""What a picture of a graph holds, apart from how it is drawn."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mechdihedral.viz.names import raised

INK = "#222222"
FAINT_INK = "#b5b5b5"
PANEL_INCHES = 3.2
THOUSANDTHS = 1000  # a page holds coordinates as whole numbers of these

Points = Float[np.ndarray, "point 3"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Lines:
    """Segments that share a style.

    Attributes:
        segments: Each one's two ends.
        colour: As a hex code.
        width: In points.
        dashed: Whether they are.
        label: Their entry in the legend, if they have one.
    """

    segments: Float[np.ndarray, "segment 2 3"]
    colour: str
    width: float
    dashed: bool = False
    label: str = ""


class Label(NamedTuple):
    """Some text, centred on a point."""

    text: str
    point: Float[np.ndarray, " 3"]
    colour: str = INK


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Dots, lines and labels in a square from -1 to 1. x runs right, y up, and z toward the viewer.

    Attributes:
        title: Above it.
        caption: Under it: what a dot is, and what is left out.
        points: The dots' centres.
        sizes: Their diameters, in points.
        colours: Their colours.
        hints: What each one is, for a reader who points at it.
        keys: For the legend, what the dots of each colour are.
        lines: Drawn under the dots, in this order.
        labels: Drawn over them.
        solid: Whether it has depth, so that it can be turned and its far side is paler.
        inches: The side of the square in print.
    """

    title: str
    caption: str
    points: Points
    sizes: Float[np.ndarray, " point"]
    colours: list[str]
    hints: list[str]
    keys: dict[str, str] = field(default_factory=dict)
    lines: list[Lines] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    solid: bool = False
    inches: float = PANEL_INCHES

    def style_data(self) -> dict[str, object]:
        """The part of `to_data` that another colouring of the same points changes."""
        return {
            "caption": raised(self.caption),
            "colours": self.colours,
            "keys": [(raised(label), colour) for label, colour in self.keys.items()],
            "lines": [
                vars(lines) | {"segments": _whole(lines.segments), "label": raised(lines.label)} for lines in self.lines
            ],
        }

    def to_data(self) -> dict[str, object]:
        """What scene.js reads."""
        return self.style_data() | {
            "title": raised(self.title),
            "points": _whole(self.points),
            "sizes": self.sizes.round(1).tolist(),
            "hints": self.hints,
            "labels": [(raised(label.text), _whole(label.point), label.colour) for label in self.labels],
            "solid": self.solid,
            "inches": self.inches,
        }


def _whole(coordinates: Float[np.ndarray, "*shape"]) -> list:
    return np.rint(coordinates * THOUSANDTHS).astype(int).tolist()


def in_space(points: Float[np.ndarray, "*point few"]) -> Float[np.ndarray, "*point 3"]:
    """Points of up to three coordinates, with zeros for those that they lack."""
    missing = np.zeros((*points.shape[:-1], 3 - points.shape[-1]))
    return np.concatenate([points, missing], axis=-1)


def fitted(points: Points, radius: float) -> Points:
    """The points scaled alike in every direction, so that the farthest lies at `radius`."""
    return points * radius / (np.linalg.norm(points, axis=1).max() or 1)


def on_circle(turns: Float[np.ndarray, " point"]) -> Points:
    """Points of the unit circle, at some fractions of a turn clockwise from the top."""
    angles = 2 * np.pi * turns
    return in_space(np.column_stack([np.sin(angles), np.cos(angles)]))


def camera(eye: Float[np.ndarray, "*eye 3"]) -> Float[np.ndarray, "*eye 3 3"]:
    """The rotation after which points @ it are seen from the direction `eye`, with their third axis upward."""
    toward = eye / np.linalg.norm(eye, axis=-1, keepdims=True)
    right = np.cross([0, 0, 1], toward)
    right /= np.linalg.norm(right, axis=-1, keepdims=True)
    return np.stack([right, np.cross(toward, right), toward], axis=-1)
