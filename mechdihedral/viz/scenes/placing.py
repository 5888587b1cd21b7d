"""Where one factor's vertices go on the page. Every step is linear, so that the picture is the model's own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import pdist

from mechdihedral.groups import Dihedral
from mechdihedral.probes import CayleyGraph
from mechdihedral.probes.graphs.hinge_elements import least_turn
from mechdihedral.probes.graphs.wiring import FACTORS, Factor, Wire
from mechdihedral.viz.scenes.colouring import cosets_of, walk
from mechdihedral.viz.scenes.scene import Points, camera, fitted, in_space

EYES = 200  # directions from which a polyhedron is tried
EYE_SPREAD = 0.3  # in radians, round the direction of the identity
FLAT = 0.05  # of the variance: a graph whose last component has less looks squashed

Vertices = Float[np.ndarray, "coset component"]
Flat = Float[np.ndarray, "coset 2"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Placed:
    """The graph along one factor, facing the viewer.

    Attributes:
        graph: The cluster, or a part of one.
        factor: "a" or "b".
        points: Each coset's vertex. The farthest is at distance 1.
        explained: Each component's share of the variance between the cosets.
        turning: In four dimensions or more, the name of the element whose plane is the page.
    """

    graph: CayleyGraph
    factor: Factor
    points: Points
    explained: Float[np.ndarray, " component"]
    turning: str | None = None

    @cached_property
    def members(self) -> Int[np.ndarray, "coset member"]:
        """The elements of each vertex."""
        return np.argsort(cosets_of(self.graph, self.factor), kind="stable").reshape(self.graph.cosets, -1)

    @cached_property
    def names(self) -> list[str]:
        """Each vertex's first element."""
        return [self.graph.group.names[first] for first in self.members[:, 0]]

    @property
    def wires(self) -> list[Wire]:
        """The edges along this factor."""
        return [wire for wire in self.graph.wires if FACTORS[wire.factor] == self.factor]

    @property
    def dimension(self) -> int:
        """That of the irrep."""
        return self.graph.group.irreps[self.graph.irrep].dimension

    @property
    def is_squashed(self) -> bool:
        """Whether it has next to no extent in one of the irrep's dimensions."""
        return self.dimension > 1 and bool(self.explained[-1] <= FLAT * self.explained.sum())

    @property
    def halves(self) -> Int[np.ndarray, " coset"] | None:
        """In a plane of D_n, 0 for each vertex of rotations and 1 for each of reflections."""
        group = self.graph.group
        return group.half[self.members[:, 0]] if isinstance(group, Dihedral) and self.dimension == 2 else None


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
    return max((vertices @ camera(eye) for eye in eyes), key=lambda view: pdist(view[:, :2]).min())


def _shadow(graph: CayleyGraph, factor: Factor, vertices: Vertices) -> tuple[Flat, int]:
    """The vertices mapped linearly onto the plane that some element turns through the least angle, and that element.

    The principal components of a symmetric graph are all alike, so the first two would give a tangle. This shadow
    keeps that element's symmetry, as the Coxeter plane does for a polytope.
    """
    group = graph.group
    irrep = group.irreps[graph.irrep]
    turn = np.exp(1j * least_turn(irrep))
    element = int(np.isclose(np.linalg.eigvals(irrep.matrices), turn, atol=1e-4).any(axis=1).argmax())
    # The edges multiply on one side, so the graph's symmetries multiply on the other.
    products = group.table[element] if factor == "a" else group.table[:, element]
    classes = cosets_of(graph, factor)
    motion, *_ = np.linalg.lstsq(vertices[classes], vertices[classes[products]])
    turns, directions = np.linalg.eig(motion)
    plane = vertices @ directions[:, np.abs(turns - turn).argmin()]
    return np.column_stack([plane.real, plane.imag]), element


def place_factor(graph: CayleyGraph, factor: Factor) -> Placed:
    """Face the graph of one factor toward the viewer: a line, a polygon, a polyhedron or the shadow of a polytope."""
    own = graph.along(factor)
    vertices = own.vertices
    first = int(cosets_of(graph, factor)[graph.group.identity])
    second = int(walk(graph)[1])
    turning = None
    match vertices.shape[1]:
        case 1:
            points = in_space(-vertices if vertices[first, 0] > 0 else vertices)
        case 2:
            points = in_space(_upright(vertices, first, second))
        case 3:
            points = _least_hidden(vertices, first)
        case _:
            shadow, element = _shadow(graph, factor, vertices)
            points = in_space(_upright(shadow, first, second))
            turning = graph.group.names[element]
    return Placed(graph=graph, factor=factor, points=fitted(points, 1), explained=own.explained, turning=turning)
