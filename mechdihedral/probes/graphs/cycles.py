"""Rotation traces and closure: whether the generators' moves show in an embedding (section 5, A.6)."""

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from mechdihedral.tasks import sample

MAX_STRIPES = 40  # of each factor: all of them up to g = 20
SEGMENT_PAIRS = 1_000_000  # tested for crossings, at most
EDGE_TOLERANCE = 0.5  # of a generator's mean edge length, or of the vertices' spread along one axis if that is less

Vertices = Float[np.ndarray, "a_coset b_coset component"]


def stripes(vertices: Vertices, most: int = MAX_STRIPES) -> Float[np.ndarray, "2 stripe a_coset component"]:
    """For a and then b: the vertices along that factor, with the other one held fixed."""
    held = sample(len(vertices), most)
    return np.stack([vertices[:, held].swapaxes(0, 1), vertices[held]]).astype(np.float64)


def flatten(points: Float[np.ndarray, "*batch point component"]) -> Float[np.ndarray, "*batch point 2"]:
    """Centred coordinates in each set's best-fitting plane."""
    centred = points - points.mean(axis=-2, keepdims=True)
    return centred @ np.linalg.eigh(centred.mT @ centred)[1][..., -2:]


def traces(vertices: Vertices, modulus: int, step: int) -> dict[str, float]:
    """Follow the rotation generator round each half of each stripe.

    `trace_rho` is the mean |Spearman ρ| between step and cumulative polar angle, and `crossings` the mean number
    of times that a closed trace crosses itself.
    """
    loops = stripes(vertices).reshape(-1, modulus, vertices.shape[2])[:, np.arange(modulus) * step % modulus]
    plane = flatten(loops) @ np.array([1, 1j])
    ranks = rankdata(np.unwrap(np.angle(plane), axis=1), axis=1) - (modulus + 1) / 2
    steps = np.arange(modulus) - (modulus - 1) / 2
    rho = ranks @ steps / (np.linalg.norm(ranks, axis=1) * np.linalg.norm(steps) + 1e-300)

    starts = plane[sample(len(plane), max(SEGMENT_PAIRS // modulus**2, 2))]
    direction = np.roll(starts, -1, axis=1) - starts
    side = (direction.conj()[:, :, None] * (starts[:, None] - starts[:, :, None])).imag  # of point j from segment i
    straddles = side * np.roll(side, -1, axis=2) < 0
    distant = np.triu(np.ones((modulus, modulus), dtype=bool), 2)
    distant[0, -1] = False
    crossings = (straddles & straddles.mT & distant).sum(axis=(1, 2))
    return {"trace_rho": float(np.abs(rho).mean()), "crossings": float(crossings.mean())}


def closure(vertices: Vertices, moves: list[tuple[int, Int[np.ndarray, " a_coset"]]], modulus: int) -> float:
    """The fraction of the vertices that a typical vertex reaches along edges which the embedding bears out.

    A move is a factor (0 or 1) and a permutation of its cosets. In a Cayley graph it is a rigid motion of each
    half, so one is fitted there, and an edge counts if that motion carries its start close to its end.
    """
    count, held = len(vertices), sample(len(vertices), MAX_STRIPES)
    numbers = np.arange(count * count).reshape(count, count)
    lines, ids = stripes(vertices), np.stack([numbers[:, held].T, numbers[held]])
    half = np.broadcast_to(np.arange(count) // modulus, ids.shape[1:])
    spread = np.sqrt(lines.var(axis=(1, 2)).mean(axis=0).max())
    edges = []
    for factor, move in moves:
        for inside in (half == each for each in np.unique(half)):
            start, end = lines[factor][inside], lines[factor][:, move][inside]
            length = min(np.linalg.norm(end - start, axis=1).mean(), spread)
            start, end = start - start.mean(0), end - end.mean(0)
            left, _, right = np.linalg.svd(start.T @ end)
            close = np.linalg.norm(start @ left @ right - end, axis=1) < EDGE_TOLERANCE * length
            edges.append(np.stack([ids[factor][inside], ids[factor][:, move][inside]])[:, close])
    seen = np.unique(ids)
    ends = np.searchsorted(seen, np.hstack(edges))
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(seen), len(seen)))
    sizes = np.bincount(connected_components(graph, directed=False)[1])
    return float(np.sum(sizes**2) / len(seen) ** 2)
