"""A graph on the cosets of one group element: a factor, the answer, or a label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis.moments import fraction
from mechdihedral.groups import Dihedral, Group, Irrep
from mechdihedral.groups.families.polygon import PolygonGroup

FAINT = 0.01  # of the strongest component's variance, below which another counts as absent

Factor = Literal["a", "b"]
Side = Literal["left", "right"]
FACTORS: tuple[Factor, Factor] = ("a", "b")


@dataclass(frozen=True, kw_only=True, eq=False)
class Wire:
    """One generator's edges.

    Attributes:
        label: "rotation", "reflection" or "flip" in D_n and C_n, and elsewhere the generator's name.
        generator: The element g.
        pairs: The cosets that they join, in order of the first.
    """

    label: str
    generator: int
    pairs: Int[np.ndarray, "step 2"]

    def joint_edges(self, factor: Factor, cosets: int) -> Int[np.ndarray, "edge 2"]:
        """The same edges at every coset of the other factor, where vertex i·cosets + j is a's coset i with b's j."""
        held = np.arange(cosets)[:, None]
        if factor == "a":
            return np.vstack(self.pairs[:, None] * cosets + held)
        return np.vstack(held[:, None] * cosets + self.pairs)


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """The graph of one element, such as the factor a, in its own components.

    Attributes:
        group: Whose elements are laid out.
        irrep: The irrep that lays them out.
        of: What the element is called: "a", "b", "answer" or "label".
        names: What to call each element.
        classes: Each element's vertex.
        vertices: A row for each coset, with as many components as the irrep has dimensions.
        explained: Each component's share of the variance between the vertices.
        generators: The elements that generate it. A tie has both reflections.
        side: "right" if an edge joins x to x·g, and "left" if to g·x.
        is_open: Whether it is a line, whose last vertex has no edge back to the identity's.
    """

    group: Group
    irrep: Irrep
    of: str
    names: tuple[str, ...]
    classes: Int[np.ndarray, " element"]
    vertices: Float[np.ndarray, "coset component"]
    explained: Float[np.ndarray, " component"]
    generators: tuple[int, ...]
    side: Side
    is_open: bool = False

    @property
    def cosets(self) -> int:
        """The number of vertices."""
        return len(self.vertices)

    @cached_property
    def members(self) -> Int[np.ndarray, "coset member"]:
        """The elements of each vertex."""
        return members_of(self.classes)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The name of each vertex's first element."""
        return tuple(self.names[first] for first in self.members[:, 0])

    @cached_property
    def wires(self) -> tuple[Wire, ...]:
        """The edges of each generator. One that only makes loops is left out."""
        found = []
        for label, generator in self._labelled_generators().items():
            products = self.group.table[:, generator] if self.side == "right" else self.group.table[generator]
            starts, ends = np.divmod(np.unique(self.classes * self.cosets + self.classes[products]), self.cosets)
            pairs = np.column_stack([starts, ends])[starts != ends]
            if len(pairs):
                found.append(Wire(label=label, generator=generator, pairs=pairs[:-1] if self.is_open else pairs))
        return tuple(found)

    def _labelled_generators(self) -> dict[str, int]:
        if not isinstance(self.group, PolygonGroup) or not self.generators:
            return {self.group.names[generator]: generator for generator in self.generators}
        if self.irrep.dimension == 1:
            return {"flip": self.generators[-1]}  # those before it generate the kernel
        return dict(zip(("rotation", "reflection"), self.generators, strict=False))

    @property
    def edges(self) -> dict[str, Int[np.ndarray, "_ 2"]]:
        """For each generator's name, pairs of rows of `vertices`."""
        return {self.group.names[wire.generator]: wire.pairs for wire in self.wires}

    @property
    def generator_names(self) -> list[str]:
        """The generators that the irrep tells from the identity. A tie's two reflections are one entry, with "or"."""
        kernel = self.group.classes(self.irrep.name)
        names = [self.group.names[each] for each in self.generators if kernel[each] != kernel[self.group.identity]]
        if isinstance(self.group, Dihedral) and self.irrep.frequency and len(names) > 2:
            return [names[0], " or ".join(names[1:])]
        return names

    @cached_property
    def reached(self) -> int:
        """How many of the vertices the generators reach from the identity's."""
        return len(np.unique(self.classes[self.group.subgroup(*self.generators)]))

    @cached_property
    def purity(self) -> float:
        """The irrep's part of the variance of `vertices`, in their least pure component. The rest is other irreps."""
        points = self.vertices[self.classes]
        coefficients = self.irrep.basis.T @ points / len(points)
        return float(fraction(np.square(coefficients).sum(axis=0), points.var(axis=0)).min())

    @property
    def is_flat(self) -> bool:
        """Whether it has next to no extent in one of the irrep's dimensions."""
        return bool(self.explained.min() <= FAINT * self.explained.max())


def members_of(classes: Int[np.ndarray, " element"]) -> Int[np.ndarray, "coset member"]:
    """The elements of each coset, from each element's coset."""
    return np.argsort(classes, kind="stable").reshape(classes.max() + 1, -1)


def oriented(axes: Float[np.ndarray, "*batch feature"]) -> Float[np.ndarray, "*batch feature"]:
    """Axes, whose signs are arbitrary, each with its largest entry positive."""
    largest = np.abs(axes).argmax(axis=-1, keepdims=True)
    return axes * np.sign(np.take_along_axis(axes, largest, axis=-1))


def lay_out(
    group: Group,
    irrep: Irrep,
    means: Float[np.ndarray, "element feature"],
    classes: Int[np.ndarray, " element"],
    *,
    of: str,
    generators: tuple[int, ...],
    side: Side,
    spanning: Float[np.ndarray, "point feature"] | None = None,
) -> Layout:
    """The graph of the cosets' centred `means`, on their own first principal axes or on those of `spanning`.

    The other arguments are the attributes of those names. Where features are too few, the last components are zero.
    """
    by_coset = means[members_of(classes)].mean(axis=1)
    axes = np.linalg.svd(by_coset if spanning is None else spanning, full_matrices=False).Vh[: irrep.dimension]
    vertices = np.pad(by_coset @ oriented(axes).T, [(0, 0), (0, irrep.dimension - len(axes))])
    return Layout(
        group=group,
        irrep=irrep,
        of=of,
        names=tuple(group.names),
        classes=classes,
        vertices=vertices,
        explained=vertices.var(axis=0) / (by_coset.var(axis=0).sum() or 1),
        generators=generators,
        side=side,
    )
