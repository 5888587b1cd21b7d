"""How tight and how well apart the cosets are: s_cluster, radius and disjointness (section 5, B.3.5)."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import pdist, squareform

from mechdihedral.tasks import sample

MAX_POINTS = 1600  # distances are exact up to D20, and from a seeded sample of this many points beyond
BALL_TOLERANCE = 1e-4  # a radius exceeds the least possible by at most this fraction


def enclosing_balls(
    points: Float[np.ndarray, "coset member component"],
) -> tuple[Float[np.ndarray, "coset component"], Float[np.ndarray, " coset"]]:
    """The centre and radius of each coset's minimal enclosing ball.

    The centre is a weighted mean of the points. Each step moves weight from the nearest weighted point to the
    farthest point; the weighted mean squared distance bounds the least radius from below, which ends the search.
    """
    origins = points.mean(axis=1, dtype=np.float64)
    centres, radii, open_ = origins.copy(), np.zeros(len(points)), np.arange(len(points))
    points, weights = points - origins[:, None], np.zeros(points.shape[:2])
    norms = np.einsum("cmk,cmk->cm", points, points)
    weights[open_, norms.argmax(axis=1)] = 1
    for _ in range(2000):
        centre = weights[:, None] @ points
        squares = norms - 2 * (points @ centre.mT)[..., 0] + (centre @ centre.mT)[:, 0]
        each, far = np.arange(len(points)), squares.argmax(axis=1)
        near = np.where(weights > 0, squares, np.inf).argmin(axis=1)
        centres[open_], radii[open_] = origins[open_] + centre[:, 0], np.sqrt(np.maximum(squares[each, far], 0))
        going = squares[each, far] > (1 + BALL_TOLERANCE) ** 2 * (weights * squares).sum(axis=1) + 1e-30
        if not going.any():
            break
        gap = np.square(points[each, far] - points[each, near]).sum(axis=1) + 1e-300
        moved = np.minimum((squares[each, far] - squares[each, near]) / (2 * gap), weights[each, near])
        weights[each, far] += moved
        weights[each, near] -= moved
        if not going.all():
            points, norms, weights, open_ = points[going], norms[going], weights[going], open_[going]
    return centres, radii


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
