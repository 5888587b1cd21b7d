"""The real irreps of any finite group, from its table."""

from collections import Counter
from collections.abc import Mapping
from string import ascii_lowercase

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.linalg import qr

from mechdihedral.groups.axioms import Table
from mechdihedral.groups.irrep import Irrep

SAME_EIGENVALUE = 1e-10  # of the largest
CHARACTER_DECIMALS = 5  # characters that differ do so by far more, and rounding errors are far less
SAME_CHARACTER = 10.0**-CHARACTER_DECIMALS


def irreps(table: Table, inverse: Int[np.ndarray, " element"], characters: Mapping[str, ArrayLike]) -> list[Irrep]:
    """Every real irrep, by dimension and then by character, largest first.

    Args:
        table: The group's table.
        inverse: Each element's inverse.
        characters: Names for some of the irreps. The others are `1D_a`, `3D_a`, `3D_b` and so on: letters, since
            a number after `2D_` is a frequency.
    """
    known = {"triv": np.ones(len(table)), **characters}
    unnamed: Counter[int] = Counter()  # how many of each dimension so far
    found = []
    for matrices in sorted(_irreducible_matrices(table, inverse), key=_rank):
        character = _character(matrices)
        matches = [name for name, values in known.items() if np.allclose(character, values, atol=SAME_CHARACTER)]
        if matches:
            name = matches[0]
        else:
            dimension = matrices.shape[1]
            unnamed[dimension] += 1
            name = f"{dimension}D_{_letters(unnamed[dimension])}"
        found.append(Irrep(name, matrices))
    return found


def _irreducible_matrices(table: Table, inverse: Int[np.ndarray, " element"]) -> list[Float[np.ndarray, "element _ _"]]:
    """One orthogonal representation of each kind.

    The symmetric matrix M[x, y] = w(x⁻¹y) + w(y⁻¹x) commutes with left multiplication, and for a random w its
    eigenspaces are irreducible.
    """
    weights = np.random.default_rng(0).normal(size=len(table))
    commuting = (weights + weights[inverse])[table[inverse]]
    values, vectors = np.linalg.eigh(commuting)
    is_gap = np.diff(values) > SAME_EIGENVALUE * np.abs(values).max()
    found = []
    covered = np.zeros(len(table))  # the sum of the characters so far
    for space in np.split(vectors, np.flatnonzero(is_gap) + 1, axis=1):
        # An irrep's character overlaps each copy of it, and nothing else.
        if np.abs(covered @ space).max() > SAME_CHARACTER:
            continue
        # The action on the space is fixed by its action on a few independent rows.
        _, pivots = qr(space.T, pivoting=True, mode="r")
        rows = pivots[: space.shape[1]]
        moved = space[table[:, rows]]
        matrices = (np.linalg.inv(space[rows]) @ moved).mT
        found.append(matrices)
        covered += _character(matrices)
    return found


def _character(matrices: Float[np.ndarray, "element d d"]) -> Float[np.ndarray, " element"]:
    return np.trace(matrices, axis1=1, axis2=2)


def _rank(matrices: Float[np.ndarray, "element d d"]) -> tuple[float, ...]:
    falling = -_character(matrices).round(CHARACTER_DECIMALS)
    return (matrices.shape[1], *falling)


def _letters(count: int) -> str:
    """1 is a, 26 is z and 27 is aa."""
    letters = ""
    while count:
        count, last = divmod(count - 1, len(ascii_lowercase))
        letters = ascii_lowercase[last] + letters
    return letters
