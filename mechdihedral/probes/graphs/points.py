"""Sums over points with a few components. NumPy's own reductions are slow where the last axis is so short."""

import numpy as np
from jaxtyping import Float


def means(points: Float[np.ndarray, "*batch point component"]) -> Float[np.ndarray, "*batch component"]:
    """The mean of each set of points."""
    count = points.shape[-2]
    return np.full(count, 1 / count) @ points


def squared_lengths(vectors: Float[np.ndarray, "*batch component"]) -> Float[np.ndarray, "*batch"]:
    """The sum of the squares along the last axis."""
    return np.square(vectors) @ np.ones(vectors.shape[-1])
