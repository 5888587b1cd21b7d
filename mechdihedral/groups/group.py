"""A finite group as a multiplication table with its real irreps."""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal, SupportsIndex

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from mechdihedral.errors import InputError
from mechdihedral.groups import axioms, numerical
from mechdihedral.groups.irrep import Irrep

Element = SupportsIndex | str
Listing = tuple[str, Int[np.ndarray, " element"]]  # a description, and for each of our elements its index there


class Group:
    """A finite group, whose elements are the indices of its table.

    Args:
        name: What results call the group.
        table: `table[a, b]` is a·b, numbered from 0.
        names: A name for each element.
        characters: Names for irreps, each with its character. Other irreps are named by their dimension.
        check: Whether to test the axioms. A family whose formula is tested may skip that.

    Attributes:
        order: The number of elements, |G|.
        identity: The index of e.
        inverse: The index of each element's inverse.

    Raises:
        InputError: The table is no group's.

    Example:
        >>> import mechdihedral as md
        >>> group = md.groups.Group("parity", [[0, 1], [1, 0]], ["even", "odd"], characters={"sign": [1, -1]})
        >>> group.names[group.multiply("odd", "odd")], list(group.irreps)
        ('even', ['triv', 'sign'])
    """

    def __init__(
        self,
        name: str,
        table: ArrayLike,
        names: Iterable[str],
        *,
        characters: Mapping[str, ArrayLike] | None = None,
        check: bool = True,
    ) -> None:
        self.name = name
        self.names = tuple(map(str, names))
        self.table = axioms.checked_table(table, self.names) if check else np.asarray(table)
        self.table.flags.writeable = False
        self.order = len(self.table)
        self.identity = int(np.flatnonzero(self.table[0] == 0)[0])
        self.inverse = np.argmax(self.table == self.identity, axis=1)
        self._characters = dict(characters or {})

    def __repr__(self) -> str:
        return f"Group({self.name!r}, order={self.order})"

    @cached_property
    def irreps(self) -> dict[str, Irrep]:
        """Every real irrep by name, `triv` first."""
        return {irrep.name: irrep for irrep in self._find_irreps()}

    def _find_irreps(self) -> list[Irrep]:
        """Computed from the table. A family with formulas for its irreps overrides this."""
        return numerical.irreps(self.table, self.inverse, self._characters)

    @cached_property
    def basis(self) -> Float[np.ndarray, "element element"]:
        """The irreps' bases side by side: the Fourier transform as one matrix."""
        return np.hstack([irrep.basis for irrep in self.irreps.values()])

    @cached_property
    def owner(self) -> Int[np.ndarray, " element"]:
        """For each column of `basis`, the position of its irrep in `irreps`."""
        spans = [irrep.basis.shape[1] for irrep in self.irreps.values()]
        return np.repeat(np.arange(len(spans)), spans)

    def element(self, element: Element) -> int:
        """The index of an element.

        Args:
            element: An index, or a name in any usual spelling: `3`, `"sr^3"` or `"s r3"`.

        Raises:
            InputError: The group has no such element.
        """
        index = None
        if isinstance(element, str):
            index = self._look_up(element.strip())
        elif isinstance(element, SupportsIndex):
            index = operator.index(element)
        if index is None or not 0 <= index < self.order:
            raise InputError(
                f"{element!r} is not an element of {self.name}. Give an index from 0 to {self.order - 1}, "
                f"or a name from {self.names[0]} to {self.names[-1]}."
            )
        return index

    def _look_up(self, text: str) -> int | None:
        if text in self.names:
            return self.names.index(text)
        names_are_numbers = self.names[0].isdecimal()  # a table numbered from 1 has no element "0"
        if re.fullmatch(r"\d{1,9}", text) and not names_are_numbers:
            return int(text)
        return self._spellings().get(_loosen(text))

    def _spellings(self) -> dict[str, int]:
        """Loose names, as `_loosen` leaves them. Those that two elements would share are left out."""
        loose = [_loosen(name) for name in self.names]
        counts = Counter(loose)
        return {name: index for index, name in enumerate(loose) if counts[name] == 1 and not name.isdecimal()}

    def multiply(self, *elements: Element) -> int:
        """The index of the product of some elements, given by index or by name."""
        product = self.identity
        for element in elements:
            product = int(self.table[product, self.element(element)])
        return product

    def subgroup(self, *generators: Element) -> Int[np.ndarray, " member"]:
        """The sorted elements of the subgroup that `generators` generate."""
        members = np.unique([self.identity, *map(self.element, generators)])
        return self.closure(self.table, members)

    closure = staticmethod(axioms.closure)

    @cached_property
    def element_orders(self) -> Int[np.ndarray, " element"]:
        """For each element g, the least k > 0 with g^k = e."""
        everyone = np.arange(self.order)
        orders = np.zeros(self.order, dtype=int)
        powers = everyone
        for exponent in range(1, self.order + 1):
            orders[(orders == 0) & (powers == self.identity)] = exponent
            powers = self.table[powers, everyone]
        return orders

    @cached_property
    def generators(self) -> tuple[int, ...]:
        """A few elements that generate the group, highest order first: r and s in D_n."""
        chosen: list[int] = []
        reached = {self.identity}
        for element in np.argsort(-self.element_orders, kind="stable").tolist():
            if element not in reached:
                chosen.append(element)
                reached = set(self.subgroup(*chosen).tolist())
        return tuple(chosen)

    def cosets(
        self, subgroup: Int[np.ndarray, " member"], side: Literal["left", "right"] = "left"
    ) -> Int[np.ndarray, " element"]:
        """Label each element by its coset.

        Args:
            subgroup: The elements of H.
            side: "left" for the cosets gH, and "right" for Hg.

        Returns:
            Labels from 0, in the order of the cosets' first elements.
        """
        if side not in ("left", "right"):
            raise InputError(f"A coset's side is 'left' or 'right', not {side!r}.")
        table = self.table if side == "left" else self.table.T
        first_members = table[:, subgroup].min(axis=1)
        return np.unique_inverse(first_members).inverse_indices

    def classes(self, irrep: str) -> Int[np.ndarray, " element"]:
        """The cosets of an irrep's kernel: elements that it cannot tell apart share a label.

        For 2D_f of D_n the label is index mod g, plus g for a reflection.
        """
        chosen = self.irreps[irrep]
        kernel = np.flatnonzero(chosen.character > chosen.dimension - 1e-8)  # only the identity matrix has that trace
        return self.cosets(kernel)

    def listings(self) -> Iterator[Listing]:
        """The orders in which people list this group's elements, ours first.

        They are tried on someone else's model before any other order, since they fix the irreps' names.
        """
        yield "the usual order", np.arange(self.order)


def _loosen(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\s^*·{},]", "", name.lower())
