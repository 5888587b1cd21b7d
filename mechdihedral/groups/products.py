"""Direct products."""

from functools import reduce
from itertools import product
from math import prod

import numpy as np
from einops import rearrange
from jaxtyping import Int

from mechdihedral.groups.axioms import check_order
from mechdihedral.groups.group import Group


def direct_product(*factors: Group) -> Group:
    """G × H × …, in which (g, h)·(g′, h′) = (g·g′, h·h′).

    Args:
        factors: Any groups. The last one's index runs fastest.

    Returns:
        A group named like `C3xS3`, with elements named like `(r, (1 2))`.

    Raises:
        InputError: The product has too many elements.
    """
    name = "x".join(factor.name for factor in factors)
    check_order(name, prod(factor.order for factor in factors))
    table = reduce(_product_table, [factor.table for factor in factors])
    tuples = product(*(factor.names for factor in factors))
    names = [f"({', '.join(parts)})" for parts in tuples]
    return Group(name, table, names, check=False)


def _product_table(left: Int[np.ndarray, "g g"], right: Int[np.ndarray, "h h"]) -> Int[np.ndarray, "pair pair"]:
    products = np.add.outer(left * len(right), right)
    return rearrange(products, "g1 g2 h1 h2 -> (g1 h1) (g2 h2)")
