"""The dicyclic groups, and the quaternion groups among them."""

import numpy as np

from mechdihedral.errors import InputError
from mechdihedral.groups.axioms import MAX_ORDER, check_order
from mechdihedral.groups.families.polygon import word_names
from mechdihedral.groups.group import Group
from mechdihedral.groups.registry import register_family

QUATERNION_ORDERS = [2**k for k in range(3, MAX_ORDER.bit_length())]  # the dicyclic groups that go by the name Q


@register_family("Q", order=lambda order: order, parameters=QUATERNION_ORDERS)
def quaternion(order: int) -> Group:
    """Q8, Q16, …: the dicyclic group of that order.

    Args:
        order: The number of elements.

    Raises:
        InputError: The order is not a multiple of 4 from 8 up.
    """
    if order < 8 or order % 4:
        raise InputError(f"There is no Q{order}: the number is the order, a multiple of 4 from 8 up.")
    return dicyclic(order // 4, f"Q{order}")


@register_family("Dic", order=lambda n: 4 * n)
def dicyclic(n: int, name: str | None = None) -> Group:
    """Dic_n = ⟨a, x | a²ⁿ = e, x² = aⁿ, a·x = x·a⁻¹⟩, of order 4n. Index k < 2n is a^k, and 2n + k is x·a^k.

    Args:
        n: From 2 up. Dic_2 is the quaternion group.
        name: What to call it, if not `Dic` and then n.

    Raises:
        InputError: n is too small or too large.
    """
    name = name or f"Dic{n}"
    if n < 2:
        raise InputError(f"{name} is too small: n must be at least 2.")
    check_order(name, 4 * n)
    turns = 2 * n
    half, power = np.divmod(np.arange(2 * turns), turns)
    direction = 1 - 2 * half
    from_x_squared = n * np.outer(half, half)
    product_half = half[:, None] ^ half
    product_power = (direction * power[:, None] + power + from_x_squared) % turns
    return Group(name, product_half * turns + product_power, word_names("a", turns, "x"), check=False)
