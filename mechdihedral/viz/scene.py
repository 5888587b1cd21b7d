"""What a 3-D view of an embedding shows, apart from how it is drawn."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.errors import InputError, Stale, require_choice
from mechdihedral.probes import CayleyGraph, Embedding
from mechdihedral.tasks import sample
from mechdihedral.viz.colouring import Colouring, colours_of
from mechdihedral.viz.edges import Lines, edges_along, held_cosets

MAX_POINTS = 1600  # every input up to D20
DIGITS = 4  # significant, of a coordinate in a page
USUAL_EYE = (0.55, -0.7, 0.45)
TILT = 0.45  # of the eye from the first cycle's normal, so that the cycles do not hide one another


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Points and lines in three dimensions.

    Attributes:
        title: Names the cluster.
        caption: Says what is left out.
        axes: Their labels.
        points: One for each input shown.
        inputs: Each point's factors and answer.
        codes: Each point's place in `colours`.
        colours: The palette.
        keys: For the legend, a label's colour.
        lines: The generators' edges.
        eye: The unit vector toward the viewer.
    """

    title: str
    caption: str
    axes: list[str]
    points: Float[np.ndarray, "point 3"]
    inputs: Int[np.ndarray, "point _"]
    codes: Int[np.ndarray, " point"]
    colours: list[str]
    keys: dict[str, str]
    lines: list[Lines]
    eye: list[float]

    def to_data(self) -> dict[str, object]:
        """What scene.js reads."""
        magnitude = int(np.floor(np.log10(np.abs(self.points).max() or 1)))

        def rounded(array: np.ndarray) -> list:
            return array.astype(float).round(DIGITS - 1 - magnitude).tolist()

        return vars(self) | {
            "points": rounded(self.points),
            "inputs": self.inputs.tolist(),
            "codes": self.codes.tolist(),
            "lines": [vars(each) | {"segments": rounded(each.segments)} for each in self.lines],
            "keys": list(self.keys.items()),
        }


def _eye(lines: list[Lines]) -> list[float]:
    eye = np.array(USUAL_EYE)
    if lines and len(lines[0].segments) > 2:
        directions = np.diff(lines[0].segments[:3], axis=1)[:, 0]
        along, _, normal = np.linalg.svd(directions).Vh
        eye = (normal + TILT * along) * np.sign(normal[2] or 1)
        eye[2] = np.clip(eye[2], 0.25, 1.2 * np.hypot(eye[0], eye[1]))  # from above, but keeping the third axis legible
    return (eye / np.linalg.norm(eye)).tolist()


def _check(graph: CayleyGraph, embedding: Embedding, components: tuple[int, int, int]) -> None:
    if embedding.irrep != graph.irrep:
        raise InputError(
            f"The graph is of {graph.irrep} and the embedding of {embedding.irrep}; pass the same cluster."
        )
    if (embedding.state, embedding.layer) != (graph.state, graph.layer):
        raise Stale("The graph and the embedding are of different layers, weights or hooks; take both from one source.")
    available = len(embedding.explained)
    if len(components) != 3 or not all(0 <= axis < available for axis in components):
        raise InputError(f"components are three indices from 0 to {available - 1}, not {components}.")


def scene(
    graph: CayleyGraph, embedding: Embedding, colouring: Colouring, components: tuple[int, int, int] = (0, 1, 2)
) -> Scene:
    """Choose the points, colours and lines for `viz.cayley`, whose arguments and errors these are."""
    require_choice("colouring", colouring, get_args(Colouring))
    _check(graph, embedding, components)
    task = embedding.task
    axes = list(components)
    rows = sample(task.size, MAX_POINTS)
    inputs = np.column_stack([task.tokens.numpy()[rows], task.labels.numpy()[rows]])
    colours = colours_of(graph, colouring, inputs)

    caption = ["x ~ y: x is in the coset of y"]
    if len(rows) < task.size:
        caption.append(f"{len(rows)} of {task.size} inputs")
    lines: list[Lines] = []
    if graph.moves:
        factor = 1 if colouring == "b" else 0
        lines = edges_along(graph, embedding.vertices()[..., axes], factor)
        held = len(held_cosets(graph))
        if held < graph.cosets:
            caption.append(f"edges along {'ab'[factor]} for {held} of the other's {graph.cosets} cosets")
    return Scene(
        title=f"{task}, layer {graph.layer}, {graph.irrep}: PCA of {embedding.space}",
        caption="; ".join(caption),
        axes=[f"PC{axis + 1} ({embedding.explained[axis]:.0%})" for axis in axes],
        points=embedding.coordinates[rows][:, axes],
        inputs=inputs,
        codes=colours.codes,
        colours=colours.palette,
        keys=colours.keys,
        lines=lines,
        eye=_eye(lines),
    )
