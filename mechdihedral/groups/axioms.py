"""Whether a square of indices is a group's table."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from mechdihedral.errors import InputError

MAX_ORDER = 2048

Table = Int[np.ndarray, "element element"]


class NotAGroup(InputError):
    """A table that breaks one of the axioms.

    Attributes:
        square: The table, numbered from 0, and its elements' names; None if even closure fails.
    """

    square: tuple[Table, tuple[str, ...]] | None = None


def check_order(name: str, order: int) -> None:
    """Refuse a group of more than `MAX_ORDER` elements, before its table is made."""
    if order > MAX_ORDER:
        raise InputError(f"{name} is too large: the limit is {MAX_ORDER} elements (D{MAX_ORDER // 2}).")


def as_square(table: ArrayLike) -> np.ndarray:
    """`table` as an array, if it is a square of numbers of an allowed size."""
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise InputError("A multiplication table is square, but this one's rows differ in length.") from error
    is_square = array.ndim == 2 and array.shape[0] == array.shape[1]
    if not is_square or len(array) < 2 or array.dtype.kind not in "iuf":
        raise InputError(f"A multiplication table is a square of numbers, 2×2 or more, not {array.dtype}{array.shape}.")
    check_order(f"The table of {len(array)} elements", len(array))
    return array


def closure(table: Table, members: Int[np.ndarray, " _"]) -> Int[np.ndarray, " _"]:
    """The sorted products, of any length, of some elements that include the identity."""
    while True:
        products = table[np.ix_(members, members)]
        grown = np.flatnonzero(np.bincount(products.ravel()))
        if len(grown) <= len(members):
            return grown
        members = grown


def checked_table(table: ArrayLike, names: Sequence[str], first: int = 0) -> Table:
    """A copy of a group's table, numbered from 0.

    Args:
        table: Row a, column b holds a·b.
        names: The elements' names, for the errors.
        first: The number of the first element in `table`.

    Raises:
        NotAGroup: An axiom fails. The message names it, with the elements that show it.
        InputError: The table is no square of numbers, or the names do not fit it.
    """
    array = as_square(table)
    if not len(array) == len(names) == len(set(names)):
        raise InputError(f"The table needs {len(array)} different names, and has {len(set(names))}.")
    outside = np.argwhere(~np.isin(array, first + np.arange(len(array))))
    if len(outside):
        a, b = outside[0]
        raise NotAGroup(
            f"The table is no group: closure fails, since {names[a]}·{names[b]} = {array[a, b]}, "
            f"which is not among {first} to {first + len(array) - 1}."
        )
    indices = np.array(array, dtype=np.int64) - first
    try:
        identity = _find_identity(indices, names)
        _check_inverses(indices, identity, names)
        _check_associativity(indices, identity, names)
    except NotAGroup as error:
        error.square = (indices, tuple(names))
        raise
    return indices


def _find_identity(table: Table, names: Sequence[str]) -> int:
    everyone = np.arange(len(table))
    keeps_right = table == everyone  # [e, x] says that e·x = x
    keeps_left = everyone == table.T  # [e, x] says that x·e = x
    nearest = int(np.argmax(keeps_right.sum(axis=1) + keeps_left.sum(axis=1)))
    kept = keeps_right[nearest] & keeps_left[nearest]
    if kept.all():
        return nearest
    x = int(kept.argmin())
    a, b = (x, nearest) if keeps_right[nearest, x] else (nearest, x)
    raise NotAGroup(
        f"The table is no group: it has no identity. {names[nearest]} comes closest, "
        f"but {names[a]}·{names[b]} = {names[table[a, b]]}, not {names[x]}."
    )


def _check_inverses(table: Table, identity: int, names: Sequence[str]) -> None:
    cancels = table == identity
    has_inverse = (cancels & cancels.T).any(axis=1)
    if not has_inverse.all():
        raise NotAGroup(f"The table is no group: {names[has_inverse.argmin()]} has no inverse.")


def _check_associativity(table: Table, identity: int, names: Sequence[str]) -> None:
    """Light's test: it is enough that the middle element of (a·b)·c = a·(b·c) runs over generators."""
    reached = np.array([identity])
    while len(reached) < len(table):
        b = int(np.setdiff1d(np.arange(len(table)), reached)[0])
        left_first = table[table[:, b]]
        right_first = table[:, table[b]]
        broken = np.argwhere(left_first != right_first)
        if len(broken):
            a, c = broken[0]
            raise NotAGroup(
                "The table is no group: associativity fails, since "
                f"({names[a]}·{names[b]})·{names[c]} = {names[left_first[a, c]]} but "
                f"{names[a]}·({names[b]}·{names[c]}) = {names[right_first[a, c]]}."
            )
        reached = closure(table, np.append(reached, b))
