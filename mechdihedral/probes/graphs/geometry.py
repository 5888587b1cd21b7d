"""The geometric tests of a graph's embedding, and their controls (section 5, A.6)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from einops import rearrange
from jaxtyping import Complex, Float, Int, Shaped
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes.graphs.layout import Layout
from mechdihedral.probes.graphs.pca import Embedding
from mechdihedral.probes.graphs.separation import means, separation, squared_lengths
from mechdihedral.tasks import seeded
from mechdihedral.tasks.randomness import sample

MOSTLY_CLOSED = 0.5  # the closure above which a graph's edges count as borne out
MAX_STRIPES = 40  # of each factor: all of them up to g = 20
SEGMENT_PAIRS = 1_000_000  # tested for crossings, at most
EDGE_TOLERANCE = 0.5  # of a generator's mean edge length, or of the vertices' spread along one axis if that is less
FLATTENED = 0.1  # of a map's greatest stretch, below which its least has lost a dimension

Vertices = Float[np.ndarray, "a_coset b_coset component"]
Stripes = Float[np.ndarray, "stripe coset component"]
Misses = Iterator[tuple[Int[np.ndarray, "edge 2"], Float[np.ndarray, "stripe edge component"]]]
"""Some edges along one factor, as pairs of its cosets, and by how much each end misses its predicted place."""


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The tests of one embedding. None means that a test does not apply.

    Attributes:
        coset_score: s_cluster, which is 1 - mean distance within joint cosets / mean distance across. This and the
            next three need cosets of more than one point, which would be separate by construction.
        disjointness: The share of pairs of cosets whose minimal enclosing balls do not touch.
        radius: The balls' mean radius.
        relative_radius: That over the points' root mean square norm.
        trace_rho: |Spearman's ρ| of step against polar angle along r^d. This and the next need g > 3, since any
            three points form a cycle.
        crossings: The mean number of times that such a trace crosses itself.
        closure: The share of the vertices reached along edges that the embedding bears out.
    """

    coset_score: float | None = None
    disjointness: float | None = None
    radius: float | None = None
    relative_radius: float | None = None
    trace_rho: float | None = None
    crossings: float | None = None
    closure: float | None = None


def stripes(
    grid: Shaped[np.ndarray, "a_coset b_coset *entry"], most: int = MAX_STRIPES
) -> Shaped[np.ndarray, "2 stripe coset *entry"]:
    """For a and then b: the entries along that factor, with the other one held at each of up to `most` cosets."""
    held = sample(len(grid), most)
    return np.stack([grid.swapaxes(0, 1)[held], grid[held]])


def flatten(points: Float[np.ndarray, "*batch point component"]) -> Complex[np.ndarray, "*batch point"]:
    """Each set of points, centred, in its best-fitting plane. The plane's principal axes are 1 and i."""
    centred = points - means(points)[..., None, :]
    axes = np.linalg.eigh(centred.mT @ centred).eigenvectors[..., -2:]
    return centred @ axes @ np.array([1, 1j])


def _spearman(loops: Complex[np.ndarray, "loop step"]) -> Float[np.ndarray, " loop"]:
    length = loops.shape[1]
    angles = np.unwrap(np.angle(loops), axis=1)
    # The ranks from below less those from above are centred, and equal for ties. scipy.stats is slow to import.
    from_below, from_above = np.stack([angles, -angles]).argsort(stable=True).argsort()
    ranks = from_below - from_above
    steps = np.arange(length) - (length - 1) / 2
    norms = np.linalg.norm(ranks, axis=1) * np.linalg.norm(steps)
    return ranks @ steps / np.where(norms > 0, norms, np.inf)


def _crossings(loops: Complex[np.ndarray, "loop step"]) -> Int[np.ndarray, " loop"]:
    """Two segments cross if each has the other's ends on opposite sides."""
    length = loops.shape[1]
    closed = np.hstack([loops, loops[:, :1]])
    directions = np.diff(closed)
    normals = np.stack([-directions.imag, directions.real], axis=2)
    heights = normals @ np.stack([closed.real, closed.imag], axis=1)  # of point j, across segment i
    own_heights = np.diagonal(heights, axis1=1, axis2=2)[:, :, None]
    sides = (heights > own_heights).view(np.int8) - (heights < own_heights).view(np.int8)
    straddles = sides[:, :, :-1] * sides[:, :, 1:] < 0
    share_no_end = np.triu(np.ones((length, length), dtype=bool), 2)
    share_no_end[0, -1] = False
    return np.count_nonzero(straddles & straddles.mT & share_no_end, axis=(1, 2))


def traces(vertices: Vertices, modulus: int, step: int) -> dict[str, float]:
    """The two scores from following r^step round each half of each stripe, whose halves have `modulus` cosets."""
    pattern = "factor stripe (half turn) component -> (factor stripe half) turn component"
    halves = rearrange(stripes(vertices).astype(np.float64), pattern, turn=modulus)
    walk = np.arange(modulus) * step % modulus
    loops = flatten(halves[:, walk])
    affordable = loops[sample(len(loops), max(SEGMENT_PAIRS // modulus**2, 2))]
    return {"trace_rho": float(np.abs(_spearman(loops)).mean()), "crossings": float(_crossings(affordable).mean())}


def _off_rigid_motions(modulus: int, layout: Layout, lines: Stripes) -> Misses:
    """In a plane of D_n or C_n, a generator is a rigid motion of each half, of `modulus` cosets. One is fitted."""
    pairs = np.vstack([wire.pairs for wire in layout.wires]).reshape(-1, modulus, 2)  # for each generator and half
    points = rearrange(lines.take(pairs, axis=1), "stripe half edge end component -> end half (stripe edge) component")
    start, end = points - means(points)[..., None, :]
    left, _, right = np.linalg.svd(start.mT @ end)
    motions = left @ right  # the orthogonal maps that carry the starts closest to the ends
    misses = (start @ motions - end).reshape(len(pairs), len(lines), modulus, -1)
    return zip(pairs, misses, strict=True)


def _off_orbit(hinge: Float[np.ndarray, " d"], layout: Layout, lines: Stripes) -> Misses:
    """In any irrep, a stripe is a linear image of the hinge's orbit. A map that loses a dimension bears out no edge."""
    by_element = layout.irrep.matrices @ hinge if layout.of == "a" else hinge @ layout.irrep.matrices
    orbit = by_element[layout.members].mean(axis=1)
    mapping = np.linalg.lstsq(orbit, lines.mean(axis=0))[0]
    stretches = np.linalg.svdvals(mapping)
    if stretches[-1] > FLATTENED * stretches[0]:
        residuals = lines - orbit @ mapping
        for wire in layout.wires:
            starts, ends = wire.pairs.T
            yield wire.pairs, residuals.take(ends, axis=1) - residuals.take(starts, axis=1)


def _closure(vertices: Vertices, layouts: Sequence[Layout], predict: Callable[[Layout, Stripes], Misses]) -> float:
    """The share of the stripes' vertices that a typical one reaches, along edges that end close to their prediction."""
    by_factor = stripes(vertices).astype(np.float64)
    seen, numbers = np.unique_inverse(stripes(np.arange(len(vertices) ** 2).reshape(vertices.shape[:2])))
    points = rearrange(by_factor, "factor stripe coset component -> factor (stripe coset) component")
    variances = means(np.square(points - means(points)[:, None]))
    spread = np.sqrt(variances.mean(axis=0).max())
    borne_out = [np.empty((0, 2), dtype=int)]
    for layout, lines, line_numbers in zip(layouts, by_factor, numbers, strict=False):
        for pairs, misses in predict(layout, lines):
            edges = lines.take(pairs[:, 1], axis=1) - lines.take(pairs[:, 0], axis=1)
            length = min(np.sqrt(squared_lengths(edges)).mean(), spread)
            is_close = squared_lengths(misses) < (EDGE_TOLERANCE * length) ** 2
            borne_out.append(line_numbers.take(pairs, axis=1)[is_close])
    starts, ends = np.vstack(borne_out).T
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(seen), len(seen)))
    _, labels = connected_components(graph, directed=False)
    return float(np.sum(np.bincount(labels) ** 2) / len(seen) ** 2)


def _dealt(points: Float[np.ndarray, "*batch component"], random: np.random.Generator) -> Float[np.ndarray, "..."]:
    """The same points under shuffled labels."""
    flat = points.reshape(-1, points.shape[-1])
    return flat.take(random.permutation(len(flat)), axis=0).reshape(points.shape)


def geometry_of(
    embedding: Embedding, layouts: Sequence[Layout], hinge: Float[np.ndarray, " d"] | None, *, shuffled: bool = False
) -> Geometry:
    """The tests of one graph.

    Args:
        embedding: Of the graph's neurons.
        layouts: Its edges along a and along b. A longer product has none, and no tests.
        hinge: The hinge whose orbit closure is tested against. Without one, a plane of D_n or C_n is tested by
            rigid motions, and any other irrep has no closure.
        shuffled: For the control, deal the points to cosets at random, and the vertices to labels.
    """
    if not layouts:
        return Geometry()
    group, irrep = layouts[0].group, layouts[0].irrep
    random = seeded(0, "control")
    scores: dict[str, float] = {}
    if embedding.cosets < group.order:
        points = rearrange(embedding.by_coset(), "a b member component -> (a b) member component")
        scores |= separation(_dealt(points, random) if shuffled else points)
    vertices = _dealt(embedding.vertices(), random) if shuffled else embedding.vertices()
    if hinge is not None and irrep.dimension > 1:  # two cosets close under any labels
        scores["closure"] = _closure(vertices, layouts, partial(_off_orbit, hinge))
    if isinstance(group, PolygonGroup) and irrep.frequency:
        modulus = group.modulus(irrep.frequency)
        if hinge is None:
            scores["closure"] = _closure(vertices, layouts, partial(_off_rigid_motions, modulus))
        if modulus > 3:
            scores |= traces(vertices, modulus, group.step(irrep.frequency))
    return Geometry(**scores)
