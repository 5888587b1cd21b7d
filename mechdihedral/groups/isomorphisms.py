"""Whether two tables are one group, and how their elements correspond."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from mechdihedral.errors import InputError
from mechdihedral.groups.group import Group

# A search that succeeds seldom takes a thousand tries. One between two look-alike 2-groups could take millions.
MAX_TRIES = 20_000
UNMAPPED = -1


class Undecided(InputError):
    """A search for an isomorphism that was given up."""


def isomorphism(source: Group, target: Group) -> Int[np.ndarray, " element"] | None:
    """A bijection φ with φ(a·b) = φ(a)·φ(b).

    Equal tables get the identity. Otherwise each generator of `source` goes to the first element that will do,
    so that in a dihedral table r is the first element of order n, and s the first reflection.

    Args:
        source: The group that φ maps from.
        target: The group that it maps to.

    Returns:
        For each element of `source`, its index in `target`. None if the groups are not isomorphic.

    Raises:
        Undecided: The groups are so alike that the search was given up.
    """
    if source.order != target.order:
        return None
    if np.array_equal(source.table, target.table):
        return np.arange(source.order)
    if not np.array_equal(np.sort(source.element_orders), np.sort(target.element_orders)):  # the quickest test
        return None
    search = _Search(source, target)
    if sorted(search.source_kinds) != sorted(search.target_kinds):
        return None
    for count, images in enumerate(search.tries([])):
        if images is not None and UNMAPPED not in images:
            return np.array(images)
        if count == MAX_TRIES:
            raise Undecided(f"It is too hard to tell whether this table is {source.name}; give the table as the group.")
    return None


def _kinds(group: Group) -> list[tuple[int, ...]]:
    """For each element, some counts that an isomorphism keeps."""
    commutators = group.table[group.table, group.inverse[group.table.T]]  # a·b·(b·a)⁻¹
    as_commutator = np.bincount(commutators.ravel(), minlength=group.order)
    square_roots = np.bincount(np.diagonal(group.table), minlength=group.order)
    commuting = (commutators == group.identity).sum(axis=1)
    counts = np.stack([group.element_orders, square_roots, commuting, as_commutator], axis=1)
    return [tuple(row) for row in counts.tolist()]


class _Search:
    """Gives the generators of `source` their images one by one, and goes back where that fails."""

    def __init__(self, source: Group, target: Group) -> None:
        self.source = source
        self.target = target
        self.source_kinds = _kinds(source)
        self.target_kinds = _kinds(target)

    def tries(self, chosen: list[int]) -> Iterator[list[int] | None]:
        """The result of each try that extends `chosen`, depth first."""
        generator = self.source.generators[len(chosen)]
        for choice, kind in enumerate(self.target_kinds):
            if kind != self.source_kinds[generator]:
                continue
            targets = [*chosen, choice]
            images = self._embedding(targets)
            yield images
            if images is not None and len(targets) < len(self.source.generators):
                yield from self.tries(targets)

    def _embedding(self, targets: list[int]) -> list[int] | None:
        """The one-to-one homomorphism that sends the first generators to `targets`, on the subgroup of those."""
        steps = [
            (self.source.table[:, generator].tolist(), self.target.table[:, image].tolist())
            for generator, image in zip(self.source.generators, targets, strict=False)
        ]
        images = [UNMAPPED] * self.source.order
        images[self.source.identity] = self.target.identity
        taken = {self.target.identity}
        reached = [self.source.identity]
        for element in reached:
            for source_step, target_step in steps:
                product = source_step[element]
                image = target_step[images[element]]
                if images[product] == image:
                    continue
                is_free = images[product] == UNMAPPED and image not in taken
                if not is_free or self.source_kinds[product] != self.target_kinds[image]:
                    return None
                images[product] = image
                taken.add(image)
                reached.append(product)
        return images
