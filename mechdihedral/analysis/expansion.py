"""A sum of irreps' matrix entries that can be evaluated on any tokens."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core.matmul import summed_rows
from mechdihedral.core.transforms import with_constant
from mechdihedral.groups import Group, Irrep
from mechdihedral.tasks import seeded


@dataclass(frozen=True, eq=False)
class Term:
    """One irrep's part of some neurons.

    Attributes:
        irrep: Its name.
        basis: Its functions on the group.
        neurons: The neurons that have this term.
        first: The coefficients of each factor's basis functions.
        joint: Those of the products of `with_constant(basis)`, one function a factor; None at first order.
    """

    irrep: str
    basis: Float[np.ndarray, "element span"]
    neurons: Int[np.ndarray, " member"]
    first: Float[np.ndarray, "factor span member"]
    joint: Float[np.ndarray, "product member"] | None


@dataclass(frozen=True, eq=False)
class Expansion:
    """Each neuron as its mean plus some terms, on products of `length` elements of `group`."""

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
        parts.flags.writeable = False  # an edit would not reach `evaluate`
        return parts

    @cached_property
    def table(self) -> Float[Tensor, "factor element neuron"]:
        """A row for each factor and element, so that an input's first-order fit is the sum of its rows."""
        return torch.tensor(self.parts + self.mean / self.length, dtype=torch.float32)

    def select(self, neurons: Int[np.ndarray, " _"]) -> "Expansion":
        """That of some of the neurons, given in rising order."""
        terms = []
        for term in self.terms:
            kept = np.isin(term.neurons, neurons)
            joint = None if term.joint is None else term.joint[:, kept]
            places = np.searchsorted(neurons, term.neurons[kept])
            terms.append(replace(term, neurons=places, first=term.first[..., kept], joint=joint))
        return replace(self, mean=self.mean[neurons], terms=tuple(term for term in terms if len(term.neurons)))

    def evaluate(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row neuron"]:
        """The sum on some inputs. Tokens after the factors, such as "=", are ignored."""
        factors = tokens[:, : self.length]
        values = summed_rows(self.table.to(tokens.device), factors)
        for term in self.terms:
            if term.joint is None:
                continue
            products, *later = values.new_tensor(with_constant(term.basis))[factors].unbind(1)
            for features in later:
                products = rearrange(products[:, :, None] * features[:, None], "row old new -> row (old new)")
            is_everywhere = np.array_equal(term.neurons, np.arange(len(self.mean)))
            columns = slice(None) if is_everywhere else term.neurons  # picking columns costs more than the product
            values[:, columns] += products @ values.new_tensor(term.joint)
        return values

    def wrong_irreps(self, avoid: set[str]) -> dict[str, Irrep | None]:
        """For each term's irrep, the next of the same size, outside `avoid` where possible; None if it is alone."""
        irreps = list(self.group.irreps.values())[1:]
        places = {irrep.name: place for place, irrep in enumerate(irreps)}
        wrong: dict[str, Irrep | None] = {}
        for term in self.terms:
            place = places[term.irrep]
            following = irreps[place + 1 :] + irreps[:place]
            alike = [irrep for irrep in following if irrep.basis.shape == term.basis.shape]
            wrong[term.irrep] = min(alike, key=lambda irrep: irrep.name in avoid, default=None)
        return wrong

    def moved(self, moves: dict[str, Irrep | None]) -> "Expansion":
        """The same coefficients on other irreps. A term whose new irrep is None has its elements shuffled instead."""
        return replace(self, terms=tuple(self._move(term, moves[term.irrep]) for term in self.terms))

    def _move(self, term: Term, new: Irrep | None) -> Term:
        if new is None:
            return replace(term, basis=seeded(0, "mistuned").permutation(term.basis))
        if new.frequency is None:
            return replace(term, irrep=new.name, basis=new.basis)
        # A cyclic group's bases have arbitrary phases. The same sums of matrix entries have the same phases.
        old_entries = self.group.irreps[term.irrep].matrices.reshape(self.group.order, -1)
        new_entries = new.matrices.reshape(self.group.order, -1)
        sums = np.linalg.lstsq(old_entries, term.basis)[0]
        return replace(term, irrep=new.name, basis=new_entries @ sums)
