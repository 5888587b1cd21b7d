"""Fourier transforms of a table of activations, one factor at a time, as its chunks stream past."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core.matmul import LARGE, linear
from mechdihedral.groups import Group
from mechdihedral.tasks import Task

FEATURES_AT_ONCE = 64  # when coefficients are changed in place, which bounds the copies


def first_factors(task: Task, rows: slice) -> slice:
    """The values of the first factor in a chunk of the table."""
    rows_per_element = task.size // task.order
    return slice(rows.start // rows_per_element, rows.stop // rows_per_element)


def as_grid(task: Task, values: Float[Tensor, "row feature"]) -> Float[Tensor, "*factors feature"]:
    """A chunk with an axis for each factor. It has a few values of the first, and every value of the others."""
    later_factors = (task.order,) * (task.length - 1)
    return values.unflatten(0, (-1, *later_factors))


def varying(values: Float[Tensor, "row feature"]) -> Int[Tensor, " _"]:
    """The features that are not all zero. Retired neurons are most of a trained layer, and need no products."""
    is_nonzero = (values.amax(0) > 0) | (values.amin(0) < 0)
    return is_nonzero.nonzero()[:, 0]


def with_constant(basis: Float[np.ndarray, "element span"]) -> Float[np.ndarray, "element _"]:
    """The basis, after a column of ones."""
    return np.hstack([np.ones((len(basis), 1)), basis])


def basis_of(group: Group, irreps: Collection[str]) -> Float[Tensor, "element function"]:
    """The columns of `group.basis` that belong to some irreps."""
    is_chosen = np.array([name in irreps for name in group.irreps])
    return torch.from_numpy(group.basis[:, is_chosen[group.owner]])


def part_in(basis: Float[Tensor, "element function"], values: Float[Tensor, "*shape"], axis: int) -> Tensor:
    """The orthogonal projection of values onto some basis functions, along their element axis."""
    basis = basis.to(values)
    return _along(basis, _along(basis.T / len(basis), values, axis), axis)


def _along(matrix: Float[Tensor, "new old"], values: Float[Tensor, "..."], axis: int) -> Float[Tensor, "..."]:
    """Apply a matrix along one axis, which stays in its place, since moving it would copy the values."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    stacked = values.reshape(before.numel(), values.shape[axis], after.numel())
    return (matrix @ stacked).view(*before, len(matrix), *after)


class BlockSums:
    """Each irrep's own blocks: the coefficients of products in which every factor has that irrep or the constant.

    The blocks that mix irreps are never formed, so the memory grows with |G| and not with the table.
    """

    def __init__(self, task: Task, width: int, device: torch.device) -> None:
        self.task = task
        self._places = defaultdict(list)  # irreps of one size are transformed together
        irreps = list(task.group.irreps.values())[1:]
        for place, irrep in enumerate(irreps):
            self._places[irrep.basis.shape[1]].append(place)
        self._features = torch.arange(0)
        self._bases = {}
        self._sums = {}
        for span, places in self._places.items():
            bases = np.stack([with_constant(irreps[place].basis).T for place in places])
            self._bases[span] = torch.tensor(bases, dtype=torch.float32, device=device)
            self._sums[span] = self._bases[span].new_zeros(len(places), (span + 1) ** task.length, width)

    def add(self, rows: slice, values: Float[Tensor, "row feature"]) -> None:
        """Take in one chunk of the table. Centre it first, or float32 loses the blocks beside a large mean."""
        if len(self._features) < values.shape[1]:  # once they have all varied, there is nothing to leave out
            self._features = varying(values)
        features = self._features
        if len(features) == 0:
            return
        is_all = len(features) == values.shape[1]
        moving = values if is_all else values.index_select(1, features)
        for span, basis in self._bases.items():
            of_first = basis[:, :, first_factors(self.task, rows)]
            of_later = self._transform(moving, basis)
            if is_all:
                self._sums[span].view(len(basis), span + 1, -1).baddbmm_(of_first, of_later)
            else:
                self._sums[span].index_add_(2, features, (of_first @ of_later).view(len(basis), -1, len(features)))

    def _transform(
        self, values: Float[Tensor, "row feature"], basis: Float[Tensor, "irrep function element"]
    ) -> Float[Tensor, "irrep first _"]:
        """A chunk with every factor but the first transformed, one at a time from the last."""
        order = self.task.order
        by_last = rearrange(values, "(earlier last) feature -> earlier last feature", last=order)
        functions = rearrange(basis, "irrep function element -> (irrep function) element")
        if len(functions) * by_last[0].numel() < LARGE:
            done = functions @ by_last
        else:
            done = torch.stack([linear(functions, block) for block in by_last])
        done = done.view(len(done), len(basis), -1).transpose(0, 1)  # [irrep, earlier factors, function and feature]
        for _ in range(self.task.length - 2):
            by_next = rearrange(done, "irrep (earlier next) rest -> irrep earlier next rest", next=order)
            done = rearrange(basis[:, None] @ by_next, "irrep earlier function rest -> irrep earlier (function rest)")
        return done

    def finish(self) -> list[Float[np.ndarray, "_ feature"]]:
        """For each non-trivial irrep, the coefficients of the products of `with_constant(basis)`."""
        by_place = {
            place: sums.cpu().numpy() / self.task.size
            for span, places in self._places.items()
            for place, sums in zip(places, self._sums[span], strict=True)
        }
        return [by_place[place] for place in sorted(by_place)]


class FactorPart:
    """The part of a table that lies in some irreps as a function of one factor, whatever it does in the others.

    Only that factor is transformed, so it is smaller than the table by the irreps' share of the dimensions.
    """

    def __init__(self, task: Task, factor: int, basis: Float[Tensor, "element function"], width: int) -> None:
        self.task = task
        self.factor = factor
        self.basis = basis
        sizes = [task.order] * task.length
        sizes[factor] = basis.shape[1]
        self._coefficients = basis.new_zeros(*sizes, width)

    def add(self, rows: slice, values: Float[Tensor, "row feature"]) -> None:
        """Take in one chunk of the table."""
        grid = as_grid(self.task, values)
        firsts = first_factors(self.task, rows)
        analysis = self.basis / self.task.order
        if self.factor == 0:
            self._coefficients.flatten(1).addmm_(analysis[firsts].T, grid.flatten(1))
        else:
            self._coefficients[firsts] = _along(analysis.T, grid, self.factor)

    def keep_in(self, factor: int) -> None:
        """Keep only what lies in the same irreps as a function of another factor too."""
        for features in self._coefficients.split(FEATURES_AT_ONCE, dim=-1):
            features.copy_(part_in(self.basis, features, factor))

    def remove_from(self, factor: int) -> None:
        """Remove what lies in the same irreps as a function of another factor too."""
        for features in self._coefficients.split(FEATURES_AT_ONCE, dim=-1):
            features.sub_(part_in(self.basis, features, factor))

    def evaluate(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row feature"]:
        """Its value on any inputs. Tokens after the factors, such as "=", are ignored."""
        factors = tokens[:, : self.task.length].to(self.basis.device)
        width = self._coefficients.shape[-1]
        strides = factors.new_tensor(self._coefficients.stride()[:-1]) // width
        # An input's value is a sum over the basis functions: one row of coefficients for each, times its value.
        starts = (factors * strides).sum(1) - factors[:, self.factor] * strides[self.factor]
        steps = torch.arange(self.basis.shape[1], device=factors.device) * strides[self.factor]
        return torch.nn.functional.embedding_bag(
            starts[:, None] + steps,
            self._coefficients.view(-1, width),
            per_sample_weights=self.basis[factors[:, self.factor]],
            mode="sum",
        )
