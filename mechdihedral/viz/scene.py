"""What a 3-D view of an embedding shows, in the paper's conventions (B.2.1), apart from how it is drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib import colormaps
from matplotlib.colors import to_hex

from mechdihedral.errors import InputError, Stale, require_choice
from mechdihedral.groups import Dihedral
from mechdihedral.probes import CayleyGraph, Embedding
from mechdihedral.tasks import sample
from mechdihedral.viz.canvas import BLUE, GREY, PALETTE, VERMILLION

MAX_POINTS = 1600
MAX_LINE_VERTICES = 40  # more lines than this hide one another
MAX_KEYS = 12  # colours in a legend
COLOURINGS = ("a", "b", "answer")


@dataclass(frozen=True, eq=False)
class Lines:
    label: str
    colour: str
    dashed: bool
    width: float
    segments: Float[np.ndarray, "segment 2 3"]


@dataclass(frozen=True, eq=False)
class Scene:
    title: str
    caption: str
    axes: list[str]
    points: Float[np.ndarray, "point 3"]
    inputs: Int[np.ndarray, "point _"]  # each point's factors and answer
    codes: Int[np.ndarray, " point"]
    colours: list[str]  # by code
    keys: dict[str, str]  # legend label -> colour
    lines: list[Lines]
    eye: list[float]  # the unit vector toward the viewer

    def to_data(self) -> dict[str, Any]:
        """For scene.js, with four significant digits."""
        digits = 3 - int(np.floor(np.log10(np.abs(self.points).max() or 1)))

        def short(array: np.ndarray) -> list[Any]:
            return array.astype(float).round(digits).tolist()

        lines = [vars(each) | {"segments": short(each.segments)} for each in self.lines]
        arrays = {"points": short(self.points), "inputs": self.inputs.tolist(), "codes": self.codes.tolist()}
        return vars(self) | arrays | {"lines": lines, "keys": list(self.keys.items())}


def _colours(graph: CayleyGraph, colour_by: str, inputs: np.ndarray) -> tuple[np.ndarray, list[str], dict[str, str]]:
    group, classes, count = graph.embedding.task.group, graph.embedding.classes, graph.cosets
    firsts = [group.names[first] for first in np.unique(classes, return_index=True)[1]]
    if count == 2 and colour_by != "answer":  # Figures 29 to 31: by the joint class of a and b
        labels = [f"a ~ {firsts[i]}, b ~ {firsts[j]}" for i in (0, 1) for j in (0, 1)]
        return (
            2 * classes[inputs[:, 0]] + classes[inputs[:, 1]],
            [*PALETTE[:4]],
            dict(zip(labels, PALETTE, strict=False)),
        )
    shades = np.linspace(0, 0.95, count)
    if isinstance(group, Dihedral) and count > 2:  # rotations take viridis's lower half, and reflections its upper
        shades = np.concatenate([np.linspace(0, 0.42, count // 2), np.linspace(0.6, 0.98, count // 2)])
    # Shades follow the rotation generator (Definition 5.2), so that they change smoothly round each cycle.
    ring = count // 2 if isinstance(group, Dihedral) else count
    walk = (np.arange(0, count, ring)[:, None] + np.arange(ring) * (graph.step or 1) % ring).ravel()
    colours = [to_hex(shade) for shade in colormaps["viridis"](shades[np.argsort(walk)])]
    keyed = walk[np.linspace(0, count - 1, min(count, MAX_KEYS)).round().astype(int)]
    codes = classes[inputs[:, {"a": 0, "b": 1, "answer": -1}[colour_by]]]
    return codes, colours, {f"{colour_by} ~ {firsts[code]}": colours[code] for code in keyed}


def _lines(graph: CayleyGraph, vertices: np.ndarray, moving: str) -> tuple[list[Lines], int]:
    """The edges along one factor, and how many of the other's cosets they are drawn for."""
    count, fixed = graph.cosets, "b" if moving == "a" else "a"
    held = np.unique(np.linspace(0, count - 1, int(np.clip(MAX_LINE_VERTICES // count, 2, count))).round().astype(int))
    names = graph.embedding.task.group.names
    stripes = (vertices.swapaxes(0, 1) if moving == "a" else vertices)[held]
    dihedral = isinstance(graph.embedding.task.group, Dihedral)
    reflects, kinds, lines = dihedral & (np.arange(count) >= count // 2), ("rotation", "reflection"), []
    for name, (_, move) in graph.moves.items():
        segments = np.stack([stripes, stripes[:, move]], axis=2)
        if name == f"{moving} rotation":
            for held_half, half in np.ndindex(1 + dihedral, 1 + dihedral):
                label = (
                    f"{moving} {kinds[half]}, {fixed} {kinds[held_half]}" if dihedral else f"{moving} + {graph.step}"
                )
                chosen = segments[reflects[held] == held_half][:, reflects == half].reshape(-1, 2, 3)
                lines.append(Lines(label, (BLUE, VERMILLION)[held_half], bool(half), 1.3, chosen))
        elif name.startswith(moving):
            label = (
                f"generator {names[len(names) // 2 + graph.candidates[0]]}" + " (tie)" * (graph.status == "tie")
                if graph.candidates
                else name
            )
            lines.append(
                Lines(label, GREY, False, 0.4 if count > 2 else 1.0, segments[:, : count // 2].reshape(-1, 2, 3))
            )
    return lines, len(held)


def _eye(lines: list[Lines]) -> list[float]:
    """A little off the normal of the first cycle, so that the cycles open up and do not hide one another."""
    eye = np.array([0.55, -0.7, 0.45])
    if len(lines) and len(lines[0].segments) > 2:
        along, _, normal = np.linalg.svd(np.diff(lines[0].segments[:3], axis=1)[:, 0])[2]
        eye = (normal + 0.45 * along) * np.sign(normal[2] or 1)
        eye[2] = np.clip(eye[2], 0.25, 1.2 * np.hypot(eye[0], eye[1]))  # from above, but keeping the third axis legible
    return (eye / np.linalg.norm(eye)).tolist()


def scene(graph: CayleyGraph, embedding: Embedding | None, colour_by: str, components: tuple[int, int, int]) -> Scene:
    require_choice("colouring", colour_by, COLOURINGS)
    embedding = embedding or graph.embedding
    task, axes = embedding.task, list(components)
    if embedding.irrep != graph.irrep:
        raise InputError(
            f"The graph is {graph.irrep}'s and the embedding is {embedding.irrep}'s; pass the same cluster."
        )
    if (embedding.state, embedding.layer) != (graph.state, graph.layer):
        raise Stale("The graph and the embedding are of different layers, weights or hooks; take both from one source.")
    if len(axes) != 3 or not all(0 <= axis < len(embedding.explained) for axis in axes):
        raise InputError(f"components are three indices from 0 to {len(embedding.explained) - 1}, not {components}.")
    rows = sample(task.size, MAX_POINTS)
    inputs = np.column_stack([task.tokens.numpy()[rows], task.labels.numpy()[rows]])
    caption = [f"{len(rows)} of {task.size} inputs"] * (len(rows) < task.size)
    lines: list[Lines] = []
    if graph.moves:
        moving = "b" if colour_by == "b" else "a"
        lines, stripes = _lines(graph, embedding.vertices()[..., axes], moving)
        caption += [f"edges along {moving} for {stripes} of the other's {graph.cosets} cosets"] * (
            stripes < graph.cosets
        )
    return Scene(
        f"{task}, layer {graph.layer}, {graph.irrep}: PCA of {embedding.space}",
        "; ".join(["x ~ y: x is in the coset of y", *caption]),
        [f"PC{axis + 1} ({embedding.explained[axis]:.0%})" for axis in axes],
        embedding.coordinates[rows][:, axes],
        inputs,
        *_colours(graph, colour_by, inputs),
        lines,
        _eye(lines),
    )
