"""Figure 1: the abstract Cayley graph of the recovered generators."""

from dataclasses import replace

import numpy as np

from mechdihedral.errors import InputError
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes import CayleyGraph
from mechdihedral.probes.graphs.layout import Layout
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.scenes.factors import layout_scene
from mechdihedral.viz.scenes.placing import Placed
from mechdihedral.viz.scenes.scene import on_circle
from mechdihedral.viz.scenes.still import draw_scenes
from mechdihedral.viz.scenes.strokes import ROOMY, edge_lines

INNER_RADIUS = 0.65  # of the reflections' ring
WIDE_INNER_RADIUS = 0.82  # where their names go inside it


def abstract_cayley(graph: CayleyGraph) -> Figure:
    """Draw the Cayley graph that a cluster's generators define.

    Args:
        graph: One entry of `probes.cayley`, for a frequency of a dihedral or cyclic group.

    Returns:
        A vertex for each coset, named by its first element: the rotations on a ring, and each one's mirror image
        inside it. Edges multiply on the left.

    Raises:
        InputError: If the cluster has no rotation generator.
    """
    if not isinstance(graph, CayleyGraph):
        raise InputError("The abstract graph is of one cluster over the inputs; use viz.cayley for class means.")
    group = graph.group
    if not isinstance(group, PolygonGroup) or graph.step is None:
        raise InputError(f"{graph.irrep} of {group.name} has no rotation generator to draw; use viz.cayley.")
    classes = group.classes(graph.irrep)
    ring = graph.cosets // group.halves
    rotations = np.arange(ring) * graph.step % ring
    reflections = [group.n + candidate for candidate in graph.candidates]
    points = np.empty((graph.cosets, 3))
    points[classes[rotations]] = on_circle(np.arange(ring) / ring)
    if group.halves == 2:
        mirrored = group.table[reflections[0] if reflections else group.n, rotations]
        radius = INNER_RADIUS if graph.cosets <= ROOMY else WIDE_INNER_RADIUS
        points[classes[mirrored]] = radius * points[classes[rotations]]
    layout = Layout(
        group=group,
        irrep=group.irreps[graph.irrep],
        of="g",
        names=tuple(group.names),
        classes=classes,
        vertices=points[:, :2],
        explained=np.full(2, 0.5),
        generators=(graph.step, *reflections),
        side="left",
    )
    placed = Placed(layout=layout, points=points)
    scene = layout_scene(placed, "The graph of its generators")
    lines = edge_lines(placed, scene.points, arrows=ring <= ROOMY)
    lacking = " No reflection was recovered." if group.halves == 2 and not reflections else ""
    caption = f"{scene.caption} The positions are not measured.{lacking}"
    return draw_scenes(graph.title, graph.notes, [replace(scene, caption=caption, lines=lines)])
