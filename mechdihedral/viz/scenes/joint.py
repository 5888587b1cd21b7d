"""The paper's view (Figure 3): every input, in three components of a cluster's joint PCA."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.errors import InputError, Stale
from mechdihedral.probes import CayleyGraph, Embedding
from mechdihedral.probes.graphs.hinges import FIRST_ORDER
from mechdihedral.tasks.randomness import sample
from mechdihedral.viz.names import raised
from mechdihedral.viz.scenes.colouring import FEW_COSETS, Colouring, Colours, colours_of, coset_names, cosets_of
from mechdihedral.viz.scenes.edges import edges_along, held_cosets
from mechdihedral.viz.scenes.scene import FAINT_INK, Label, Lines, Points, Scene, camera

Components = tuple[int, int, int]

MAX_POINTS = 1600  # every input up to D20
INCHES = 5.0
RADIUS = 0.97  # of the farthest point, so that it stays in view however the scene is turned
AXIS_LENGTH = 0.85
LABEL_ROOM = (0.3, 0.08)  # the width and height of an axis's label
AXIS_INK = "#555555"
USUAL_EYE = (0.55, -0.7, 0.45)
TILT = 0.45  # of the eye from the first cycle's normal, so that the cycles do not hide one another


@dataclass(frozen=True, eq=False)
class Menu:
    """The same points in each colouring, and the one that a page opens with and that is printed."""

    scenes: dict[Colouring, Scene]
    chosen: Colouring

    @property
    def scene(self) -> Scene:
        """The points in the chosen colouring."""
        return self.scenes[self.chosen]

    def to_data(self) -> dict[str, object]:
        """What `jointView` in scene.js reads: the points once, and each other colouring of them."""
        others = {name: scene.style_data() for name, scene in self.scenes.items() if name != self.chosen}
        return {"scene": self.scene, "chosen": self.chosen, "others": others}


def _eye(lines: list[Lines]) -> Float[np.ndarray, " 3"]:
    if not lines or len(lines[0].segments) < 3:
        return np.array(USUAL_EYE)
    directions = np.diff(lines[0].segments[:3], axis=1)[:, 0]
    along, _, normal = np.linalg.svd(directions).Vh
    eye = (normal + TILT * along) * np.sign(normal[2] or 1)
    across = np.hypot(eye[0], eye[1])
    if across < TILT / 2:
        return np.array(USUAL_EYE)
    eye[2] = np.clip(eye[2], 0.25, 1.2 * across)  # from above, but keeping the third axis legible
    return eye


def follows_factors(graph: CayleyGraph) -> bool:
    """Whether the neurons are enough like a function of a plus one of b to have a graph along each."""
    return graph.hinges is not None and graph.hinges.first_order >= FIRST_ORDER


def usual_colouring(graph: CayleyGraph) -> Colouring:
    """By a, unless the neurons are known not to follow the factors."""
    return "a" if graph.hinges is None or follows_factors(graph) else "answer"


def check(graph: CayleyGraph, embedding: Embedding, components: Components) -> None:
    """Refuse an embedding of other neurons than the graph's, and components that it lacks."""
    if embedding.irrep != graph.irrep:
        raise InputError(
            f"The graph is of {graph.irrep} and the embedding of {embedding.irrep}; pass the same cluster."
        )
    if (embedding.state, embedding.layer) != (graph.state, graph.layer):
        raise Stale("The graph and the embedding are of different layers, weights or hooks; take both from one source.")
    available = len(embedding.explained)
    if len(components) != 3 or not all(0 <= axis < available for axis in components):
        raise InputError(f"components are three indices from 0 to {available - 1}, not {components}.")


def _hints(graph: CayleyGraph, inputs: Int[np.ndarray, "point _"]) -> list[str]:
    """Each input's product or, where the cluster sees only cosets, its cosets and how many inputs share them."""
    group = graph.group
    task = graph.embedding.task
    if graph.cosets == group.order:
        names = [raised(name) for name in group.names]
        return [f"{' · '.join(names[each] for each in row[:-1])} = {names[row[-1]]}" for row in inputs.tolist()]
    named = {}
    for colouring in get_args(Colouring):
        names = [raised(name) for name in coset_names(graph, colouring)]
        named[colouring] = [names[coset] for coset in cosets_of(graph, colouring)]
    if task.length > 2:
        return [f"{named['a'][a]}, {named['b'][b]}, {named['answer'][answer]}" for a, b, *_, answer in inputs.tolist()]
    sharing = (group.order // graph.cosets) ** 2
    return [
        f"{named['a'][a]}, {named['b'][b]} ({sharing} inputs); {named['answer'][answer]}"
        for a, b, answer in inputs.tolist()
    ]


def _axis_labels(names: list[str], tips: Points) -> list[Label]:
    """Each at the positive end of its axis, unless the other end is needed to keep clear of an earlier label."""
    labels: list[Label] = []
    for name, tip in zip(names, tips, strict=True):
        is_clear = all(np.any(np.abs(tip - label.point)[:2] > LABEL_ROOM) for label in labels)
        labels.append(Label(name, tip if is_clear else -tip, AXIS_INK))
    return labels


def _caption(graph: CayleyGraph, points: int, moving: str | None, colours: Colours) -> str:
    size = graph.embedding.task.size
    sentences = ["A dot for each input." if points == size else f"A dot for each of {points} of the {size} inputs."]
    held = len(held_cosets(graph))
    if moving is not None:
        some = "" if held == graph.cosets else f", at {held} of the other factor's {graph.cosets} vertices"
        sentences.append(f"Edges run along {moving}{some}.")
    if len(colours.keys) < colours.count:
        sentences.append(f"The legend names {len(colours.keys)} of the {colours.count} colours.")
    if graph.cosets < graph.group.order:
        sentences.append("~ means “in the coset of”.")
    return " ".join(sentences)


def joint_menu(graph: CayleyGraph, embedding: Embedding, first: Colouring, components: Components = (0, 1, 2)) -> Menu:
    """The same points in each colouring, all seen from where the edges of the colouring `first` show best."""
    task = embedding.task
    axes = list(components)
    rows = sample(task.size, MAX_POINTS)
    inputs = np.column_stack([task.tokens.numpy()[rows], task.labels.numpy()[rows]])
    points = embedding.coordinates[rows][:, axes].astype(float)
    edges: list[list[Lines]] = [[], []]
    if follows_factors(graph) and graph.along().wires:
        vertices = replace(embedding, subgroup=graph.embedding.subgroup).vertices()[..., axes]
        edges = [edges_along(graph, vertices, factor) for factor in (0, 1)]
    rotation = camera(_eye(edges[1 if first == "b" else 0]))
    view = rotation * RADIUS / (np.linalg.norm(points, axis=1).max() or 1)

    tips = rotation * AXIS_LENGTH
    frame = Lines(segments=np.stack([-tips, tips], axis=1), colour=FAINT_INK, width=0.6)
    names = [f"PC{axis + 1} ({embedding.explained[axis]:.0%})" for axis in axes]
    labels = _axis_labels(names, tips)
    hints = _hints(graph, inputs)

    def coloured(colouring: Colouring) -> Scene:
        factor = 1 if colouring == "b" else 0
        lines = [replace(each, segments=each.segments @ view) for each in edges[factor]]
        colours = colours_of(graph, colouring, inputs)
        return Scene(
            title=f"Joint PCA of the {embedding.space}",
            caption=_caption(graph, len(rows), "ab"[factor] if lines else None, colours),
            points=points @ view,
            sizes=np.full(len(rows), 7.0 if graph.cosets <= FEW_COSETS else 3.2),
            colours=colours.each,
            hints=hints,
            keys=colours.keys,
            lines=[frame, *lines],
            labels=labels,
            solid=True,
            inches=INCHES,
        )

    return Menu({colouring: coloured(colouring) for colouring in get_args(Colouring)}, first)
