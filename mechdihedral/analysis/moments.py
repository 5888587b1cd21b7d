"""The means and covariances that one pass over the table collects."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.core.matmul import gram
from mechdihedral.core.reading import Reader
from mechdihedral.core.shortcut import Affine, Features, Table
from mechdihedral.core.transforms import BlockSums, as_grid, first_factors, varying
from mechdihedral.tasks import Task

MOSTLY = 0.9  # of the features: with so many varying, leaving out the others saves nothing
SHIFT_ROWS = 100  # of the first chunk, whose mean is near enough to that of the table

Collected = Literal["moments", "blocks"]


@dataclass(frozen=True, eq=False)
class Moments:
    """One hook's first and second moments over the whole table.

    Attributes:
        mean: Over every input.
        parts: The mean given one factor, less `mean`.
        answer_part: The same given the answer, scaled by √(its frequency·|G|), which is 1 in a group.
        covariance: Between neurons.
    """

    mean: Float[np.ndarray, " neuron"]
    parts: Float[np.ndarray, "factor element neuron"]
    answer_part: Float[np.ndarray, "element neuron"]
    covariance: Float[np.ndarray, "neuron neuron"]

    @cached_property
    def variance(self) -> Float[np.ndarray, " neuron"]:
        """Each neuron's, never below zero by rounding."""
        return np.maximum(np.diagonal(self.covariance), 0)

    def output_variance(self, neurons: Int[np.ndarray, " member"], weights: Float[np.ndarray, "member _"]) -> float:
        """The variance of what the neurons write through `weights`, summed over the targets."""
        covariance = self.covariance[np.ix_(neurons, neurons)]
        return float(np.sum(covariance * (weights @ weights.T)))

    def through(self, rule: Affine) -> "Moments":
        """Those of an affine function of these features."""
        weights = rule.weights.double().cpu().numpy()
        return Moments(
            mean=self.mean @ weights + rule.bias.cpu().numpy(),
            parts=self.parts @ weights,
            answer_part=self.answer_part @ weights,
            covariance=weights.T @ self.covariance @ weights,
        )


class TableSums:
    """What one pass over the table collects of some features, a chunk at a time.

    Args:
        task: Whose table it is.
        first: The first chunk. Sums are taken about its mean, which keeps float32 accurate under a large bias.
        collect: What is wanted beside the means given each factor: the `moments`, or each irrep's `blocks`.
    """

    def __init__(self, task: Task, first: Float[Tensor, "row feature"], collect: Collected) -> None:
        width = first.shape[1]
        self.task = task
        some = first[:: len(first) // SHIFT_ROWS + 1]
        self._shift = first[0] + (some - first[0]).mean(0)  # so that a constant becomes exactly 0
        self._by_factor = first.new_zeros((task.length, task.order, width), dtype=torch.float64)
        self._blocks = BlockSums(task, width, first.device) if collect == "blocks" else None
        if self._blocks is None:
            self._all_vary = len(varying(some - self._shift)) >= MOSTLY * width
            self._by_answer = first.new_zeros((task.order, width), dtype=torch.float64)
            self._products = first.new_zeros((width, width), dtype=torch.float64)
        else:
            self._squares = first.new_zeros(width, dtype=torch.float64)

    def add(self, rows: slice, chunk: Float[Tensor, "row feature"]) -> None:
        """Take in one chunk."""
        values = chunk - self._shift
        grid = as_grid(self.task, values)
        for factor in range(self.task.length):
            other_factors = [axis for axis in range(self.task.length) if axis != factor]
            elements = first_factors(self.task, rows) if factor == 0 else slice(None)
            self._by_factor[factor, elements] += grid.sum(other_factors)
        if self._blocks is None:
            self._add_products(rows, values)
        else:
            self._blocks.add(rows, values)
            self._squares += values.square_().sum(0)

    def _add_products(self, rows: slice, values: Float[Tensor, "row feature"]) -> None:
        answers = self.task.labels[rows].to(values.device)
        self._by_answer += values.new_zeros(self._by_answer.shape).index_add_(0, answers, values)
        if self._all_vary:
            self._products += gram(values)
        else:
            neurons = varying(values)
            self._products[neurons[:, None], neurons] += gram(values.index_select(1, neurons))

    def _offset(self) -> Float[np.ndarray, " feature"]:
        return self._by_factor[0].sum(0).cpu().numpy() / self.task.size

    def mean(self) -> Float[np.ndarray, " feature"]:
        """Over every input."""
        return self._shift.cpu().numpy() + self._offset()

    def parts(self) -> Float[np.ndarray, "factor element feature"]:
        """The means given one factor, less `mean`."""
        rows_per_element = self.task.size / self.task.order
        return self._by_factor.cpu().numpy() / rows_per_element - self._offset()

    def variance(self) -> Float[np.ndarray, " feature"]:
        """Each feature's, where the blocks were collected."""
        return self._squares.cpu().numpy() / self.task.size - self._offset() ** 2

    def blocks(self) -> list[Float[np.ndarray, "_ feature"]]:
        """The coefficients of each irrep's own blocks, where they were collected."""
        assert self._blocks is not None
        return self._blocks.finish()

    def moments(self) -> Moments:
        """The moments, where they were collected."""
        offset = self._offset()
        return Moments(
            mean=self.mean(),
            parts=self.parts(),
            answer_part=_answer_part(self.task, self._by_answer.cpu().numpy(), offset),
            covariance=self._products.cpu().numpy() / self.task.size - np.outer(offset, offset),
        )


def summed(task: Task, chunks: Iterable[tuple[slice, list[Tensor]]], collect: Collected) -> list[TableSums]:
    """The sums of each value in the chunks of a table. A value with several feature axes is flattened."""
    sums: list[TableSums] = []
    for rows, chunk in chunks:
        flat = [values.flatten(1) for values in chunk]
        if not sums:
            sums = [TableSums(task, values, collect) for values in flat]
        for each, values in zip(sums, flat, strict=True):
            each.add(rows, values)
    return sums


def _answer_part(
    task: Task, sums: Float[np.ndarray, "element neuron"], mean: Float[np.ndarray, " neuron"] | float
) -> Float[np.ndarray, "element neuron"]:
    """`Moments.answer_part`, from the sums over each answer's rows."""
    rows_per_element = task.size / task.order
    rows_per_answer = np.bincount(task.labels.numpy(), minlength=task.order)[:, None]
    return (sums - rows_per_answer * mean) / np.sqrt(np.maximum(rows_per_answer, 1) * rows_per_element)


def _of_table(task: Task, table: Table) -> Moments:
    """The moments of a sum of one row for each factor. The factors are independent, so it takes no pass."""
    rows = table.cpu().double().numpy()
    parts = rows - rows.mean(axis=1, keepdims=True)
    by_answer = np.zeros(parts.shape[1:])
    if not task.is_group:  # in a group, each answer has every element equally often as each factor
        for part, elements in zip(parts, task.tokens.T.numpy(), strict=True):
            counts = np.bincount(task.labels.numpy() * task.order + elements, minlength=task.order**2)
            by_answer += counts.reshape(task.order, task.order) @ part
    stacked = rearrange(parts, "factor element neuron -> (factor element) neuron")
    return Moments(
        mean=rows.mean(axis=1).sum(axis=0),
        parts=parts,
        answer_part=_answer_part(task, by_answer, 0.0),
        covariance=stacked.T @ stacked / task.order,
    )


def _with_constants(moments: Moments, features: Features, first_row: Float[np.ndarray, " feature"]) -> Moments:
    """The moments of all the features, from those of the ones that vary."""
    width = len(first_row)
    places = np.arange(width)[features]
    whole = Moments(
        mean=first_row.astype(np.float64),
        parts=np.zeros((*moments.parts.shape[:2], width)),
        answer_part=np.zeros((len(moments.answer_part), width)),
        covariance=np.zeros((width, width)),
    )
    whole.mean[places] = moments.mean
    whole.parts[:, :, places] = moments.parts
    whole.answer_part[:, places] = moments.answer_part
    whole.covariance[np.ix_(places, places)] = moments.covariance
    return whole


def from_fewer(reader: Reader, hook: str, position: int) -> Affine | None:
    """A hook as an affine function of one with fewer features, whose sums take less work, where that is known."""
    rule = reader.rule(hook, position)
    if not isinstance(rule, Affine) or rule.plus is not None:
        return None
    return rule if len(rule.weights) < len(rule.bias[reader.varying(hook)]) else None


def measure(reader: Reader, hooks: list[str], position: int = -1) -> list[Moments]:
    """Each hook's moments, from at most one pass over the table. A value with several feature axes is flattened."""
    rules = {hook: from_fewer(reader, hook, position) for hook in hooks}
    features = {
        hook: reader.varying(hook, position) for hook in (rule.of if rule else hook for hook, rule in rules.items())
    }
    tables = {hook: reader.rule(hook, position) for hook in features}
    found = {
        hook: _of_table(reader.task, rows[..., features[hook]])
        for hook, rows in tables.items()
        if isinstance(rows, Tensor)
    }
    streamed = {hook: features[hook] for hook in features if hook not in found}
    if streamed:
        read = reader.of_features(streamed, position)
        sums = summed(reader.task, ((rows, read(rows)) for rows in reader.pieces()), "moments")
        found |= {hook: each.moments() for hook, each in zip(streamed, sums, strict=True)}
    some_constant = [hook for hook in features if not isinstance(features[hook], slice)]
    for hook, first_row in zip(some_constant, reader.read(some_constant, torch.tensor([0])), strict=True):
        found[hook] = _with_constants(found[hook], features[hook], first_row[0].cpu().numpy())
    return [found[rule.of].through(rule) if rule else found[hook] for hook, rule in rules.items()]


def fraction(part: Float[np.ndarray, "..."], whole: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    """A share of variance: within [0, 1], and 0 where there is no variance to share."""
    divisor = np.where(whole > 0, whole, np.inf)
    return np.asarray(np.clip(part / divisor, 0, 1))
