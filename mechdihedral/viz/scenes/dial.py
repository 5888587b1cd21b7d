"""Each neuron's hinge on a dial, beside the hinges that a reflection would negate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mechdihedral.groups import Dihedral
from mechdihedral.probes.graphs.hinge_elements import dihedral_axis
from mechdihedral.probes.graphs.hinges import ClusterHinges, HingePart
from mechdihedral.viz.canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILLION
from mechdihedral.viz.scenes.labels import outward, place
from mechdihedral.viz.scenes.scene import FAINT_INK, INK, Label, Lines, Points, Scene, in_space, on_circle

PART_COLOURS = (BLUE, GREEN, ORANGE, PURPLE, SKY, INK)  # vermillion is kept for the reflections
RADIUS = 0.74
HUB = 0.15  # of the radius: where a neuron of no effect would lie
TICK = 0.05  # of the radius
ALL_NAMED = 18  # reflections, up to which every one is named, and a tie can be seen without a close-up
SOME_NAMED = 12
CLOSE_UP = 1.5  # reflections' spacings, on each side of the hinge
CLOSE_UP_WIDTH = 0.52  # half of it
CLOSE_UP_HEIGHT = 0.24  # above or below the centre, on the side away from the hinge
ON_A_MARK = 0.15  # of their spacing
RINGS = (30, 60)  # degrees from the centre of a map

Vectors = Float[np.ndarray, "vector d"]
TurnsOf = Callable[[Vectors], Float[np.ndarray, " vector"]]  # where hinges lie round a dial


@dataclass(kw_only=True)
class _Face:
    """A dial before the neurons are coloured. `neurons` has each one's place, and then its place in any close-up."""

    neurons: Points
    lines: list[Lines]
    labels: list[Label]
    key: str


def _reflections(cluster: ClusterHinges) -> tuple[list[str], Vectors]:
    """The elements that negate one direction and fix the rest, one of each coset of the kernel, and that direction."""
    group = cluster.group
    irrep = cluster.each.irrep
    _, firsts = np.unique(group.classes(irrep.name), return_index=True)
    matrices = irrep.matrices[firsts]
    is_symmetric = np.isclose(matrices, matrices.mT, atol=1e-6).all(axis=(1, 2))
    chosen = firsts[is_symmetric & np.isclose(irrep.character[firsts], irrep.dimension - 2, atol=1e-6)]
    negated = np.linalg.eigh(irrep.matrices[chosen]).eigenvectors[..., 0]
    return [group.names[element] for element in chosen], negated


def _marked(cluster: ClusterHinges) -> set[str]:
    """The elements that negate a part's hinge, or tie for it."""
    is_dihedral = isinstance(cluster.group, Dihedral)
    return {name for part in cluster.parts for name in (part.generators[1:] if is_dihedral else part.negating)}


def _name(name: str, point: Float[np.ndarray, " 3"], marked: set[str]) -> Label:
    return Label(name, point, VERMILLION if name in marked else GREY)


def _circle(radius: float, colour: str) -> Lines:
    points = on_circle(np.linspace(0, 1, 73)) * radius
    return Lines(segments=np.stack([points[:-1], points[1:]], axis=1), colour=colour, width=0.7)


def _marks(segments: Float[np.ndarray, "mark 2 3"], is_marked: list[bool]) -> list[Lines]:
    chosen = np.array(is_marked, dtype=bool)
    return [
        Lines(segments=segments[~chosen], colour=GREY, width=0.8),
        Lines(segments=segments[chosen], colour=VERMILLION, width=2),
    ]


def _add_close_up(face: _Face, cluster: ClusterHinges, turns_of: TurnsOf, marks: dict[str, float]) -> None:
    """A straight ruler of the few reflections round the hinge, inside the dial."""
    (at,) = turns_of(cluster.parts[0].vector[None])
    height = -CLOSE_UP_HEIGHT if np.cos(2 * np.pi * at) > 0 else CLOSE_UP_HEIGHT

    def across(turn: Float[np.ndarray, " _"]) -> Points:
        spacings = ((turn - at + 0.5) % 1 - 0.5) * len(marks)
        return in_space(np.column_stack([spacings / CLOSE_UP * CLOSE_UP_WIDTH, np.full(len(turn), height)]))

    ticks = across(np.array(list(marks.values())))
    near = np.abs(ticks[:, 0]) <= CLOSE_UP_WIDTH
    names = [name for name, is_near in zip(marks, near, strict=True) if is_near]
    marked = _marked(cluster)
    ruler = np.array([[[-CLOSE_UP_WIDTH, height, 0], [CLOSE_UP_WIDTH, height, 0]]])
    strokes = ticks[near][:, None] + [[0, -0.04, 0], [0, 0.04, 0]]
    face.labels += [_name(name, tick - [0, 0.1, 0], marked) for name, tick in zip(names, ticks[near], strict=True)]
    copies = across(turns_of(cluster.each.vectors))
    copies[:, 0] = copies[:, 0].clip(-CLOSE_UP_WIDTH, CLOSE_UP_WIDTH)
    copies[:, 1] += 0.05 + 0.1 * cluster.each.effect / cluster.each.effect.max()
    face.lines += [Lines(segments=ruler, colour=GREY, width=0.7), *_marks(strokes, [name in marked for name in names])]
    face.neurons = np.vstack([face.neurons, copies])
    face.key += " The ruler is a close-up."


def _dial(cluster: ClusterHinges) -> _Face:
    """A hinge in a plane is a line, so half a turn of it is a whole turn of the dial."""
    names, negated = _reflections(cluster)
    top = np.arctan2(negated[0, 1], negated[0, 0])

    def turns_of(vectors: Vectors) -> Float[np.ndarray, " vector"]:
        return (top - np.arctan2(vectors[:, 1], vectors[:, 0])) / np.pi

    marks = dict(zip(names, turns_of(negated).round(9) % 1, strict=True))
    rim = dict(zip(names, on_circle(np.array(list(marks.values()))) * RADIUS, strict=True))
    marked = _marked(cluster)
    ticks = np.array([[point * (1 - TICK), point * (1 + TICK)] for point in rim.values()])
    lines = [_circle(RADIUS, FAINT_INK), *_marks(ticks, [name in marked for name in names])]
    for part, colour in zip(cluster.parts, PART_COLOURS, strict=False):
        (tip,) = on_circle(turns_of(part.vector[None])) * RADIUS
        lines.append(Lines(segments=np.array([[0 * tip, tip]]), colour=colour, width=0.9))

    in_order = sorted(marks, key=marks.__getitem__)
    others = in_order if len(names) <= ALL_NAMED else in_order[:: -(-len(names) // SOME_NAMED)]
    named = dict.fromkeys([*(name for name in names if name in marked), *others])
    labels = place([_name(name, rim[name] * (1 + TICK / 2), marked) for name in named], np.empty((0, 3)))

    effect = cluster.each.effect / cluster.each.effect.max()
    neurons = on_circle(turns_of(cluster.each.vectors)) * RADIUS * (HUB + (1 - 2 * TICK - HUB) * effect[:, None])
    key = "A dot is a neuron, farther out if it does more."
    face = _Face(neurons=neurons, lines=lines, labels=list(labels.values()), key=key)
    if len(names) > ALL_NAMED and cluster.arrangement == "one":
        _add_close_up(face, cluster, turns_of, marks)
    return face


def _nearest_vectors(cluster: ClusterHinges, centre: Float[np.ndarray, " d"]) -> Vectors:
    """Of the unit vectors that stand for each neuron's hinge, such as q and -q, the one nearest to `centre`."""
    alike = np.linalg.eigh(cluster.each.M).eigenvectors[..., -cluster.each.irrep.commutant :]
    weights = centre @ alike + np.finfo(float).eps
    return np.einsum("mdk,mk->md", alike, weights / np.linalg.norm(weights, axis=1, keepdims=True))


def _map(cluster: ClusterHinges) -> _Face:
    """A disc round the main hinge. The angle from it is exact, and so is the bearing in three dimensions."""
    centre = cluster.parts[0].vector if cluster.parts else np.linalg.eigh(cluster.matrix).eigenvectors[:, -1]
    names, negated = _reflections(cluster)
    negated = negated * np.where(negated @ centre < 0, -1, 1)[:, None]
    vectors = np.vstack([_nearest_vectors(cluster, centre), negated])
    cosines = np.clip(vectors @ centre, 0, 1)
    sideways = vectors - np.outer(cosines, centre)
    bearings = sideways @ np.linalg.svd(sideways).Vh[:2].T
    bearings /= np.linalg.norm(bearings, axis=1, keepdims=True) + np.finfo(float).eps
    points = in_space(bearings * np.arccos(cosines)[:, None] / (np.pi / 2) * RADIUS)
    neurons, marks = np.split(points, [len(cluster.neurons)])

    marked = _marked(cluster)
    arms = 0.045 * np.array([[[-1, -1, 0], [1, 1, 0]], [[-1, 1, 0], [1, -1, 0]]])
    crosses = (marks[:, None, None] + arms).reshape(-1, 2, 3)
    lines = [_circle(RADIUS * degrees / 90, "#e3e3e3") for degrees in RINGS]
    lines += [_circle(RADIUS, FAINT_INK), *_marks(crosses, [name in marked for name in names for _ in arms])]
    by_importance = sorted(zip(names, marks, strict=True), key=lambda each: each[0] not in marked)
    wanted = [_name(name, mark + in_space(outward(mark)) * 0.03, marked) for name, mark in by_importance]
    labels = list(place(wanted, points).values())
    key = "A dot is a neuron, at its angle from the main hinge; the rings are 30° apart."
    if len(centre) > 3:
        key += f" Its bearing is a shadow of {len(centre) - 1} dimensions."
    return _Face(neurons=neurons, lines=lines, labels=labels, key=key)


def _negation(cluster: ClusterHinges, part: HingePart) -> list[str]:
    """Such as "negated by (1 2)", if there is anything to say."""
    frequency = cluster.each.irrep.frequency
    if not isinstance(cluster.group, Dihedral) or frequency is None:
        return [f"negated by {name}" for name in part.negating[:1]]
    reflections = part.generators[1:]
    if len(reflections) > 1:
        return [f"tied: {' or '.join(reflections)}"]
    is_on = dihedral_axis(cluster.group, frequency, part.vector).offset < ON_A_MARK
    return [f"{'at' if is_on else 'nearest'} {reflections[0]}"]


def _verdict(cluster: ClusterHinges) -> str:
    if cluster.arrangement == "several":
        return f"{len(cluster.parts)} hinges"
    if cluster.arrangement == "one":
        return ", ".join(["one hinge", *_negation(cluster, cluster.parts[0])])
    return "a continuum of hinges" if cluster.arrangement == "continuum" else "no hinge was found"


def dial_scene(cluster: ClusterHinges) -> Scene:
    """A dial for a plane, and a map of directions for a larger irrep. The hinge test must apply to the cluster."""
    face = _dial(cluster) if cluster.each.irrep.dimension == 2 else _map(cluster)
    colour_of: dict[int, str] = {}
    keys = {}
    for number, part in enumerate(cluster.parts):
        colour = PART_COLOURS[number % len(PART_COLOURS)]
        colour_of |= dict.fromkeys(part.neurons.tolist(), colour)
        if cluster.arrangement == "several":
            keys[", ".join([f"{number + 1}: {len(part.neurons)} neurons", *_negation(cluster, part)])] = colour
    stray = FAINT_INK if cluster.parts else BLUE
    if cluster.parts and len(colour_of) < len(cluster.neurons):
        keys[f"{len(cluster.neurons) - len(colour_of)} with no shared hinge"] = stray
    neurons = np.resize(cluster.neurons, len(face.neurons)).tolist()
    marks = " A mark is the hinge that one reflection negates." if face.labels else ""
    return Scene(
        title=f"{cluster.irrep}: {_verdict(cluster)}",
        caption=face.key + marks,
        points=face.neurons,
        sizes=np.full(len(neurons), 4.2),
        colours=[colour_of.get(neuron, stray) for neuron in neurons],
        hints=[f"neuron {neuron}" for neuron in neurons],
        keys=keys,
        lines=face.lines,
        labels=face.labels,
    )
