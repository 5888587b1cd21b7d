"""Groups given as multiplication tables: the axioms, and recognising a known group in another order."""

import copy
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from math import factorial
from typing import Any

import numpy as np
from jaxtyping import Int

from mechdihedral.errors import InputError
from mechdihedral.groups.families import PermutationGroup
from mechdihedral.groups.group import Group, Irrep, check_order
from mechdihedral.groups.polygon import Cyclic, Dihedral

Table = Int[np.ndarray, "element element"]


def _check_axioms(table: Table, names: list[str]) -> None:
    everyone = np.arange(len(table))
    identities = np.flatnonzero((table == everyone).all(axis=1) & (everyone == table.T).all(axis=1))
    if not len(identities):
        near = int(((table == everyone).sum(axis=1) + (everyone == table.T).sum(axis=1)).argmax())
        x = int(((table[near] != everyone) | (table[:, near] != everyone)).argmax())
        a, b = (near, x) if table[near, x] != x else (x, near)
        raise InputError(
            f"The table is no group: it has no identity. {names[near]} comes closest, "
            f"but {names[a]}·{names[b]} = {names[table[a, b]]}, not {names[x]}."
        )
    undone = ((table == identities[0]) & (identities[0] == table.T)).any(axis=1)
    if not undone.all():
        raise InputError(f"The table is no group: {names[undone.argmin()]} has no inverse.")
    # Light's test: it is enough that the middle element runs over generators.
    reached = identities[:1]
    while len(reached) < len(table):
        b = int(np.setdiff1d(everyone, reached)[0])
        if len(broken := np.argwhere(table[table[:, b]] != table[:, table[b]])):
            a, c = broken[0]
            x, y, z = names[a], names[b], names[c]
            raise InputError(
                f"The table is no group: associativity fails, since ({x}·{y})·{z} = {names[table[table[a, b], c]]} "
                f"but {x}·({y}·{z}) = {names[table[a, table[b, c]]]}."
            )
        reached = Group.closure(table, np.append(reached, b))


def _known_groups(order: int) -> Iterator[tuple[Group, list[int]]]:
    """The named groups of this order whose irreps have names of their own, each with generators."""
    yield Cyclic(order), [1]
    if order % 2 == 0 and order > 2:
        yield Dihedral(order // 2), [1, order // 2]
    for n, even in product(range(4, 8), (False, True)):
        if order == factorial(n) // (1 + even):
            group = PermutationGroup(n, even=even)
            fixed = int(even and n % 2 == 0)  # a cycle of even length is odd
            long = [*range(fixed), *np.roll(np.arange(fixed, n), -1)]
            short = [1, 2, 0, *range(3, n)] if even else [1, 0, *range(2, n)]
            yield group, group.index(np.array([long, short])).tolist()


def _isomorphism(known: Group, generators: list[int], other: Group) -> Int[np.ndarray, " element"] | None:
    """For each element of `known`, its image in `other`. The generators go to the first elements that will do."""
    if not np.array_equal(np.sort(known.element_orders), np.sort(other.element_orders)):
        return None
    tree, queue = {known.identity: (0, 0)}, [known.identity]
    for element in queue:
        for which, child in enumerate(known.table[element, generators].tolist()):
            if child not in tree:
                tree[child] = (element, which)
                queue.append(child)
    choices = [np.flatnonzero(other.element_orders == known.element_orders[each]) for each in generators]
    # Conjugates of a generator are interchangeable, so the first needs one candidate from each class.
    choices[0] = np.unique(other.table[other.table[:, choices[0]], other.inverse[:, None]].min(axis=0))
    for targets in product(*choices):
        images = np.full(known.order, other.identity)
        for element in queue[1:]:
            images[element] = other.table[images[tree[element][0]], targets[tree[element][1]]]
        respects = np.array_equal(images[known.table[:, generators]], other.table[np.ix_(images, targets)])
        if respects and len(np.unique(images)) == known.order:
            return images
    return None


class TableGroup(Group):
    """Keeps the table's own element order. If it is a known group, its irreps take that group's names."""

    named = False

    @cached_property
    def recognised(self) -> tuple[Group, Int[np.ndarray, " element"]] | None:
        """The cyclic, dihedral, symmetric or alternating group that this is, and where its elements lie here."""
        for known, generators in _known_groups(self.order):
            same = np.array_equal(known.table, self.table)
            if (images := np.arange(self.order) if same else _isomorphism(known, generators, self)) is not None:
                return known, images
        return None

    def _find_irreps(self) -> list[Irrep]:
        if self.recognised is None:
            return super()._find_irreps()
        known, images = self.recognised
        return [Irrep(irrep.name, irrep.matrices[np.argsort(images)]) for irrep in known.irreps.values()]


def from_table(table: Any, names: Iterable[str] | None = None, name: str = "table") -> Group:
    """The group with `table[a][b]` = a·b, numbered from 0 or from 1."""
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise InputError("A multiplication table is square, but this one's rows differ in length.") from error
    if array.ndim != 2 or array.shape[0] != array.shape[1] or len(array) < 2 or array.dtype.kind not in "iuf":
        raise InputError(f"A multiplication table is a square of numbers, 2×2 or more, not {array.dtype}{array.shape}.")
    check_order(f"The table of {len(array)} elements", len(array))
    first = int(not (array == 0).any())
    labels = [str(each) for each in (range(first, first + len(array)) if names is None else names)]
    if not len(array) == len(labels) == len(set(labels)):
        raise InputError(f"The table needs {len(array)} different names, and has {len(set(labels))}.")
    if len(outside := np.argwhere(~np.isin(array, first + np.arange(len(array))))):
        a, b = outside[0]
        raise InputError(
            f"The table is no group: closure fails, since {labels[a]}·{labels[b]} = {array[a, b]}, "
            f"which is not among {first} to {first + len(array) - 1}."
        )
    indices = array.astype(np.int64) - first
    _check_axioms(indices, labels)
    group = TableGroup(name, indices, labels)
    if group.recognised and np.array_equal(group.recognised[0].table, indices):
        same = copy.copy(group.recognised[0])  # in the paper's own order, so phases and generators apply
        same.name, same.names, same.named = name, group.names, False
        return same
    return group
