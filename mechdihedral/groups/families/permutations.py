"""The symmetric and alternating groups."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import permutations
from math import factorial

import numpy as np
from jaxtyping import Int

from mechdihedral.errors import InputError
from mechdihedral.groups.axioms import check_order
from mechdihedral.groups.group import Group, Listing
from mechdihedral.groups.registry import register_family

TOO_MANY_POINTS = 7  # even A7 has 2520 elements


class PermutationGroup(Group):
    """S_n or A_n in lexicographic order, with b applied first: (a·b)(x) = a(b(x)). Names are cycles, from 1.

    The irreps with names of their own are `sign`, `standard` (χ = fixed points − 1) and `standard_sign`, their
    product.

    Args:
        n: The number of points.
        even: Whether to keep only the even permutations, which form A_n.

    Attributes:
        images: For each element, where it sends the points 0 … n − 1.
        signs: For each element, 1 if it is even and −1 if it is odd.
    """

    def __init__(self, n: int, *, even: bool) -> None:
        name = f"A{n}" if even else f"S{n}"
        least = 3 if even else 2
        if n < least:
            raise InputError(f"{name} is too small: n must be at least {least}.")
        check_order(name, _order(min(n, TOO_MANY_POINTS), even=even))
        members = [each for each in permutations(range(n)) if _sign(each) == 1 or not even]
        self.n = n
        self.even = even
        self.images = np.array(members)
        self.signs = np.array([_sign(each) for each in members])
        table = self.index(self.images[:, self.images])
        standard = (self.images == np.arange(n)).sum(axis=1) - 1
        characters = {"sign": self.signs, "standard": standard, "standard_sign": standard * self.signs}
        super().__init__(name, table, map(_cycle_name, members), characters=characters, check=False)

    def index(self, images: Int[np.ndarray, "*batch point"]) -> Int[np.ndarray, "*batch"]:
        """The elements that send 0, 1, … to `images`."""
        digits = self.n ** np.arange(self.n)[::-1]  # as numbers in base n, the elements are in rising order
        return np.searchsorted(self.images @ digits, images @ digits)

    @cached_property
    def generators(self) -> tuple[int, ...]:
        """The longest cycle, and then (1 2) in S_n or (1 2 3) in A_n."""
        fixed = 1 if self.even and self.n % 2 == 0 else 0  # a cycle of even length is odd
        long = [*range(fixed), *range(fixed + 1, self.n), fixed]
        short = [1, 2, 0, *range(3, self.n)] if self.even else [1, 0, *range(2, self.n)]
        indices = self.index(np.array([long, short])).tolist()
        return tuple(dict.fromkeys(indices))  # in S2 and A3 they are one element

    def listings(self) -> Iterator[Listing]:
        """Lexicographic order, and the order in which SymPy generates the elements."""
        yield "lexicographic order", np.arange(self.order)
        from sympy.combinatorics import AlternatingGroup, SymmetricGroup  # slow to import, and needed only here

        theirs = AlternatingGroup(self.n) if self.even else SymmetricGroup(self.n)
        listed = np.array(list(theirs.generate(af=True)))
        yield "sympy's generate() order", np.argsort(self.index(listed))


def _order(n: int, *, even: bool) -> int:
    return factorial(n) // 2 if even else factorial(n)


@register_family("S", order=lambda n: _order(n, even=False), parameters=range(2, TOO_MANY_POINTS))
def symmetric(n: int) -> PermutationGroup:
    """S_n: all permutations of n points."""
    return PermutationGroup(n, even=False)


@register_family("A", order=lambda n: _order(n, even=True), parameters=range(3, TOO_MANY_POINTS))
def alternating(n: int) -> PermutationGroup:
    """A_n: the even permutations of n points."""
    return PermutationGroup(n, even=True)


def _cycles(images: Sequence[int]) -> list[list[int]]:
    """The cycles of two points or more, each from its least point."""
    cycles = []
    seen: set[int] = set()
    for start in range(len(images)):
        cycle = []
        point = start
        while point not in seen:
            seen.add(point)
            cycle.append(point)
            point = images[point]
        if len(cycle) > 1:
            cycles.append(cycle)
    return cycles


def _sign(images: Sequence[int]) -> int:
    swaps = sum(len(cycle) - 1 for cycle in _cycles(images))
    return -1 if swaps % 2 else 1


def _cycle_name(images: Sequence[int]) -> str:
    name = ""
    for cycle in _cycles(images):
        points = " ".join(str(point + 1) for point in cycle)
        name += f"({points})"
    return name or "e"
