"""How tight and how well apart the cosets are: s_cluster, radius and disjointness (section 5, B.3.5)."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.distance import pdist, squareform

from mechdihedral.tasks import sample

MAX_POINTS = 1600  # distances are exact up to D20, and from a seeded sample of this many points beyond
BALL_TOLERANCE = 1e-8  # on a squared radius, with the coset scaled to unit size


def enclosing_balls(
    points: Float[np.ndarray, "coset member component"],
) -> tuple[Float[np.ndarray, "coset component"], Float[np.ndarray, " coset"]]:
    """The centre and radius of each coset's minimal enclosing ball.

    The centre is a weighted mean of a few points on the boundary. An active-set method finds them for all the
    cosets at once: take in the farthest point, and move the weights toward the centre that is equidistant from
    the chosen points, dropping any point whose weight reaches zero on the way.
    """
    origins = points.mean(axis=1, dtype=np.float64)
    unit = np.abs(points - origins[:, None]).max(axis=(1, 2)) + 1e-300
    points = (points - origins[:, None]) / unit[:, None, None]
    slots = points.shape[2] + 2
    chosen, weights = np.zeros((len(points), slots, points.shape[2])), np.zeros((len(points), slots))
    chosen[:, 0], weights[:, 0] = points[:, 0], 1
    norms, settled = np.square(points).sum(axis=2), np.ones(len(points), dtype=bool)
    for _ in range(100 * slots):
        centres = np.einsum("cs,csk->ck", weights, chosen)
        squares = norms - 2 * (points @ centres[..., None])[..., 0] + np.square(centres).sum(axis=1)[:, None]
        least = (weights * np.square(chosen - centres[:, None]).sum(axis=2)).sum(axis=1)  # a bound on the radius²
        going = np.flatnonzero(squares.max(axis=1) > least + BALL_TOLERANCE)
        if not len(going):
            break
        growing, active = going[settled[going]], weights > 0
        free = active[growing].argmin(axis=1)
        chosen[growing, free], active[growing, free] = points[growing, squares[growing].argmax(axis=1)], True
        step = _equidistant(chosen[going], active[going]) - weights[going]
        room = np.where(step < 0, weights[going] / np.where(step < 0, -step, 1), np.inf).min(axis=1)
        moved = weights[going] + np.minimum(room, 1)[:, None] * step
        weights[going], settled[going] = moved * (moved > 1e-13), room >= 1
    return origins + unit[:, None] * centres, unit * np.sqrt(np.maximum(squares.max(axis=1), 0))


def _equidistant(
    chosen: Float[np.ndarray, "coset slot component"], active: Bool[np.ndarray, "coset slot"]
) -> Float[np.ndarray, "coset slot"]:
    """Weights, adding up to 1, of the point that is as far from each active point as from the others."""
    count, slots = active.shape
    chosen, system = chosen * active[..., None], np.zeros((count, slots + 1, slots + 1))
    # The ridge turns dependent points into a long step, which ends by dropping one of them.
    system[:, :-1, :-1] = 2 * chosen @ chosen.mT + np.eye(slots) * np.where(active, 1e-11, 1)[:, None]
    system[:, -1, :-1] = system[:, :-1, -1] = active
    targets = np.column_stack([np.square(chosen).sum(axis=2), np.ones(count)])
    return np.linalg.solve(system, targets[..., None])[:, :-1, 0] * active


def separation(points: Float[np.ndarray, "coset member component"]) -> dict[str, float]:
    """`radius` is the balls' mean radius, and `relative_radius` that over the points' root mean square norm."""
    points = points[sample(len(points), max(MAX_POINTS // points.shape[1], 64))]
    centres, radii = enclosing_balls(points)
    apart = squareform(pdist(centres)) > radii[:, None] + radii
    few = points[:, sample(points.shape[1], MAX_POINTS // len(points))].astype(np.float64)
    cosets, members, _ = few.shape
    within = np.linalg.norm(few[:, :, None] - few[:, None], axis=3).sum()
    across = 2 * pdist(few.reshape(cosets * members, -1)).sum() - within
    ratio = (within / (members - 1)) / (across / (members * (cosets - 1)))
    spread = np.sqrt(np.square(points).sum(axis=2).mean())
    return {
        "coset_score": float(1 - ratio),
        "disjointness": float(apart.sum() / (cosets * (cosets - 1))),
        "radius": float(radii.mean()),
        "relative_radius": float(radii.mean() / spread),
    }
