"""Whether two tables are one group, and how their elements correspond."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from jaxtyping import Int

from mechdihedral.groups.group import Group

# A search that succeeds takes a few dozen tries. One between two look-alike 2-groups could take millions.
MAX_TRIES = 20_000
UNMAPPED = -1


def isomorphism(source: Group, target: Group) -> Int[np.ndarray, " element"] | None:
    """A bijection φ with φ(a·b) = φ(a)·φ(b).

    Equal tables get the identity. Otherwise each generator of `source` goes to the first element that will do,
    so that in a dihedral table r is the first element of order n, and s the first reflection.

    Args:
        source: The group that φ maps from.
        target: The group that it maps to.

    Returns:
        For each element of `source`, its index in `target`. None if no isomorphism is found.
    """
    if source.order != target.order:
        return None
    if np.array_equal(source.table, target.table):
        return np.arange(source.order)
    source_kinds = _kinds(source)
    target_kinds = _kinds(target)
    if not np.array_equal(np.sort(source_kinds), np.sort(target_kinds)):
        return None
    choices = [np.flatnonzero(target_kinds == source_kinds[generator]).tolist() for generator in source.generators]
    for images in islice(_search(source, target, choices, []), MAX_TRIES):
        if images is not None and UNMAPPED not in images:
            return images
    return None


def _kinds(group: Group) -> Int[np.ndarray, " element"]:
    """A number that isomorphisms keep: from an element's order, its square roots and what it commutes with."""
    square_roots = np.bincount(np.diagonal(group.table), minlength=group.order)
    commuting = (group.table == group.table.T).sum(axis=1)
    counts = (group.element_orders, square_roots, commuting)
    return np.ravel_multi_index(counts, [group.order + 1] * len(counts))


def _search(source: Group, target: Group, choices: list[list[int]], chosen: list[int]) -> Iterator[np.ndarray | None]:
    """The result of each try, depth first: a try gives one more generator its image."""
    for choice in choices[len(chosen)]:
        targets = [*chosen, choice]
        images = _embedding(source, target, targets)
        yield images
        if images is not None and len(targets) < len(choices):
            yield from _search(source, target, choices, targets)


def _embedding(source: Group, target: Group, targets: Sequence[int]) -> Int[np.ndarray, " element"] | None:
    """The one-to-one homomorphism that sends the first generators to `targets`, on the subgroup that they generate."""
    steps = [
        (source.table[:, generator].tolist(), target.table[:, image].tolist())
        for generator, image in zip(source.generators, targets, strict=False)
    ]
    images = [UNMAPPED] * source.order
    images[source.identity] = target.identity
    taken = {target.identity}
    reached = [source.identity]
    for element in reached:
        for source_step, target_step in steps:
            product = source_step[element]
            image = target_step[images[element]]
            if images[product] == image:
                continue
            if images[product] != UNMAPPED or image in taken:
                return None
            images[product] = image
            taken.add(image)
            reached.append(product)
    return np.array(images)
