"""How tight and how well apart the cosets are: s_cluster, radius and disjointness (section 5, B.3.5)."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.distance import pdist, squareform

from mechdihedral.tasks.randomness import sample

MAX_POINTS = 1600  # distances are exact up to D20, and from a seeded sample of this many points beyond
MIN_COSETS = 64  # in a sample, however large they are
BLOCK = 64  # points whose distances are formed at once, so that they stay in the processor's cache
BALL_TOLERANCE = 1e-8  # on a squared radius, with the coset scaled to unit size
NO_WEIGHT = 1e-13  # what rounding leaves of a weight that has reached zero
RIDGE = 1e-11  # turns dependent points into a long step, which ends by dropping one of them
ROUNDS_A_SLOT = 100  # far more than the search needs; it only guards against cycling

Cosets = Float[np.ndarray, "coset member component"]


def means(points: Float[np.ndarray, "*batch point component"]) -> Float[np.ndarray, "*batch component"]:
    """The mean of each set of points. NumPy's own reductions are slow where the last axis is so short."""
    count = points.shape[-2]
    return np.full(count, 1 / count) @ points


def squared_lengths(vectors: Float[np.ndarray, "*batch component"]) -> Float[np.ndarray, "*batch"]:
    """The sum of the squares along the last axis."""
    return np.square(vectors) @ np.ones(vectors.shape[-1])


def _distance_sum(sets: Float[np.ndarray, "set point component"]) -> float:
    """The sum of the distances between each ordered pair of points of one set, over all the sets."""
    centred = sets - means(sets)[:, None]
    squares = squared_lengths(centred)[..., None]
    ones = np.ones_like(squares)
    # |x - y|² = -2x·y + |x|² + |y|² is then a single matrix product.
    left = np.concatenate([-2 * centred, squares, ones], axis=2)
    right = np.concatenate([centred.mT, ones.mT, squares.mT], axis=1)
    total = 0.0
    for start in range(0, sets.shape[1], BLOCK):
        squared = left[:, start : start + BLOCK] @ right[:, :, start:]
        to_later = squared.astype(np.float32)  # only the subtraction needs float64
        np.sqrt(np.abs(to_later, out=to_later), out=to_later)
        total += float(2 * to_later.sum() - to_later[:, :, :BLOCK].sum())  # a block's own pairs come in both orders
    return total


def _equidistant(
    chosen: Float[np.ndarray, "coset slot component"], active: Bool[np.ndarray, "coset slot"]
) -> Float[np.ndarray, "coset slot"]:
    """Weights, adding up to 1, of the point that is as far from each active point as from the others."""
    count, slots = active.shape
    points = chosen * active[..., None]
    diagonal = np.where(active, RIDGE, 1)
    system = np.zeros((count, slots + 1, slots + 1))
    system[:, :-1, :-1] = 2 * points @ points.mT + np.eye(slots) * diagonal[:, None]
    system[:, -1, :-1] = active
    system[:, :-1, -1] = active
    targets = np.column_stack([squared_lengths(points), np.ones(count)])
    return np.linalg.solve(system, targets[..., None])[:, :-1, 0] * active


def _unit_balls(points: Cosets) -> tuple[Float[np.ndarray, "coset component"], Float[np.ndarray, " coset"]]:
    """`enclosing_balls` for cosets that are centred and of unit size."""
    count, _, components = points.shape
    slots = components + 2  # a ball rests on one point more than its dimension, and one is being taken in
    chosen = np.zeros((count, slots, components))
    chosen[:, 0] = points[:, 0]
    weights = np.zeros((count, slots))
    weights[:, 0] = 1
    is_settled = np.ones(count, dtype=bool)  # its centre is equidistant from its chosen points
    norms = squared_lengths(points)

    for _ in range(ROUNDS_A_SLOT * slots):
        centres = np.einsum("cs,csk->ck", weights, chosen)
        beyond_centre = norms - (points @ (2 * centres[..., None]))[..., 0]  # |x - c|² less |c|²
        farthest = beyond_centre.argmax(axis=1)
        squared_radii = beyond_centre[np.arange(count), farthest] + squared_lengths(centres)
        to_chosen = squared_lengths(chosen - centres[:, None])
        lower_bounds = (weights * to_chosen).sum(axis=1)  # on the squared radius
        going = np.flatnonzero(squared_radii > lower_bounds + BALL_TOLERANCE)
        if not len(going):
            break

        active = weights > 0
        growing = going[is_settled[going]]
        free_slots = active[growing].argmin(axis=1)
        chosen[growing, free_slots] = points[growing, farthest[growing]]
        active[growing, free_slots] = True

        step = _equidistant(chosen[going], active[going]) - weights[going]
        until_zero = np.divide(weights[going], -step, out=np.full_like(step, np.inf), where=step < 0)
        room = until_zero.min(axis=1)
        moved = weights[going] + np.minimum(room, 1)[:, None] * step
        weights[going] = np.where(moved > NO_WEIGHT, moved, 0)
        is_settled[going] = room >= 1
    return centres, np.sqrt(np.maximum(squared_radii, 0))


def enclosing_balls(points: Cosets) -> tuple[Float[np.ndarray, "coset component"], Float[np.ndarray, " coset"]]:
    """The centre and radius of each coset's minimal enclosing ball.

    The centre is a weighted mean of a few points on the boundary. An active-set method finds them for all the
    cosets at once: take in the farthest point, and move the weights toward the centre that is equidistant from
    the chosen points, dropping any point whose weight reaches zero on the way.
    """
    origins = means(points)
    centred = points - origins[:, None]
    sizes = np.abs(centred).reshape(len(points), -1).max(axis=1) + np.finfo(float).tiny
    centres, radii = _unit_balls(centred / sizes[:, None, None])
    return origins + sizes[:, None] * centres, sizes * radii


def _coset_score(points: Cosets) -> float:
    """s_cluster: 1 - the mean distance within cosets / that across them, from at most `MAX_POINTS` points."""
    few = points[:, sample(points.shape[1], MAX_POINTS // len(points))].astype(np.float64)
    cosets, members, components = few.shape
    sum_within = _distance_sum(few)
    sum_across = _distance_sum(few.reshape(1, -1, components)) - sum_within
    mean_within = sum_within / (cosets * members * (members - 1))
    mean_across = sum_across / (cosets * members * (cosets - 1) * members)
    return float(1 - mean_within / mean_across)


def separation(points: Cosets) -> dict[str, float]:
    """The four scores of some cosets of equal size, or of a fixed sample of them where they are many."""
    chosen = points[sample(len(points), max(MAX_POINTS // points.shape[1], MIN_COSETS))]
    count = len(chosen)
    centres, radii = enclosing_balls(chosen)
    are_apart = squareform(pdist(centres)) > radii[:, None] + radii
    spread = np.sqrt(squared_lengths(chosen).mean())
    return {
        "coset_score": _coset_score(chosen),
        "disjointness": float(are_apart.sum() / (count * (count - 1))),
        "radius": float(radii.mean()),
        "relative_radius": float(radii.mean() / spread),
    }
