"""A sum of irreps' matrix entries that can be evaluated on any tokens."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.groups import Group
from mechdihedral.tasks import seeded


def with_constant(basis: Float[np.ndarray, "element span"]) -> Float[np.ndarray, "element _"]:
    return np.hstack([np.ones((len(basis), 1)), basis])


@dataclass(frozen=True, eq=False)
class Term:
    """One irrep's part of some neurons."""

    irrep: str
    basis: Float[np.ndarray, "element span"]
    neurons: Int[np.ndarray, " member"]
    first: Float[np.ndarray, "factor span member"]
    joint: Float[np.ndarray, "product member"] | None  # over products of `with_constant(basis)`, one a factor


@dataclass(frozen=True, eq=False)
class Expansion:
    group: Group
    length: int
    mean: Float[np.ndarray, " neuron"]
    terms: tuple[Term, ...]

    @cached_property
    def parts(self) -> Float[np.ndarray, "factor element neuron"]:
        """The first-order fit in each factor."""
        parts = np.zeros((self.length, self.group.order, len(self.mean)))
        for term in self.terms:
            parts[:, :, term.neurons] += term.basis @ term.first
        return parts

    @cached_property
    def _table(self) -> Float[Tensor, "_ neuron"]:
        return torch.tensor(self.parts + self.mean / self.length, dtype=torch.float32).flatten(0, 1)

    def evaluate(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row neuron"]:
        factors = tokens[:, : self.length]
        starts = torch.arange(self.length, device=tokens.device) * self.group.order
        values = torch.nn.functional.embedding_bag(factors + starts, self._table.to(tokens.device), mode="sum")
        for term in self.terms:
            if term.joint is not None:
                features = values.new_tensor(with_constant(term.basis))[factors].unbind(1)
                products = features[0]
                for feature in features[1:]:
                    products = (products[:, :, None] * feature[:, None]).flatten(1)
                values[:, term.neurons] += products @ values.new_tensor(term.joint)
        return values

    def mistuned(self, avoid: set[str]) -> "Expansion":
        """The same amplitudes and phases on other irreps of the same size, outside `avoid` where possible.

        An irrep that is alone in its size has its elements shuffled instead.
        """
        irreps = [irrep for irrep in self.group.irreps.values() if irrep.name != "triv"]
        places = {irrep.name: place for place, irrep in enumerate(irreps)}

        def wrong_basis(term: Term) -> np.ndarray:
            after = irreps[places[term.irrep] + 1 :] + irreps[: places[term.irrep]]
            others = sorted((i for i in after if i.basis.shape == term.basis.shape), key=lambda i: i.name in avoid)
            return others[0].basis if others else seeded(0, "mistuned").permutation(term.basis)

        return replace(self, terms=tuple(replace(term, basis=wrong_basis(term)) for term in self.terms))
