"""Sums over points with a few components. NumPy's own reductions are slow where the last axis is so short."""

import numpy as np
from jaxtyping import Float

BLOCK = 64  # points whose distances are formed at once, so that they stay in the processor's cache


def means(points: Float[np.ndarray, "*batch point component"]) -> Float[np.ndarray, "*batch component"]:
    """The mean of each set of points."""
    count = points.shape[-2]
    return np.full(count, 1 / count) @ points


def squared_lengths(vectors: Float[np.ndarray, "*batch component"]) -> Float[np.ndarray, "*batch"]:
    """The sum of the squares along the last axis."""
    return np.square(vectors) @ np.ones(vectors.shape[-1])


def distance_sum(sets: Float[np.ndarray, "set point component"]) -> float:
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
        to_later = np.sqrt(np.abs(squared.astype(np.float32)))  # only the subtraction needs float64
        total += float(2 * to_later.sum() - to_later[:, :, :BLOCK].sum())  # a block's own pairs come in both orders
    return total
