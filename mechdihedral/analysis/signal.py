"""The Fourier analysis of any features, with its null: of neurons, hooks, weights and class means alike."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from math import comb

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Bool, Float, Int

from mechdihedral.analysis import shuffles
from mechdihedral.analysis.expansion import Expansion, Term
from mechdihedral.analysis.moments import Moments, TableSums, fraction, from_fewer, summed
from mechdihedral.analysis.significance import standing_out
from mechdihedral.core.matmul import linear
from mechdihedral.core.reading import Reader
from mechdihedral.groups import Group, Irrep
from mechdihedral.tasks import seeded

DRAWS = 199  # for the test of a hook or weight, of which one probe makes many
FEW_DRAWS = 40  # for a null of which only the mean is wanted
NUMBERS_AT_ONCE = 2**17  # which stay in the processor's cache
ADDITIVE = 1e-4  # interactions below this share of the variance are float32 rounding
ROUNDING = 1e-12  # of the mean square: a smaller variance is float32's rounding of a constant


class Signal:
    """Features that are functions of one or more elements, split by irrep.

    Energies are variances, [irrep, feature], over the non-trivial irreps in the order of `irreps`. An irrep's
    first-order energy is that of the blocks (ρ, triv) and (triv, ρ), and its joint energy that of (ρ, ρ). In a longer
    product, the terms of order k are those with ρ in k factors and triv in the others.

    Args:
        group: Whose elements they are.
        parts: The features' means given each factor.
        mean: Their mean, where `parts` leaves it out.
        variance: Each feature's. By default that of the sum of its parts.
        blocks: For each irrep, the coefficients that `BlockSums` gives. A sum of its parts needs none.
        draws: The most shuffles that the test takes.

    Attributes:
        length: The number of factors.
        spans: The number of basis functions of each irrep.
        coefficients: Of each factor's part, [factor, basis function, feature].
        first: The first-order energies, [factor, irrep, feature].
        non_additive: Each feature's variance beyond first order.
    """

    def __init__(
        self,
        group: Group,
        parts: Float[np.ndarray, "factor element feature"],
        *,
        mean: Float[np.ndarray, " feature"] | float = 0.0,
        variance: Float[np.ndarray, " feature"] | None = None,
        blocks: Sequence[Float[np.ndarray, "_ feature"]] = (),
        draws: int = DRAWS,
    ) -> None:
        self.group = group
        self.irreps = list(group.irreps.values())[1:]
        self.spans = shuffles.spans(group)
        self.length = len(parts)
        self.blocks = blocks
        self.draws = draws
        shifted = parts - parts[:, :1]  # so that a constant becomes exactly 0
        self.parts = shifted - shifted.mean(axis=1, keepdims=True)
        self.mean = mean + parts.mean(axis=1).sum(axis=0)
        self.coefficients = shuffles.transform(group, self.parts)
        self.first = shuffles.by_irrep(group, np.square(self.coefficients))
        first_order = self.first.sum(axis=(0, 1))
        self.variance = first_order if variance is None else variance
        self.non_additive = np.maximum(self.variance - first_order, 0)

    @staticmethod
    def of_sums(sums: TableSums) -> "Signal":
        """That of a table whose blocks were collected. A feature that varies only by rounding is a constant."""
        mean = sums.mean()
        variance = sums.variance()
        varies = variance > ROUNDING * np.square(mean).mean()
        blocks = [coefficients * varies for coefficients in sums.blocks()]
        return Signal(sums.task.group, sums.parts() * varies, mean=mean, variance=variance * varies, blocks=blocks)

    def select(self, features: Int[np.ndarray, " _"]) -> "Signal":
        """That of some of the features."""
        return Signal(
            self.group,
            self.parts[..., features],
            mean=self.mean[features],
            variance=self.variance[features],
            blocks=[coefficients[:, features] for coefficients in self.blocks],
            draws=self.draws,
        )

    @property
    def additive(self) -> bool:
        """Whether every feature is the sum of its parts but for rounding, as in an MLP's first layer."""
        noise_floor = ADDITIVE * self.variance.max()
        return bool(np.all(self.non_additive <= ADDITIVE * np.maximum(self.variance, noise_floor)))

    def _joint_up_to(self, place: int, order: int) -> Float[np.ndarray, "product feature"]:
        """An irrep's block, with zeros for the products that have it in one factor, or in more than `order`."""
        return self.blocks[place] * _is_joint(int(self.spans[place]), self.length, order)[:, None]

    def joint(self, order: int) -> Float[np.ndarray, "irrep feature"]:
        """Each irrep's energy in the terms of order 2 to `order`."""
        if order == 1 or not self.blocks:
            return np.zeros(self.first.shape[1:])
        blocks = zip(self.spans.tolist(), self.blocks, strict=True)
        energies = [np.square(block[_is_joint(span, self.length, order)]).sum(0) for span, block in blocks]
        return np.array(energies, dtype=np.float64)

    def energy(self, order: int) -> Float[np.ndarray, "irrep feature"]:
        """Each irrep's energy in the terms up to `order`."""
        return self.first.sum(0) + self.joint(order)

    def _joint_part(self, order: int) -> Float[np.ndarray, " irrep"]:
        """Each irrep's part of the dimensions beyond first order, counting its terms up to `order`."""
        dimensions = np.zeros(len(self.spans))
        for count in range(2, order + 1):
            dimensions += comb(self.length, count) * self.spans**count
        beyond_first_order = self.group.order**self.length - 1 - self.length * (self.group.order - 1)
        return dimensions / (beyond_first_order or 1)

    def chance_joint(self, order: int) -> Float[np.ndarray, "irrep feature"]:
        """The joint energy expected with shuffled elements, which spread it evenly over the dimensions."""
        return np.outer(self._joint_part(order), self.non_additive)

    def chance_energy(self, order: int) -> Float[np.ndarray, "irrep feature"]:
        """`energy` as expected with shuffled elements."""
        first_order = np.outer(self.spans / self.spans.sum(), self.first.sum(axis=(0, 1)))
        return first_order + self.chance_joint(order)

    def shuffled_best(self, order: int) -> Float[np.ndarray, "shuffle feature"]:
        """The share of its best irrep when a feature's elements are shuffled: the null for a one-irrep R².

        Each factor has a shuffle of its own, since the claim is also that the factors agree on the irrep.
        """
        varying = np.flatnonzero(self.variance > 0)
        basis = torch.tensor(self.group.basis[:, 1:].T / self.group.order, dtype=torch.float32)
        parts = torch.tensor(self.parts[:, :, varying] / np.sqrt(self.variance[varying]), dtype=torch.float32)
        joint = torch.tensor(fraction(self.chance_joint(order), self.variance)[:, varying], dtype=torch.float32)
        owner = torch.from_numpy(self.group.owner[1:] - 1)
        best = np.zeros((FEW_DRAWS, len(self.variance)))
        orders = _orders(self.group.order, self.length)
        at_once = max(NUMBERS_AT_ONCE // max(parts[0].numel(), 1), 1)
        for start in range(0, FEW_DRAWS if len(varying) else 0, at_once):
            some = slice(start, start + at_once)
            shuffled = (part[own[:, some]].flatten(1) for part, own in zip(parts, orders, strict=True))
            squares = torch.stack([linear(basis, each).square_() for each in shuffled]).sum(0)
            shares = squares.new_zeros(len(joint), squares.shape[1]).index_add_(0, owner, squares)
            shares = shares.unflatten(1, (-1, len(varying))).add_(joint[:, None])
            best[some, varying] = shares.amax(0).clamp(max=1).numpy()
        return best

    @cached_property
    def _of_answer(self) -> Float[np.ndarray, "function feature"]:
        """The coefficients of the part that is a function of the product. It lies within the joint blocks."""
        blocks = zip(self.irreps, self.blocks, strict=True)
        return np.vstack([_to_product(irrep, self.length) @ block for irrep, block in blocks])

    @cached_property
    def _has_joint(self) -> bool:
        return bool(self.blocks) and not self.additive

    def _shuffled(self, irreps: Bool[np.ndarray, " irrep"]) -> Float[np.ndarray, "shuffle irrep"]:
        """Here the factors have one shuffle, since a transformer gives them the same embedding. So has the product."""
        functions = [*self.coefficients, self._of_answer] if self._has_joint else list(self.coefficients)
        return shuffles.shuffled(self.group, np.hstack(functions), irreps, self.draws)

    @cached_property
    def _all_shuffled(self) -> Float[np.ndarray, "shuffle irrep"]:
        return self._shuffled(np.ones(len(self.irreps), dtype=bool))

    @property
    def shuffled(self) -> Float[np.ndarray, "shuffle irrep"]:
        """The irreps' energies, summed over the features, under each of some shuffles of the factors' elements."""
        if not self._has_joint:
            return self._all_shuffled
        every_irrep = np.ones(len(self.irreps), dtype=bool)
        first = shuffles.shuffled(self.group, np.hstack(list(self.coefficients)), every_irrep, FEW_DRAWS)
        return first + self.chance_joint(self.length).sum(axis=1)

    @cached_property
    def totals(self) -> Float[np.ndarray, " irrep"]:
        """Each irrep's whole energy, summed over the features."""
        return self.energy(self.length).sum(axis=1)

    def _drawn_rest(self, irreps: Bool[np.ndarray, " irrep"], count: int) -> Float[np.ndarray, "draw irrep"]:
        """The joint energy that is no function of the product, where no irrep is favoured.

        It is drawn from a χ², since a real shuffle would take a pass over the table. The mixed blocks show the noise.
        What the irreps hold beyond that is dealt out by their spans, as a function of a⁻¹·b would deal it.
        """
        joint = self.totals - self.first.sum(axis=(0, 2))
        rest = np.maximum(joint - shuffles.by_irrep(self.group, np.square(self._of_answer)).sum(axis=1), 0)
        own = self._joint_part(self.length)
        mixed = (self.non_additive.sum() - joint.sum()) / (1 - own.sum()) if len(own) > 1 else 0
        noise = np.clip(mixed, 0, rest[irreps].sum() / own[irreps].sum()) * own
        expected = noise + (rest - noise)[irreps].sum() * self.spans / self.spans[irreps].sum()
        blocks = [self._joint_up_to(place, self.length) for place in np.flatnonzero(irreps).tolist()]
        freedom = self.spans * _effective_rank(np.vstack(blocks))
        return expected * seeded(0, "joint").chisquare(freedom, size=(count, len(freedom))) / freedom

    @cached_property
    def p(self) -> Float[np.ndarray, " irrep"]:
        """Each irrep's p-value for standing out in the features together, corrected for the number of irreps."""

        def null(irreps: Bool[np.ndarray, " irrep"]) -> Float[np.ndarray, "draw irrep"]:
            shuffled = self._all_shuffled if irreps.all() else self._shuffled(irreps)
            return shuffled + self._drawn_rest(irreps, len(shuffled)) if self._has_joint else shuffled

        return standing_out(self.totals, null)

    def project(self, chosen: Bool[np.ndarray, "irrep feature"], order: int) -> Expansion:
        """The least-squares fit of each feature by the constant and its chosen irreps, up to `order`."""
        terms = []
        for place in np.flatnonzero(chosen.any(axis=1)).tolist():
            irrep = self.irreps[place]
            neurons = np.flatnonzero(chosen[place])
            first = self.coefficients[:, self.group.owner[1:] == place + 1][..., neurons]
            joint = self._joint_up_to(place, order)[:, neurons] if order > 1 and self.blocks else None
            terms.append(Term(irrep=irrep.name, basis=irrep.basis, neurons=neurons, first=first, joint=joint))
        return Expansion(group=self.group, length=self.length, mean=self.mean, terms=tuple(terms))


@lru_cache(maxsize=8)
def _orders(order: int, length: int) -> Int[torch.Tensor, "factor element shuffle"]:
    """The shuffles of `shuffled_best`."""
    random = seeded(0, "null")
    drawn = [[random.permutation(order) for _ in range(length)] for _ in range(FEW_DRAWS)]
    return torch.from_numpy(rearrange(np.array(drawn), "shuffle factor element -> factor element shuffle"))


@cache
def _is_joint(span: int, length: int, order: int) -> Bool[np.ndarray, " product"]:
    """For each product of one function a factor, whether from 2 to `order` of them are not the constant."""
    functions = np.indices([span + 1] * length)
    orders = (functions > 0).sum(0).ravel()
    return (orders > 1) & (orders <= order)


@lru_cache(maxsize=1024)
def _to_product(irrep: Irrep, length: int) -> Float[np.ndarray, "span product"]:
    """The map from an irrep's block to the coefficients of its functions of the product, since ρ(a·b) = ρ(a)·ρ(b)."""
    # ρ(g) is the sum of these matrices, each times its basis function. The constant has no part in it.
    matrices = np.tensordot(irrep.basis, irrep.matrices, axes=(0, 0)) / len(irrep.basis)
    of_factor = np.concatenate([np.zeros_like(matrices[:1]), matrices])
    products = of_factor
    for _ in range(length - 1):
        products = rearrange(products[:, None] @ of_factor, "old new row column -> (old new) row column")
    return irrep.weight * np.tensordot(matrices, products, axes=([1, 2], [1, 2]))


def _effective_rank(rows: Float[np.ndarray, "row feature"]) -> float:
    """How many independent features of equal variance would vary as much in their sum of squares."""
    if not rows.any():
        return 1.0
    scaled = rows[np.ix_(rows.any(axis=1), rows.any(axis=0))] / np.abs(rows).max()
    products = scaled.T @ scaled if len(scaled) > scaled.shape[1] else scaled @ scaled.T
    return float(np.trace(products) ** 2 / np.square(products).sum())


def signal_of(reader: Reader, hook: str, position: int, moments: Moments) -> Signal:
    """That of a hook whose moments are known. Unless it is additive, its blocks take a second pass over the table."""
    signal = Signal(reader.task.group, moments.parts, mean=moments.mean, variance=moments.variance)
    if not signal.additive:
        rule = from_fewer(reader, hook, position)
        (sums,) = summed(reader.task, reader.chunks([rule.of if rule else hook], position), "blocks")
        signal.blocks = [block @ rule.weights.cpu().numpy() if rule else block for block in sums.blocks()]
    return signal
