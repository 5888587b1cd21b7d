"""The name of a group that is known only by its table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
from jaxtyping import Int

from mechdihedral.groups import registry
from mechdihedral.groups.group import Group
from mechdihedral.groups.isomorphisms import Undecided, isomorphism
from mechdihedral.groups.products import direct_product


def identify(group: Group) -> tuple[Group, Int[np.ndarray, " element"]] | None:
    """Find a group among the registered families, or else among direct products of their members.

    Args:
        group: Any group, in any order.

    Returns:
        The named group, and for each of its elements the index in `group`. None if none is found.

    Example:
        >>> import mechdihedral as md
        >>> md.groups.identify(md.groups.by_name("C2xD3"))[0]
        Group('D6', order=12)
    """
    for known in _look_alikes(group):
        with suppress(Undecided):
            images = isomorphism(known, group)
            if images is not None:
                return known, images
    return None


def _look_alikes(group: Group) -> Iterator[Group]:
    """The members of this order, and then the products whose elements have the right orders, shortest first."""
    yield from registry.members(group.order)
    divisors = [divisor for divisor in range(2, group.order) if group.order % divisor == 0]
    factors = [factor for divisor in divisors for factor in registry.members(divisor)]
    wanted = np.sort(group.element_orders)
    for chosen in sorted(_factorisations(group.order, factors), key=len):
        orders = reduce(np.lcm.outer, [factor.element_orders for factor in chosen])
        if np.array_equal(np.sort(orders, axis=None), wanted):
            yield direct_product(*chosen)


def _factorisations(order: int, factors: Sequence[Group]) -> Iterator[list[Group]]:
    """Each choice of `factors`, with repeats, whose orders multiply to `order`."""
    if order == 1:
        yield []
    for place, factor in enumerate(factors):
        if order % factor.order == 0:
            for rest in _factorisations(order // factor.order, factors[place:]):
                yield [factor, *rest]
