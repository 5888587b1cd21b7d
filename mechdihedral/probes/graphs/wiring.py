"""A graph's edges: which cosets each generator joins, along a and along b."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Int

from mechdihedral.groups import Group
from mechdihedral.probes.graphs.diagnosis import Status
from mechdihedral.probes.graphs.pca import Embedding

Factor = Literal["a", "b"]
Side = Literal["left", "right"]
FACTORS: tuple[Factor, Factor] = ("a", "b")

# The generators multiply where the factors meet: x to x·g along a, and y to g·y along b. An inverse swaps the side.
PRODUCT_SIDES: tuple[Side, Side] = ("right", "left")
QUOTIENT_SIDES: dict[Status, tuple[Side, Side]] = {
    "right_quotient": ("right", "right"),
    "left_quotient": ("left", "left"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Wire:
    """One generator's edges along one factor.

    Attributes:
        factor: 0 for a, and 1 for b.
        label: "rotation", "reflection" or "flip" in D_n and C_n, and elsewhere the generator's name.
        generator: The element.
        pairs: The cosets of that factor that it joins, in order of the first.
    """

    factor: int
    label: str
    generator: int
    pairs: Int[np.ndarray, "step 2"]

    @property
    def name(self) -> str:
        """Such as "a rotation" or "b (1 2)"."""
        return f"{FACTORS[self.factor]} {self.label}"

    def joint_edges(self, cosets: int) -> Int[np.ndarray, "edge 2"]:
        """The same edges at every coset of the other factor, where vertex i·cosets + j is a's coset i with b's j."""
        held = np.arange(cosets)[:, None]
        if self.factor == 0:
            return np.vstack(self.pairs[:, None] * cosets + held)
        return np.vstack(held[:, None] * cosets + self.pairs)


def _joined(group: Group, classes: Int[np.ndarray, " element"], generator: int, side: Side) -> Int[np.ndarray, "_ 2"]:
    """The distinct pairs of different cosets that hold some x and x·g, or x and g·x."""
    products = group.table[:, generator] if side == "right" else group.table[generator]
    count = classes.max() + 1
    starts, ends = np.divmod(np.unique(classes * count + classes[products]), count)
    return np.column_stack([starts, ends])[starts != ends]


def wires(embedding: Embedding, generators: dict[str, int], status: Status) -> tuple[Wire, ...]:
    """The edges of some labelled generators, along a and then along b. One that only makes loops is left out."""
    sides = QUOTIENT_SIDES.get(status, PRODUCT_SIDES)
    found = []
    for factor, classes in enumerate((embedding.classes, embedding.classes_b)):
        for label, generator in generators.items():
            pairs = _joined(embedding.task.group, classes, generator, sides[factor])
            if len(pairs):
                found.append(Wire(factor=factor, label=label, generator=generator, pairs=pairs))
    return tuple(found)
