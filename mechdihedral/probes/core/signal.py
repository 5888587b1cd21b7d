"""The Fourier analysis of one hook's values, for any finite group."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from mechdihedral.hooks import Reader
from mechdihedral.probes.core.expansion import Expansion, Term, with_constant
from mechdihedral.probes.core.moments import Moments, fraction
from mechdihedral.tasks import seeded

SHUFFLES = 40
ADDITIVE = 1e-4  # interactions below this share of the variance are float32 rounding


class Signal:
    """Energies are variances, [irrep, neuron], over the non-trivial irreps in the order of `irreps`.

    An irrep's first-order energy is that of the blocks (ρ, triv) and (triv, ρ), and its joint energy that of
    (ρ, ρ). In a longer product, the terms of order k are those with ρ in k factors and triv in the others.
    """

    def __init__(self, reader: Reader, hook: str, position: int, moments: Moments) -> None:
        self.reader, self.hook, self.position, self.moments = reader, hook, position, moments
        self.task, self.group = reader.task, reader.task.group
        self.irreps = list(self.group.irreps.values())[1:]
        self.spans = np.array([irrep.basis.shape[1] for irrep in self.irreps])
        self._starts = np.cumsum(self.spans) - self.spans
        self.coefficients = self.group.basis[:, 1:].T @ moments.parts / self.group.order
        self.first = np.add.reduceat(self.coefficients**2, self._starts, axis=1)  # [factor, irrep, neuron]
        self.variance = moments.variance
        self.non_additive = np.maximum(self.variance - self.first.sum(axis=(0, 1)), 0)
        floor = ADDITIVE * self.variance.max()
        self.additive = bool(np.all(self.non_additive <= ADDITIVE * np.maximum(self.variance, floor)))

    def _orders(self, span: int) -> Int[np.ndarray, " product"]:
        return (np.indices([span + 1] * self.task.length) > 0).sum(0).ravel()

    @cached_property
    def _joint(self) -> dict[int, Float[np.ndarray, "product neuron"]]:
        """Coefficients by irrep, from a second pass over the table. Empty for a sum of the factors' parts."""
        if self.additive:
            return {}
        task, by_span = self.task, defaultdict(list)
        for place, span in enumerate(self.spans):
            by_span[span].append(place)
        bases = {
            span: torch.tensor(np.stack([with_constant(self.irreps[p].basis).T for p in places]), dtype=torch.float32)
            for span, places in by_span.items()
        }
        sums: dict[int, torch.Tensor] = {}
        for rows, (values,) in self.reader.chunks([self.hook], self.position):
            values = (values - values.new_tensor(self.moments.mean)).view(-1, task.order, values.shape[1])
            firsts = slice(rows.start * task.order // task.size, rows.stop * task.order // task.size)
            for span, basis in bases.items():  # [irrep, function, element]; transform one factor at a time, last first
                basis = basis.to(values.device)
                done = (basis.flatten(0, 1) @ values).view(len(values), len(basis), -1).transpose(0, 1)
                for _ in range(task.length - 2):
                    done = (basis[:, None] @ done.unflatten(1, (-1, task.order))).flatten(2)
                done = basis[:, :, firsts] @ done
                sums[span] = sums[span].add_(done) if span in sums else done
        width = len(self.variance)
        return {
            place: total.reshape(-1, width).cpu().numpy() / task.size
            for span, places in by_span.items()
            for place, total in zip(places, sums[span], strict=True)
        }

    def _joint_up_to(self, place: int, order: int) -> Float[np.ndarray, "product neuron"]:
        orders = self._orders(int(self.spans[place]))
        return self._joint[place] * ((orders > 1) & (orders <= order))[:, None]

    def energy(self, order: int) -> Float[np.ndarray, "irrep neuron"]:
        energy = self.first.sum(0)
        if order > 1 and self._joint:
            energy += [np.square(self._joint_up_to(place, order)).sum(0) for place in range(len(self.irreps))]
        return energy

    def chance_joint(self, order: int) -> Float[np.ndarray, "irrep neuron"]:
        """The joint energy expected with shuffled elements, which spread it evenly over the dimensions."""
        dimensions = {span: np.isin(self._orders(span), range(2, order + 1)).sum() for span in set(self.spans.tolist())}
        room = self.task.size - 1 - self.task.length * (self.group.order - 1)
        return np.outer([dimensions[span] / room for span in self.spans], self.non_additive)

    def chance_energy(self, order: int) -> Float[np.ndarray, "irrep neuron"]:
        return np.outer(self.spans / self.spans.sum(), self.first.sum(axis=(0, 1))) + self.chance_joint(order)

    def shuffled_best(self, order: int) -> Float[np.ndarray, "shuffle neuron"]:
        """The share of its best irrep when a neuron's elements are shuffled: the null for a one-irrep R²."""
        random, varying = seeded(0, "null"), np.flatnonzero(self.variance > 0)
        basis = torch.tensor(self.group.basis[:, 1:].T / self.group.order, dtype=torch.float32)
        parts = torch.tensor(self.moments.parts[:, :, varying] / np.sqrt(self.variance[varying]), dtype=torch.float32)
        joint = torch.tensor(fraction(self.chance_joint(order), self.variance)[:, varying], dtype=torch.float32)
        owner = torch.from_numpy(self.group.owner[1:] - 1)
        best = np.zeros((SHUFFLES, len(self.variance)))
        for shuffle in range(SHUFFLES):
            squares = torch.stack([basis @ part[random.permutation(len(part))] for part in parts]).square().sum(0)
            best[shuffle, varying] = joint.index_add(0, owner, squares).amax(0).clamp(max=1).numpy()
        return best

    def project(self, chosen: Bool[np.ndarray, "irrep neuron"], order: int) -> Expansion:
        """The least-squares fit of each neuron by the constant and its chosen irreps."""
        terms = []
        for place in np.flatnonzero(chosen.any(axis=1)).tolist():
            irrep, neurons, start = self.irreps[place], np.flatnonzero(chosen[place]), self._starts[place]
            first = self.coefficients[:, start : start + self.spans[place], neurons]
            joint = self._joint_up_to(place, order)[:, neurons] if order > 1 and self._joint else None
            terms.append(Term(irrep.name, irrep.basis, neurons, first, joint))
        return Expansion(self.group, self.task.length, self.moments.mean, tuple(terms))
