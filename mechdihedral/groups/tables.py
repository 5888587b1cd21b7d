"""Groups given as multiplication tables."""

import copy
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from mechdihedral.groups import axioms, registry
from mechdihedral.groups.group import Group, Listing
from mechdihedral.groups.irrep import Irrep
from mechdihedral.groups.isomorphisms import isomorphism

WITH_NAMED_IRREPS = ("C", "D", "S", "A")  # fixed, so that a table's irreps do not depend on what is registered


class TableGroup(Group):
    """Keeps the table's own element order. If it is a known group, its irreps take that group's names."""

    @cached_property
    def recognised(self) -> tuple[Group, Int[np.ndarray, " element"]] | None:
        """The cyclic, dihedral, symmetric or alternating group that this is, and where its elements lie here."""
        for known in registry.members(self.order, WITH_NAMED_IRREPS):
            images = isomorphism(known, self)
            if images is not None:
                return known, images
        return None

    def _find_irreps(self) -> list[Irrep]:
        if self.recognised is None:
            return super()._find_irreps()
        known, images = self.recognised
        originals = np.argsort(images)
        return [Irrep(irrep.name, irrep.matrices[originals]) for irrep in known.irreps.values()]

    def listings(self) -> Iterator[Listing]:
        """Only the table's own order."""
        yield "the table's order", np.arange(self.order)


def from_table(table: ArrayLike, names: Iterable[str] | None = None, name: str = "table") -> Group:
    """The group with a given multiplication table.

    Args:
        table: `table[a][b]` is a·b, numbered from 0 or from 1.
        names: The elements' names. By default they are their numbers.
        name: What results call the group.

    Returns:
        A group in the table's own order. If that is this project's order for a cyclic, dihedral, symmetric or
        alternating group, it has that group's class, so that phases and reflections apply.

    Raises:
        InputError: The table is no group's. The message names the axiom and the elements that break it.

    Example:
        >>> import mechdihedral as md
        >>> list(md.groups.from_table([[2, 0, 1], [0, 1, 2], [1, 2, 0]]).irreps)
        ['triv', '2D_1']
    """
    array = axioms.as_square(table)
    first = 0 if (array == 0).any() else 1
    numbers = range(first, first + len(array))
    labels = [str(each) for each in (numbers if names is None else names)]
    group = TableGroup(name, axioms.checked_table(array, labels, first), labels, check=False)
    if group.recognised is None:
        return group
    known, _ = group.recognised
    if not np.array_equal(known.table, group.table):
        return group
    renamed = copy.copy(known)
    renamed.name = name
    renamed.names = group.names
    return renamed
