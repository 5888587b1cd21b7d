"""A Cayley graph in each factor's own components, and the two nested."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int
from scipy.spatial.distance import pdist

from mechdihedral.probes import CayleyGraph, LabelGraph, Shape
from mechdihedral.probes.graphs.layout import FACTORS, Layout
from mechdihedral.viz.names import first_few, raised, unbroken
from mechdihedral.viz.scenes.labels import GAP, LINE, any_way, outward, place, shortened, width_of
from mechdihedral.viz.scenes.placing import Placed, face
from mechdihedral.viz.scenes.scene import FAINT_INK, INK, Label, Lines, Points, Scene, fitted, in_space
from mechdihedral.viz.scenes.strokes import FLIP_COLOURS, ROOMY, dot_styles, edge_lines, is_crowded, move_label

RADIUS = 0.76  # of a graph, which leaves room for its labels
LEAST_RADIUS = 0.5  # however long they are
SOLID_RADIUS = 0.87  # of a polyhedron or a shadow, which has few
SEGMENT_RADIUS = 0.5  # of a graph of two vertices
LISTED = 3  # elements from each half of a coset, under such a vertex
ALL_NAMED = 40  # vertices, up to which every one is named if there is room
SOME_NAMED = 12  # of each half of a larger graph
MOST_PANELS = 6  # for a cluster with several hinges

NEST_RADIUS = 0.6  # of b's graph
MOST_COPIES = 9  # of a's graph, where b's has more than `ALL_COPIES` vertices
ALL_COPIES = 12
COPY_GAP = 0.45  # of the radius: the least distance between two copies
PALE_INK = "#dddddd"


def _evenly(vertices: Int[np.ndarray, " vertex"], count: int) -> Int[np.ndarray, " _"]:
    return vertices[np.unique(np.arange(count) * len(vertices) // count)]


def _to_name(placed: Placed) -> Int[np.ndarray, " _"]:
    """The vertices that should get a label, the most important first."""
    order = placed.order
    if placed.dimension > 2:  # the identity and its neighbours show how to read the rest
        start = order[0]
        neighbours = [end for wire in placed.layout.wires for first, end in wire.pairs if first == start]
        return np.array(list(dict.fromkeys([start, *neighbours])))
    if len(order) <= ALL_NAMED:
        return order
    rings = np.split(order, 1 if placed.halves is None else 2)
    return np.concatenate([_evenly(ring, SOME_NAMED) for ring in rings])


def _vertex_labels(placed: Placed, points: Points, colours: list[str]) -> dict[int, Label]:
    """Outside the graph, but for the reflections of a crowded ring, which go inside."""
    halves = placed.halves
    crowded = is_crowded(placed)
    vertices = _to_name(placed).tolist()
    directions = []
    for vertex in vertices:
        direction = np.array([-1.0, 0.0]) if placed.layout.is_flat else outward(points[vertex])
        if crowded and halves is not None and halves[vertex] == 1:
            direction = -direction
        if placed.dimension > 2 or (placed.layout.of == "label" and not crowded):  # where the vertices lie unevenly
            direction = any_way(points[vertex])
        directions.append(direction)
    labels = [Label(placed.layout.labels[vertex], points[vertex], colours[vertex]) for vertex in vertices]
    obstacles = points[vertices] if placed.turning else points  # a shadow's dots leave no gaps
    return {vertices[index]: label for index, label in place(labels, obstacles, directions).items()}


def _coset(placed: Placed, vertex: int, most: int = 6) -> str:
    return first_few([placed.layout.names[element] for element in placed.layout.members[vertex]], most)


def _caption(placed: Placed) -> str:
    layout = placed.layout
    size = layout.members.shape[1]
    vertices = f"{layout.cosets} cosets of {size} elements" if size > 1 else f"{layout.cosets} elements"
    if placed.dimension == 1 or (size == 1 and layout.of not in FACTORS):
        sentences = [f"{vertices}."]
    elif layout.of in FACTORS:
        sentences = [f"{vertices}; {placed.dimension} PCs hold {layout.explained.sum():.0%} of the variance."]
    else:
        sentences = [f"{vertices}; the first is {{{_coset(placed, placed.order[0], most=4)}}}."]
    if placed.turning is not None:
        turning = unbroken(placed.turning)
        sentences.append(f"This is a shadow, on the plane that {turning} turns, with any stretch evened out.")
    return " ".join(sentences)


def _columns_of_names(placed: Placed, points: Points) -> list[Label]:
    """Two vertices leave room to list each coset under its dot: its first elements, and some from its second half."""
    labels = []
    for members, point in zip(placed.layout.members, points, strict=True):
        names = [shortened(placed.layout.names[element]) for element in members]
        half = len(names) // 2
        if len(names) > 2 * LISTED + 2:
            names = [*names[:LISTED], "…", *names[half : half + LISTED], "…"]
        labels += [Label(name, point - [0, 1.3 * LINE * row, 0]) for row, name in enumerate(names, start=1)]
    return labels


def _ring_radius(layout: Layout) -> float:
    """Smaller where the vertices have long names, such as the months, which need room beside the ring."""
    widest = max(map(width_of, layout.labels))
    return float(np.clip(1 - GAP - widest, LEAST_RADIUS, RADIUS))


def layout_scene(placed: Placed, title: str) -> Scene:
    """One graph, with its vertices named."""
    colours, sizes = dot_styles(placed)
    if placed.dimension == 1:
        points = placed.points * SEGMENT_RADIUS + [0, SEGMENT_RADIUS, 0]
        labels = _columns_of_names(placed, points)
    else:
        points = placed.points * (_ring_radius(placed.layout) if placed.dimension == 2 else SOLID_RADIUS)
        by_vertex = _vertex_labels(placed, points, colours)
        labels = list(by_vertex.values())
        if placed.layout.cosets > ALL_NAMED or placed.dimension > 2:
            sizes[list(by_vertex)] *= 1.5  # so that it is clear which dot a label names
    return Scene(
        title=title,
        caption=_caption(placed),
        points=points,
        sizes=sizes,
        colours=colours,
        hints=[f"{placed.layout.of} = {_coset(placed, vertex)}" for vertex in range(len(points))],
        lines=edge_lines(placed, points, arrows=placed.dimension <= 2 and placed.layout.cosets <= ROOMY),
        labels=labels,
        solid=placed.dimension == 3,
    )


def _hosts(b: Placed) -> list[int]:
    """The vertices of b's graph that get a copy of a's: all of them, where the copies have room."""
    order = b.order
    if len(order) > ALL_COPIES:
        ring = order if b.halves is None else order[b.halves[order] == 0]
        order = _evenly(ring, MOST_COPIES)
    hosts: list[int] = []
    for vertex in order.tolist():
        if all(np.linalg.norm(b.points[vertex] - b.points[host]) >= COPY_GAP for host in hosts):
            hosts.append(vertex)
    return hosts


def _joint_hints(a: Placed, b: Placed, pairs: list[tuple[int, int]]) -> list[str]:
    of_a, of_b = ([_coset(placed, vertex, 3) for vertex in range(len(placed.points))] for placed in (a, b))
    return [f"a = {of_a[first]}; b = {of_b[second]}" for first, second in pairs]


def nested_scene(a: Placed, b: Placed) -> Scene:
    """The joint graph of a plane: a small copy of a's graph at the vertices of b's."""
    hosts = _hosts(b)
    centres = b.points[hosts] * NEST_RADIUS
    radius = 0.4 * min(pdist(centres), default=NEST_RADIUS)
    radius = min(radius, NEST_RADIUS / 3)
    copy = a.points * radius
    backdrop = [
        replace(lines, colour=PALE_INK, width=lines.width / 2, dashed=False, label="")
        for lines in edge_lines(b, b.points * NEST_RADIUS, arrows=False)
        if lines.colour != FAINT_INK or b.layout.cosets <= ALL_COPIES
    ]
    copies = []
    for lines in edge_lines(a, copy, arrows=False):
        segments = np.concatenate(centres[:, None, None] + lines.segments)
        copies.append(replace(lines, segments=segments, width=lines.width / 2, label=""))
    points = np.concatenate(centres[:, None] + copy)
    colours, sizes = dot_styles(a)
    host_colours, _ = dot_styles(b)
    rims = [centre + np.append(outward(centre), 0) * radius for centre in centres]
    labels = [Label(b.layout.labels[host], rim, host_colours[host]) for host, rim in zip(hosts, rims, strict=True)]
    cosets = b.layout.cosets
    where = "each vertex of b's" if len(hosts) == cosets else f"{len(hosts)} of the {cosets} vertices of b's"
    return Scene(
        title="Both together",
        caption=f"A small copy of a's graph at {where}. The labels name b.",
        points=points,
        sizes=np.tile(sizes, len(hosts)) * (0.5 if cosets <= ALL_COPIES else 0.3),
        colours=colours * len(hosts),
        hints=_joint_hints(a, b, [(vertex, host) for host in hosts for vertex in range(cosets)]),
        lines=backdrop + copies,
        labels=list(place(labels, points).values()),
    )


def square_scene(graph: CayleyGraph, a: Placed, b: Placed) -> Scene:
    """The joint graph of a one-dimensional irrep: four vertices, in the first two components of the joint PCA."""
    points = fitted(in_space(graph.vertices[:, :2]), NEST_RADIUS)
    held = graph.embedding.explained[:2].sum()
    pairs = [(of_a, of_b) for of_a in (0, 1) for of_b in (0, 1)]
    names = [raised(f"{a.layout.labels[of_a]} · {b.layout.labels[of_b]}") for of_a, of_b in pairs]
    labels = [Label(name, point) for name, point in zip(names, points, strict=True)]
    lines = [
        Lines(
            segments=points[wire.joint_edges(factor, 2)],
            colour=colour,
            width=1.6,
            label=move_label(graph.along(factor), wire),
        )
        for factor, colour in zip(FACTORS, FLIP_COLOURS, strict=True)
        for wire in graph.along(factor).wires
    ]
    return Scene(
        title="Both together",
        caption=f"4 pairs of cosets, as a · b; 2 PCs hold {held:.0%} of the variance.",
        points=points,
        sizes=np.full(len(points), 6.0),
        colours=[INK] * len(points),
        hints=_joint_hints(a, b, pairs),
        lines=lines,
        labels=list(place(labels, points, map(any_way, points)).values()),
    )


def label_scene(graph: LabelGraph, title: str) -> Scene:
    """The graph of some class means. Its caption gives its shape, and says if it is a shadow of more dimensions."""
    scene = layout_scene(face(graph.layout), title)
    is_shadow = graph.dimensions > graph.layout.irrep.dimension and graph.shape is Shape.SEVERAL_ORBITS
    shadow = [f"Only one orbit of its {graph.dimensions} dimensions is drawn."] if is_shadow else []
    return replace(scene, caption=" ".join([scene.caption, graph.headline(), *shadow]))


def _with_verdict(graph: CayleyGraph, scene: Scene) -> Scene:
    """A picture that is not of one undisputed graph says what it is of."""
    if graph.shape is Shape.TWO_COSETS or (graph.shape.is_graph and not graph.disputed):
        return scene
    return replace(scene, caption=f"{scene.caption} {graph.headline()}")


def _along_a(graph: CayleyGraph, title: str) -> Scene:
    scene = layout_scene(face(graph.along("a")), f"{title} {len(graph.neurons)} neurons, along a")
    return _with_verdict(graph, scene)


def _part_scenes(graph: CayleyGraph) -> list[Scene]:
    """The whole cluster, if its parts have edges in common, and then the largest parts."""
    whole = [_along_a(graph, "All")] if graph.along("a").wires else []
    largest = graph.parts[: MOST_PANELS - len(whole)]
    count = len(graph.parts)
    return whole + [_along_a(part, f"Hinge {number} of {count}:") for number, part in enumerate(largest, start=1)]


def factor_scenes(graph: CayleyGraph) -> list[Scene]:
    """A graph along a, along b and, in a line or a plane, both together. Of several hinges, each one's along a."""
    if graph.parts:
        return _part_scenes(graph)
    a = face(graph.along("a"))
    b = face(graph.along("b"))
    scenes = [_with_verdict(graph, layout_scene(a, "Along a")), layout_scene(b, "Along b")]
    if a.dimension == 1:
        scenes.append(square_scene(graph, a, b))
    elif a.dimension == 2:
        scenes.append(nested_scene(a, b))
    return scenes
