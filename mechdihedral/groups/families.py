"""Permutation groups, dicyclic groups and direct products."""

from functools import reduce
from itertools import permutations, product
from math import factorial, prod

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.errors import InputError
from mechdihedral.groups.group import Group, check_order


def _cycles(images: list[int]) -> list[list[int]]:
    cycles: list[list[int]] = []
    for start, image in enumerate(images):
        if image != start and all(start not in cycle for cycle in cycles):
            cycles.append([start])
            while images[cycles[-1][-1]] != start:
                cycles[-1].append(images[cycles[-1][-1]])
    return cycles


class PermutationGroup(Group):
    """S_n or A_n in lexicographic order, with b applied first: (a·b)(x) = a(b(x)). Names are cycles, from 1."""

    def __init__(self, n: int, *, even: bool) -> None:
        name = f"{'A' if even else 'S'}{n}"
        if n < 2 + even:
            raise InputError(f"{name} is too small: n must be at least {2 + even}.")
        check_order(name, factorial(min(n, 20)) // (1 + even))
        cycles = {each: _cycles(list(each)) for each in permutations(range(n))}
        signs = {each: (-1) ** sum(len(cycle) - 1 for cycle in cycles[each]) for each in cycles}
        members = [each for each in cycles if signs[each] == 1 or not even]
        self.n, self.even, self.images = n, even, np.array(members)
        self.signs = np.array([signs[each] for each in members])
        names = ["".join(f"({' '.join(str(x + 1) for x in c)})" for c in cycles[each]) or "e" for each in members]
        super().__init__(name, self.index(self.images[:, self.images]), names)

    def index(self, images: Int[np.ndarray, "*batch point"]) -> Int[np.ndarray, "*batch"]:
        """The elements that send 0, 1, ... to `images`."""
        digits = self.n ** np.arange(self.n)[::-1]
        return np.searchsorted(self.images @ digits, images @ digits)

    def _known_characters(self) -> dict[str, Float[np.ndarray, " element"]]:
        standard = (self.images == np.arange(self.n)).sum(axis=1) - 1.0
        return {"sign": self.signs * 1.0, "standard": standard, "standard_sign": standard * self.signs}


def dicyclic(n: int, name: str | None = None) -> Group:
    """Dic_n = <a, x | a^2n = e, x² = a^n, a·x = x·a⁻¹>, of order 4n. Index 2n + k is x·a^k."""
    name = name or f"Dic{n}"
    if n < 2:
        raise InputError(f"{name} is too small: n must be at least 2.")
    check_order(name, 4 * n)
    half, power = np.divmod(np.arange(4 * n), 2 * n)
    powers = ((1 - 2 * half) * power[:, None] + power + n * half[:, None] * half) % (2 * n)
    turns = ["", "a", *(f"a^{k}" for k in range(2, 2 * n))]
    names = [prefix + turn or "e" for prefix in ("", "x") for turn in turns]
    return Group(name, (half[:, None] ^ half) * 2 * n + powers, names)


def quaternion(order: int) -> Group:
    """Q8, Q16, ...: the dicyclic group of that order."""
    if order < 8 or order % 4:
        raise InputError(f"There is no Q{order}: the number is the order, a multiple of 4 from 8 up.")
    return dicyclic(order // 4, f"Q{order}")


def direct_product(*factors: Group) -> Group:
    """The last factor's index runs fastest."""
    name = "x".join(factor.name for factor in factors)
    check_order(name, prod(factor.order for factor in factors))

    def combine(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left[:, None, :, None] * len(right) + right[:, None]).reshape(len(left) * len(right), -1)

    names = (f"({', '.join(parts)})" for parts in product(*(factor.names for factor in factors)))
    group = Group(name, reduce(combine, [factor.table for factor in factors]), names)
    group.named = all(factor.named for factor in factors)
    return group
