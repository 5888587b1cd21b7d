"""The element orders in which other people list a group."""

import numpy as np
from jaxtyping import Int

from mechdihedral.groups import Dihedral, Group, PermutationGroup, TableGroup

Orders = dict[str, Int[np.ndarray, " element"]]  # description -> for each of our elements, its index in theirs


def _listings(group: Group) -> Orders:
    same = np.arange(group.order)
    if not group.named:
        return {"the table's order": same}
    if isinstance(group, Dihedral):
        mirrored = np.where(group.half, group.n + -group.power % group.n, same)
        return {"the paper's order (s·r^k)": same, "the order r^k·s": mirrored}
    if isinstance(group, PermutationGroup):
        from sympy.combinatorics import AlternatingGroup, SymmetricGroup  # slow to import, and needed only here

        listed = (AlternatingGroup if group.even else SymmetricGroup)(group.n).generate(af=True)
        return {
            "lexicographic order": same,
            "sympy's generate() order": np.argsort(group.index(np.array(list(listed)))),
        }
    return {"the usual order": same}


def candidates(group: Group) -> tuple[Group, Orders]:
    """The group to report in, and the orders to try. A table of a known group is reported as that group."""
    orders = _listings(group)
    if isinstance(group, TableGroup) and group.recognised:
        group, images = group.recognised
        orders = {f"the table's order, which is {group.name} relabelled": images}
    # Composing the other way round is the same as naming each element by its inverse.
    return group, orders | {f"{name}, with a applied first": order[group.inverse] for name, order in orders.items()}
