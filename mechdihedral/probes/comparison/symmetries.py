"""The relabellings of the inputs that turn one solution of a group's table into another.

For an automorphism φ and any element t, the inputs (φ(a·t⁻¹), φ(t·b)) have the product φ(a·b). So a model that is
given those in place of (a, b) still solves the table, once its classes are renamed. The automorphism may permute the
irreps, and the translation t turns every hinge.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from einops import einsum
from jaxtyping import Bool, Float, Int

from mechdihedral.groups import Group
from mechdihedral.tasks import seeded

MOST_ENTRIES = 2_000_000  # in the candidates for automorphisms; only products of many equal factors have more
DRAWS = 19  # of relabellings for a null: each is a CCA of its own, and the least p is then 0.05

Automorphisms = Bool[np.ndarray, " automorphism"]
Renaming = Int[np.ndarray, "2 element"]  # what a model is given in place of each a, and of each b


class IrrepHinge(NamedTuple):
    """A unit vector in the space of an irrep of real type."""

    irrep: str
    vector: Float[np.ndarray, " d"]


class Symmetries:
    """A group's automorphisms, one from each class modulo conjugation, which translations already cover.

    Attributes:
        automorphisms: The image of every element under each. The identity is first.
        complete: False if there were too many to search, and only the identity is listed.
        irreps: The irreps' names, by place.
    """

    def __init__(self, group: Group) -> None:
        self.group = group
        self.irreps = list(group.irreps)
        found = _automorphisms(group)
        self.complete = found is not None
        identity = np.arange(group.order)
        others = [] if found is None else [each for each in found if not np.array_equal(each, identity)]
        self.automorphisms = np.stack([identity, *others])

    @cached_property
    def partners(self) -> Int[np.ndarray, "automorphism irrep"]:
        """For each φ and irrep ρ, the place of the irrep σ for which σ∘φ is equivalent to ρ."""
        characters = np.stack([irrep.character for irrep in self.group.irreps.values()], axis=1)
        # One random sum of a character's values tells it from the others, so sorting the sums pairs them off.
        weights = seeded(0, "characters").normal(size=self.group.order)
        ranks = np.argsort(np.argsort(weights @ characters))
        composed = weights[np.argsort(self.automorphisms, axis=1)] @ characters
        return np.argsort(composed, axis=1)[:, ranks]

    def carrying(self, irrep: str, partner: str) -> Automorphisms:
        """Which automorphisms turn a cluster of `partner` into one of `irrep`."""
        return self.partners[:, self.irreps.index(irrep)] == self.irreps.index(partner)

    def move_hinge(self, hinge: IrrepHinge, irrep: str, chosen: Automorphisms) -> Float[np.ndarray, "symmetry d"]:
        """Where each chosen φ and, within that, each t put a hinge, in the space of `irrep`."""
        target = self.group.irreps[irrep].matrices
        source = self.group.irreps[hinge.irrep].matrices
        # By Schur's lemma, averaging any matrix over the group gives a multiple of the one intertwiner.
        start = seeded(0, "intertwiner").normal(size=target.shape[1:])
        turned = einsum(source, hinge.vector, "element row column, row -> element column")[self.automorphisms[chosen]]
        carried = einsum(target @ start, turned, "element row column, chosen element column -> chosen row")
        carried /= np.linalg.norm(carried, axis=1, keepdims=True)
        moved = einsum(target, carried, "element row column, chosen row -> chosen element column")
        return moved.reshape(-1, len(hinge.vector))

    def relabelling(self, automorphism: int, translation: int) -> Renaming:
        """What a and b become."""
        table = self.group.table
        translated = np.stack([table[:, self.group.inverse[translation]], table[translation]])
        return self.automorphisms[automorphism][translated]

    def drawn(self, allowed: Automorphisms) -> list[Renaming]:
        """Some of the symmetries at random. Each gives as likely an outcome of training."""
        random = seeded(0, "symmetric correlation")
        automorphisms = random.choice(np.flatnonzero(allowed), DRAWS).tolist()
        translations = random.integers(self.group.order, size=DRAWS).tolist()
        return list(map(self.relabelling, automorphisms, translations))


def _candidate_images(group: Group, generators: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Images for the generators that have the right orders, one tuple from each class under conjugation."""
    conjugates = group.table[group.table, group.inverse[:, None]]  # [g, x] is g·x·g⁻¹

    def extend(images: tuple[int, ...], fixing: Int[np.ndarray, " _"]) -> Iterator[tuple[int, ...]]:
        if len(images) == len(generators):
            yield images
            return
        generator = generators[len(images)]
        is_alike = group.element_orders == group.element_orders[generator]
        rank = np.arange(group.order)
        rank[generator] = -1  # so that the identity stands for the inner automorphisms
        is_first_of_class = rank[conjugates[fixing]].min(axis=0) == rank
        for image in np.flatnonzero(is_alike & is_first_of_class).tolist():
            yield from extend((*images, image), fixing[conjugates[fixing, image] == image])

    return extend((), np.arange(group.order))


def _automorphisms(group: Group) -> Int[np.ndarray, "automorphism element"] | None:
    generators = group.generators
    most = MOST_ENTRIES // group.order
    images = np.array(list(islice(_candidate_images(group, generators), most + 1)))
    if len(images) > most:
        return None
    # Walk the Cayley graph from the identity. φ(x·s) = φ(x)·φ(s) fills in each new element, and checks the others.
    maps = np.full((group.order, len(images)), group.identity)
    is_valid = np.ones(len(images), dtype=bool)
    reached = [group.identity]
    known = {group.identity}
    for element in reached:
        for generator, image in zip(generators, images.T, strict=True):
            product = int(group.table[element, generator])
            expected = group.table[maps[element], image]
            if product in known:
                is_valid &= maps[product] == expected
            else:
                maps[product] = expected
                known.add(product)
                reached.append(product)
    is_one_to_one = (maps == group.identity).sum(axis=0) == 1
    return maps.T[is_valid & is_one_to_one]
