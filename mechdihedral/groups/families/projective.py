"""The projective special linear groups, which are the smallest simple groups of Lie type."""

from itertools import product

import numpy as np
from einops import rearrange

from mechdihedral.errors import InputError
from mechdihedral.groups.group import Group
from mechdihedral.groups.registry import register_family

PRIMES = (7, 11, 13)  # smaller ones give S3, A4 and A5, and the next has too many elements


@register_family("PSL", order=lambda p: p * (p**2 - 1) // 2, parameters=PRIMES)
def projective(p: int) -> Group:
    """PSL(2, p): the 2×2 matrices mod p with determinant 1, where a matrix and its negative are one element.

    Each element is named after the first of its two matrices in lexicographic order, as in `[1 0; 0 1]`.

    Args:
        p: 7, 11 or 13.

    Raises:
        InputError: p is any other number.
    """
    if p not in PRIMES:
        raise InputError(f"There is no PSL{p}: the number is the prime of PSL(2, p), which is 7, 11 or 13 here.")
    entries = np.array([(a, b, c, d) for a, b, c, d in product(range(p), repeat=4) if (a * d - b * c) % p == 1])
    digits = p ** np.arange(4)[::-1]

    def code(four: np.ndarray) -> np.ndarray:
        """One number for a matrix and its negative."""
        return np.minimum((four % p) @ digits, (-four % p) @ digits)

    members = entries[entries @ digits == code(entries)]
    matrices = rearrange(members, "element (row column) -> element row column", row=2)
    products = rearrange(matrices[:, None] @ matrices, "a b row column -> a b (row column)")
    table = np.searchsorted(code(members), code(products))
    return Group(f"PSL{p}", table, [f"[{a} {b}; {c} {d}]" for a, b, c, d in members], check=False)
