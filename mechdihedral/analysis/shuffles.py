"""The energy by irrep of functions on a group, as they are and with their elements shuffled."""

from functools import lru_cache
from itertools import permutations
from math import factorial

import numpy as np
from jaxtyping import Bool, Float, Int

from mechdihedral.analysis.significance import TIE
from mechdihedral.groups import Group
from mechdihedral.tasks import seeded

DRAWS = 999  # from a null, which gives p-values down to 0.001
FEWEST_DRAWS = 99
LARGE_GROUP = 128  # past this order there are fewer shuffles, since each costs the order's square
PAIRS_AT_ONCE = 2**16


def spans(group: Group) -> Int[np.ndarray, " irrep"]:
    """The number of basis functions of each non-trivial irrep."""
    return np.bincount(group.owner)[1:]


def transform(
    group: Group, values: Float[np.ndarray, "*batch element feature"]
) -> Float[np.ndarray, "*batch function feature"]:
    """The coefficient of each basis function but the constant."""
    return group.basis[:, 1:].T @ values / group.order


def by_irrep(
    group: Group, squares: Float[np.ndarray, "*batch function feature"]
) -> Float[np.ndarray, "*batch irrep feature"]:
    """Sum a value for each of those functions over each non-trivial irrep."""
    owns = np.arange(1, len(group.irreps))[:, None] == group.owner[1:]
    return owns.astype(squares.dtype) @ squares


@lru_cache(maxsize=8)
def shuffles(order: int, most: int) -> Int[np.ndarray, "shuffle element"]:
    """Other orders of a group's elements: random ones, or all that there are.

    Multiplying every element by one of them changes no energy, so the complete list leaves the first in its place.
    """
    if factorial(order - 1) <= DRAWS:
        others = [(0, *rest) for rest in permutations(range(1, order))][1:]
        return np.array(others, dtype=int).reshape(-1, order)
    count = min(most, max(most * LARGE_GROUP**2 // order**2, FEWEST_DRAWS))
    return seeded(0, "shuffles").permuted(np.tile(np.arange(order), (count, 1)), axis=1)


def shuffled(
    group: Group,
    coefficients: Float[np.ndarray, "function feature"],
    irreps: Bool[np.ndarray, " irrep"],
    most: int = DRAWS,
) -> Float[np.ndarray, "shuffle irrep"]:
    """The energies, summed over the features, of the part that lies in some irreps, under each of `shuffles`.

    They are the Fourier transform of the autocorrelation, which needs only the elements' inner products. So a shuffle
    costs the same however many features there are.
    """
    functions = irreps[group.owner[1:] - 1]
    values = group.basis[:, 1:][:, functions] @ coefficients[functions][:, coefficients.any(axis=0)]
    products = (values @ values.T).ravel()
    steps = np.flatnonzero(np.arange(group.order) <= group.inverse)  # a step and its inverse give the same sum
    repeats = np.where(group.inverse[steps] == steps, 1, 2)
    kernels = np.stack([irrep.weight * irrep.character[steps] * repeats for irrep in group.irreps.values()], axis=1)
    neighbours = group.table[:, steps]
    orders = shuffles(group.order, most)
    at_once = max(PAIRS_AT_ONCE // neighbours.size, 1)
    correlations = np.empty((len(orders), len(steps)))
    for start in range(0, len(orders), at_once):
        some = orders[start : start + at_once]
        pairs = some.take(neighbours, axis=1) + group.order * some[:, :, None]
        correlations[start : start + at_once] = products.take(pairs).sum(axis=1)
    return np.maximum(correlations @ kernels[:, 1:], 0) / group.order**2


def turned(
    group: Group, coefficients: Float[np.ndarray, "function feature"], irreps: Bool[np.ndarray, " irrep"]
) -> Float[np.ndarray, "turn irrep"]:
    """`shuffled` with random rotations of the coefficients, for a group too small to have many distinct shuffles."""
    functions = irreps[group.owner[1:] - 1]
    kept = coefficients[functions]
    gaussians = seeded(0, "turns").normal(size=(DRAWS, len(kept), len(kept)))
    turns = np.linalg.qr(gaussians).Q.mT
    squares = np.zeros((len(functions), DRAWS))
    squares[functions] = np.sum(turns @ (kept @ kept.T) * turns, axis=2).T
    return by_irrep(group, squares).T


def as_short_a_path(points: Float[np.ndarray, "element feature"]) -> float:
    """The p-value for neighbours lying close: how often another order has as small a sum of squared steps."""
    products = points @ points.T
    lengths = np.diagonal(products)
    given = np.arange(len(points))
    orders = np.vstack([given, seeded(0, "paths").permuted(np.tile(given, (DRAWS, 1)), axis=1)])
    starts, ends = orders[:, :-1], orders[:, 1:]
    paths = np.sum(lengths[starts] + lengths[ends] - 2 * products[starts, ends], axis=1)
    return float(np.mean(paths <= paths[0] * (1 + TIE)))
