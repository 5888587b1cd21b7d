"""A finite group as a multiplication table with its real irreps."""

import operator
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import SupportsIndex

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.errors import InputError
from mechdihedral.groups import numerical

MAX_ORDER = 2048
Element = SupportsIndex | str


def _loosen(name: str) -> str:
    return re.sub(r"[\s^*·{},]", "", name.lower())


def check_order(name: str, order: int) -> None:
    if order > MAX_ORDER:
        raise InputError(f"{name} is too large: the limit is {MAX_ORDER} elements (D{MAX_ORDER // 2}).")


@dataclass(frozen=True, eq=False, repr=False)
class Irrep:
    """An irreducible representation over the reals, as orthogonal matrices.

    A pair of conjugate complex irreps appears as one real irrep of twice the dimension, and so does a
    quaternionic one; `commutant` is then 2 or 4.
    """

    name: str
    matrices: Float[np.ndarray, "element d d"]
    frequency: int | None = None  # f of 2D_f, in dihedral and cyclic groups

    @property
    def dimension(self) -> int:
        return self.matrices.shape[1]

    @cached_property
    def character(self) -> Float[np.ndarray, " element"]:
        return np.trace(self.matrices, axis1=1, axis2=2)

    @cached_property
    def commutant(self) -> int:
        """The dimension of the matrices that commute with the irrep: 1 real, 2 complex, 4 quaternionic."""
        return round(float(np.mean(self.character**2)))

    @property
    def weight(self) -> int:
        """d_ρ of equations 3 and 5, corrected for irreps that split over the complex numbers."""
        return self.dimension // self.commutant

    @cached_property
    def basis(self) -> Float[np.ndarray, "element span"]:
        """Functions of mean square 1, mutually orthogonal, that span the irrep's matrix entries."""
        entries = self.matrices.reshape(len(self.matrices), -1)
        if self.commutant == 1:
            return entries * np.sqrt(self.dimension)
        left = np.linalg.svd(entries, full_matrices=False)[0]
        return left[:, : self.dimension * self.weight] * np.sqrt(len(entries))

    def __repr__(self) -> str:
        return f"Irrep({self.name!r}, dimension={self.dimension})"


class Group:
    """Elements are the indices of `table`, where `table[a, b]` is a·b."""

    named = True  # `by_name(group.name)` rebuilds it

    def __init__(self, name: str, table: Int[np.ndarray, "element element"], names: Iterable[str]) -> None:
        self.name = name
        self.table = table
        self.names = tuple(names)
        self.order = len(table)
        self.identity = int(np.flatnonzero(table[0] == 0)[0])
        self.inverse = np.argmax(table == self.identity, axis=1)
        self.table.flags.writeable = False

    def __repr__(self) -> str:
        return f"Group({self.name!r}, order={self.order})"

    def _known_characters(self) -> dict[str, Float[np.ndarray, " element"]]:
        """The irreps that have names of their own."""
        return {}

    def _find_irreps(self) -> list[Irrep]:
        known = {"triv": np.ones(self.order), **self._known_characters()}
        found = [Irrep("", matrices) for matrices in numerical.irreducible_matrices(self.table, self.inverse)]
        own = [next((name for name in known if np.allclose(i.character, known[name], atol=1e-5)), "") for i in found]
        others = iter(numerical.default_names([i.dimension for i, name in zip(found, own, strict=True) if not name]))
        return [Irrep(name or next(others), irrep.matrices) for irrep, name in zip(found, own, strict=True)]

    @cached_property
    def irreps(self) -> dict[str, Irrep]:
        """Every real irrep by name, `triv` first."""
        return {irrep.name: irrep for irrep in self._find_irreps()}

    @cached_property
    def basis(self) -> Float[np.ndarray, "element element"]:
        """The irreps' bases side by side: the Fourier transform as one matrix."""
        return np.hstack([irrep.basis for irrep in self.irreps.values()])

    @cached_property
    def owner(self) -> Int[np.ndarray, " element"]:
        """For each column of `basis`, the position of its irrep in `irreps`."""
        return np.repeat(np.arange(len(self.irreps)), [irrep.basis.shape[1] for irrep in self.irreps.values()])

    def _spellings(self) -> dict[str, int]:
        """Loose names, as `_loosen` leaves them. Those that two elements would share are left out."""
        loose = [_loosen(name) for name in self.names]
        counts = Counter(loose)
        return {name: index for index, name in enumerate(loose) if counts[name] == 1 and not name.isdecimal()}

    def element(self, element: Element) -> int:
        """The index of an element given by index or by name, such as `3`, `"sr^3"` or `"s r3"`."""
        if isinstance(element, str):
            text = element.strip()
            if text in self.names:
                return self.names.index(text)
            known = self._spellings().get(_loosen(text))
            if known is not None:
                return known
            numbered = self.names[0].isdecimal()  # a table numbered from 1 has no element "0"
            index = int(text) if re.fullmatch(r"\d{1,9}", text) and not numbered else -1
        else:
            index = operator.index(element) if hasattr(element, "__index__") else -1
        if not 0 <= index < self.order:
            raise InputError(
                f"{element!r} is not an element of {self.name}. Give an index from 0 to {self.order - 1}, "
                f"or a name from {self.names[0]} to {self.names[-1]}."
            )
        return index

    def multiply(self, *elements: Element) -> int:
        product = self.identity
        for element in elements:
            product = int(self.table[product, self.element(element)])
        return product

    def subgroup(self, *generators: Element) -> Int[np.ndarray, " member"]:
        """The sorted elements of the subgroup that `generators` generate."""
        return self.closure(self.table, np.unique([self.identity, *map(self.element, generators)]))

    @staticmethod
    def closure(table: Int[np.ndarray, "element element"], members: Int[np.ndarray, " _"]) -> Int[np.ndarray, " _"]:
        """The sorted products, of any length, of some elements that include the identity."""
        while len(grown := np.flatnonzero(np.bincount(table[np.ix_(members, members)].ravel()))) > len(members):
            members = grown
        return grown

    @cached_property
    def element_orders(self) -> Int[np.ndarray, " element"]:
        orders, powers, everyone = np.zeros(self.order, dtype=int), np.arange(self.order), np.arange(self.order)
        for exponent in range(1, self.order + 1):
            orders[(orders == 0) & (powers == self.identity)] = exponent
            powers = self.table[powers, everyone]
        return orders

    def cosets(self, subgroup: Int[np.ndarray, " member"], side: str = "left") -> Int[np.ndarray, " element"]:
        """A label for each element's left coset gH or right coset Hg, in the order of their first elements."""
        if side not in ("left", "right"):
            raise InputError(f"A coset's side is 'left' or 'right', not {side!r}.")
        table = self.table if side == "left" else self.table.T
        return np.unique(table[:, subgroup].min(axis=1), return_inverse=True)[1]

    def classes(self, irrep: str) -> Int[np.ndarray, " element"]:
        """The cosets of an irrep's kernel: elements that it cannot tell apart share a label.

        For 2D_f of D_n the label is index mod g, plus g for a reflection.
        """
        chosen = self.irreps[irrep]
        return self.cosets(np.flatnonzero(chosen.character > chosen.dimension - 1e-8))
