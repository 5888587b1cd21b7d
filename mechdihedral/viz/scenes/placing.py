"""Where a graph's vertices go on the page. Every step is linear, so that the picture is the model's own."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import pdist

from mechdihedral.probes.graphs.hinge_elements import least_turn
from mechdihedral.probes.graphs.layout import Layout
from mechdihedral.viz.scenes.colouring import has_halves, walk
from mechdihedral.viz.scenes.scene import Points, camera, fitted, in_space

EYES = 200  # directions from which a polyhedron is tried
EYE_SPREAD = 0.3  # in radians, round the direction of the identity

Flat = Float[np.ndarray, "coset 2"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Placed:
    """A graph, facing the viewer.

    Attributes:
        layout: The graph in its own components.
        points: Each coset's vertex. The farthest is at distance 1.
        turning: In four dimensions or more, the name of the element whose plane is the page.
    """

    layout: Layout
    points: Points
    turning: str | None = None

    @property
    def dimension(self) -> int:
        """That of the irrep."""
        return self.layout.irrep.dimension

    @property
    def order(self) -> Int[np.ndarray, " coset"]:
        """The vertices from the identity's on."""
        return walk(self.layout.group, self.layout.irrep, self.layout.classes)

    @property
    def halves(self) -> Int[np.ndarray, " coset"] | None:
        """In a plane of D_n, 0 for each vertex of rotations and 1 for each of reflections."""
        layout = self.layout
        if not has_halves(layout.group, layout.irrep, layout.cosets):
            return None
        return np.arange(layout.cosets) // (layout.cosets // 2)


def _upright(vertices: Flat, first: int, second: int) -> Flat:
    """Turned so that the vertex `first` is at the top, and mirrored so that `second` is on the right."""
    plane = vertices @ [1, 1j]
    turned = plane * 1j * np.exp(-1j * np.angle(plane[first]))
    across = turned.real if turned[second].real >= 0 else -turned.real
    return np.column_stack([across, turned.imag])


def _least_hidden(vertices: Points, front: int) -> Points:
    """Seen with the vertex `front` on the near side, from where the closest two vertices are farthest apart."""
    toward = vertices[front] / (np.linalg.norm(vertices[front]) or 1)
    eyes = toward + EYE_SPREAD * np.random.default_rng(0).normal(size=(EYES, 3))
    return max(vertices @ camera(eyes), key=lambda view: pdist(view[:, :2]).min())


def _shadow(layout: Layout) -> tuple[Flat, int]:
    """The vertices mapped linearly onto the plane that some element turns through the least angle, and that element.

    The principal components of a symmetric graph are all alike, so the first two would give a tangle. This shadow
    keeps that element's symmetry, as the Coxeter plane does for a polytope.
    """
    group = layout.group
    irrep = layout.irrep
    vertices = layout.vertices
    classes = layout.classes
    turn = np.exp(1j * least_turn(irrep))
    element = int(np.isclose(np.linalg.eigvals(irrep.matrices), turn, atol=1e-4).any(axis=1).argmax())
    # The edges multiply on one side, so the graph's symmetries multiply on the other.
    products = group.table[element] if layout.side == "right" else group.table[:, element]
    motion, *_ = np.linalg.lstsq(vertices[classes], vertices[classes[products]])
    turns, directions = np.linalg.eig(motion)
    plane = vertices @ directions[:, np.abs(turns - turn).argmin()]
    return np.column_stack([plane.real, plane.imag]), element


def face(layout: Layout) -> Placed:
    """Face a graph toward the viewer: a line, a polygon, a polyhedron or the shadow of a polytope."""
    vertices = layout.vertices
    first, second = walk(layout.group, layout.irrep, layout.classes)[:2].tolist()
    turning = None
    match vertices.shape[1]:
        case 1:
            points = in_space(-vertices if vertices[first, 0] > 0 else vertices)
        case 2:
            points = in_space(_upright(vertices, first, second))
        case 3:
            points = _least_hidden(vertices, first)
        case _:
            shadow, element = _shadow(layout)
            points = in_space(_upright(shadow, first, second))
            turning = layout.group.names[element]
    return Placed(layout=layout, points=fitted(points, 1), turning=turning)
