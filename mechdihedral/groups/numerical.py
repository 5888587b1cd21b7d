"""The real irreps of any finite group, from its table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count, product
from string import ascii_lowercase

import numpy as np
from jaxtyping import Int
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
    letters: dict[int, Iterator[str]] = defaultdict(_letters)  # for each dimension
    found = []
    for irrep in sorted(_unnamed_irreps(table, inverse), key=_rank):
        matches = [name for name, values in known.items() if np.allclose(irrep.character, values, atol=SAME_CHARACTER)]
        name = matches[0] if matches else f"{irrep.dimension}D_{next(letters[irrep.dimension])}"
        found.append(Irrep(name, irrep.matrices))
    return found


def _unnamed_irreps(table: Table, inverse: Int[np.ndarray, " element"]) -> list[Irrep]:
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
        irrep = Irrep("", (np.linalg.inv(space[rows]) @ moved).mT)
        found.append(irrep)
        covered += irrep.character
    return found


def _rank(irrep: Irrep) -> tuple[float, ...]:
    falling = -irrep.character.round(CHARACTER_DECIMALS)
    return (irrep.dimension, *falling)


def _letters() -> Iterator[str]:
    """From a to z, and then aa, ab and so on."""
    for length in count(1):
        yield from map("".join, product(ascii_lowercase, repeat=length))
