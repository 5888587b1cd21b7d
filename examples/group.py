"""A family of groups in one file: `Aff5` is the affine group of the integers mod 5.

Import this file, and the names work wherever a group is named.
"""

from math import isqrt

import numpy as np

from mechdihedral import InputError, groups


@groups.register_family("Aff", order=lambda p: p * (p - 1))
def affine(p: int) -> groups.Group:
    """The maps x ↦ m·x + t mod a prime p, with m ≠ 0. In a·b, b is applied first."""
    if p < 3 or any(p % divisor == 0 for divisor in range(2, isqrt(p) + 1)):
        raise InputError(f"There is no Aff{p}: the number is a prime from 3 up.")
    maps = [(m, t) for m in range(1, p) for t in range(p)]
    index = {each: place for place, each in enumerate(maps)}
    table = [[index[m * n % p, (m * u + t) % p] for n, u in maps] for m, t in maps]
    names = [f"{m}x+{t}" for m, t in maps]

    # The irreps are computed from the table. A character gives one of them a name of its own.
    points = np.arange(p)
    fixed_points = np.array([np.sum((m * points + t) % p == points) for m, t in maps])
    return groups.Group(f"Aff{p}", table, names, characters={"standard": fixed_points - 1})
