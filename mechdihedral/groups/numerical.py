"""The real irreps of any finite group, from its table."""

from collections import Counter
from string import ascii_lowercase

import numpy as np
from jaxtyping import Float, Int
from scipy.linalg import qr

SAME_EIGENVALUE = 1e-10  # of the largest


def irreducible_matrices(
    table: Int[np.ndarray, "element element"], inverse: Int[np.ndarray, " element"]
) -> list[Float[np.ndarray, "element _ _"]]:
    """One orthogonal representation of each kind, by dimension and then by character, largest first.

    A random symmetric matrix that commutes with left multiplication has irreducible eigenspaces.
    """
    weights = np.random.default_rng(0).normal(size=len(table))
    values, vectors = np.linalg.eigh((weights + weights[inverse])[table[inverse]])
    ends = np.flatnonzero(np.diff(values) > SAME_EIGENVALUE * np.abs(values).max()) + 1
    found, covered = [], np.zeros(len(table))
    for space in np.split(vectors, ends, axis=1):
        if np.abs(covered @ space).max() > 1e-5:  # an irrep's character overlaps each copy of it, and nothing else
            continue
        rows = qr(space.T, pivoting=True, mode="r")[1][: space.shape[1]]
        matrices = (np.linalg.inv(space[rows]) @ space[table[:, rows]]).mT
        found.append(matrices)
        covered += np.trace(matrices, axis1=1, axis2=2)
    return sorted(found, key=lambda each: (each.shape[1], *(-np.trace(each, axis1=1, axis2=2)).round(5)))


def default_names(dimensions: list[int]) -> list[str]:
    """`1D_a`, `3D_a`, `3D_b` and so on. Letters, since a number after `2D_` is a frequency."""
    seen: Counter[int] = Counter()
    names = []
    for dimension in dimensions:
        seen[dimension] += 1
        count, letters = seen[dimension], ""
        while count:
            count, last = divmod(count - 1, 26)
            letters = ascii_lowercase[last] + letters
        names.append(f"{dimension}D_{letters}")
    return names
