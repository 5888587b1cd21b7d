"""The Fourier analysis of one hook's values, for any finite group."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral.hooks import Reader
from mechdihedral.probes.core.expansion import Expansion, Term, with_constant
from mechdihedral.probes.core.moments import Moments, first_factors, fraction
from mechdihedral.tasks import seeded

SHUFFLES = 40
ADDITIVE = 1e-4  # interactions below this share of the variance are float32 rounding


class Signal:
    """Energies are variances, [irrep, neuron], over the non-trivial irreps in the order of `irreps`.

    An irrep's first-order energy is that of the blocks (ρ, triv) and (triv, ρ), and its joint energy that of
    (ρ, ρ). In a longer product, the terms of order k are those with ρ in k factors and triv in the others.

    Attributes:
        spans: The number of basis functions of each irrep.
        coefficients: Of each factor's part, [factor, basis function, neuron].
        first: The first-order energies, [factor, irrep, neuron].
        non_additive: Each neuron's variance beyond first order.
        additive: Whether that is rounding for every neuron, as in an MLP's first layer.
    """

    def __init__(self, reader: Reader, hook: str, position: int, moments: Moments) -> None:
        self.reader = reader
        self.hook = hook
        self.position = position
        self.moments = moments
        self.task = reader.task
        self.group = reader.task.group
        self.irreps = list(self.group.irreps.values())[1:]
        self.spans = np.array([irrep.basis.shape[1] for irrep in self.irreps])
        self._starts = np.cumsum(self.spans) - self.spans
        self.coefficients = self.group.basis[:, 1:].T @ moments.parts / self.group.order
        self.first = np.add.reduceat(self.coefficients**2, self._starts, axis=1)
        self.variance = moments.variance
        self.non_additive = np.maximum(self.variance - self.first.sum(axis=(0, 1)), 0)
        noise_floor = ADDITIVE * self.variance.max()
        self.additive = bool(np.all(self.non_additive <= ADDITIVE * np.maximum(self.variance, noise_floor)))

    def _orders(self, span: int) -> Int[np.ndarray, " product"]:
        """For each product of one function a factor, how many of them are not the constant."""
        functions = np.indices([span + 1] * self.task.length)
        return (functions > 0).sum(0).ravel()

    @cached_property
    def _joint(self) -> dict[int, Float[np.ndarray, "product neuron"]]:
        """Coefficients by irrep, from a second pass over the table. Empty for a sum of the factors' parts."""
        if self.additive:
            return {}
        by_span = defaultdict(list)  # irreps of one size are transformed together
        for place, span in enumerate(self.spans):
            by_span[span].append(place)
        bases = {span: self._stacked_bases(places) for span, places in by_span.items()}
        sums: dict[int, Tensor] = {}
        for rows, (values,) in self.reader.chunks([self.hook], self.position):
            centred = values.flatten(1) - values.new_tensor(self.moments.mean)
            for span, basis in bases.items():
                transformed = self._transform(centred, rows, basis.to(values.device))
                sums[span] = sums[span].add_(transformed) if span in sums else transformed
        width = len(self.variance)
        return {
            place: total.reshape(-1, width).cpu().numpy() / self.task.size
            for span, places in by_span.items()
            for place, total in zip(places, sums[span], strict=True)
        }

    def _stacked_bases(self, places: list[int]) -> Float[Tensor, "irrep function element"]:
        bases = [with_constant(self.irreps[place].basis).T for place in places]
        return torch.tensor(np.stack(bases), dtype=torch.float32)

    def _transform(
        self, values: Float[Tensor, "row neuron"], rows: slice, basis: Float[Tensor, "irrep function element"]
    ) -> Float[Tensor, "irrep function _"]:
        """One chunk's part of the coefficients. The factors are transformed one at a time, the last first."""
        order = self.task.order
        by_last = rearrange(values, "(earlier last) neuron -> earlier last neuron", last=order)
        done = rearrange(basis, "irrep function element -> (irrep function) element") @ by_last
        done = rearrange(done, "earlier (irrep function) neuron -> irrep earlier (function neuron)", irrep=len(basis))
        for _ in range(self.task.length - 2):
            by_next = rearrange(done, "irrep (earlier next) rest -> irrep earlier next rest", next=order)
            done = rearrange(basis[:, None] @ by_next, "irrep earlier function rest -> irrep earlier (function rest)")
        return basis[:, :, first_factors(self.task, rows)] @ done

    def _joint_up_to(self, place: int, order: int) -> Float[np.ndarray, "product neuron"]:
        orders = self._orders(int(self.spans[place]))
        wanted = (orders > 1) & (orders <= order)
        return self._joint[place] * wanted[:, None]

    def energy(self, order: int) -> Float[np.ndarray, "irrep neuron"]:
        """Each irrep's energy in the terms up to `order`."""
        energy = self.first.sum(0)
        if order > 1 and self._joint:
            energy += [np.square(self._joint_up_to(place, order)).sum(0) for place in range(len(self.irreps))]
        return energy

    def chance_joint(self, order: int) -> Float[np.ndarray, "irrep neuron"]:
        """The joint energy expected with shuffled elements, which spread it evenly over the dimensions."""
        joint_orders = range(2, order + 1)
        dimensions = {span: np.isin(self._orders(span), joint_orders).sum() for span in set(self.spans.tolist())}
        all_dimensions = self.task.size - 1 - self.task.length * (self.group.order - 1)
        return np.outer([dimensions[span] / all_dimensions for span in self.spans], self.non_additive)

    def chance_energy(self, order: int) -> Float[np.ndarray, "irrep neuron"]:
        """`energy` as expected with shuffled elements."""
        first_order = np.outer(self.spans / self.spans.sum(), self.first.sum(axis=(0, 1)))
        return first_order + self.chance_joint(order)

    def shuffled_best(self, order: int) -> Float[np.ndarray, "shuffle neuron"]:
        """The share of its best irrep when a neuron's elements are shuffled: the null for a one-irrep R²."""
        random = seeded(0, "null")
        varying = np.flatnonzero(self.variance > 0)
        basis = torch.tensor(self.group.basis[:, 1:].T / self.group.order, dtype=torch.float32)
        parts = torch.tensor(self.moments.parts[:, :, varying] / np.sqrt(self.variance[varying]), dtype=torch.float32)
        joint = torch.tensor(fraction(self.chance_joint(order), self.variance)[:, varying], dtype=torch.float32)
        owner = torch.from_numpy(self.group.owner[1:] - 1)
        best = np.zeros((SHUFFLES, len(self.variance)))
        for shuffle in range(SHUFFLES):
            coefficients = torch.stack([basis @ part[random.permutation(len(part))] for part in parts])
            shares = joint.index_add(0, owner, coefficients.square().sum(0))
            best[shuffle, varying] = shares.amax(0).clamp(max=1).numpy()
        return best

    def project(self, chosen: Bool[np.ndarray, "irrep neuron"], order: int) -> Expansion:
        """The least-squares fit of each neuron by the constant and its chosen irreps, up to `order`."""
        terms = []
        for place in np.flatnonzero(chosen.any(axis=1)).tolist():
            irrep = self.irreps[place]
            neurons = np.flatnonzero(chosen[place])
            functions = slice(self._starts[place], self._starts[place] + self.spans[place])
            first = self.coefficients[:, functions, neurons]
            joint = self._joint_up_to(place, order)[:, neurons] if order > 1 and self._joint else None
            terms.append(Term(irrep=irrep.name, basis=irrep.basis, neurons=neurons, first=first, joint=joint))
        return Expansion(group=self.group, length=self.task.length, mean=self.moments.mean, terms=tuple(terms))
