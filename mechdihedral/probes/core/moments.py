"""The means and covariances that one pass over the table collects."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.hooks import Reader
from mechdihedral.tasks import Task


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

    @property
    def variance(self) -> Float[np.ndarray, " neuron"]:
        """Each neuron's, never below zero by rounding."""
        return np.maximum(np.diagonal(self.covariance), 0)

    def output_variance(self, neurons: Int[np.ndarray, " member"], weights: Float[np.ndarray, "member _"]) -> float:
        """The variance of what the neurons write through `weights`, summed over the targets."""
        covariance = self.covariance[np.ix_(neurons, neurons)]
        return float(np.sum(covariance * (weights @ weights.T)))


class _Sums:
    """Sums about the first chunk's mean, which keeps float32 products accurate under a large bias."""

    def __init__(self, task: Task, first: Float[Tensor, "row neuron"]) -> None:
        width = first.shape[1]
        self.task = task
        self.shift = first.mean(0)
        self.by_factor = first.new_zeros((task.length, task.order, width), dtype=torch.float64)
        self.by_answer = first.new_zeros((task.order, width), dtype=torch.float64)
        self.products = first.new_zeros((width, width), dtype=torch.float64)

    def add(self, rows: slice, values: Float[Tensor, "row neuron"]) -> None:
        values = values - self.shift
        self._add_by_factor(rows, values)
        answers = self.task.labels[rows].to(values.device)
        self.by_answer += values.new_zeros(self.by_answer.shape).index_add_(0, answers, values)
        # Retired neurons are constant, and most of a trained layer; leaving them out saves most of the product.
        varies = (values.amax(0) > 0) | (values.amin(0) < 0)
        varying = varies.nonzero()[:, 0]
        moving = values.index_select(1, varying)
        self.products[varying[:, None], varying] += moving.T @ moving

    def _add_by_factor(self, rows: slice, values: Float[Tensor, "row neuron"]) -> None:
        """A chunk holds a few values of the first factor, and every value of the others."""
        task = self.task
        later_factors = (task.order,) * (task.length - 1)
        grid = values.unflatten(0, (-1, *later_factors))
        for factor in range(task.length):
            other_factors = [axis for axis in range(task.length) if axis != factor]
            elements = first_factors(task, rows) if factor == 0 else slice(None)
            self.by_factor[factor, elements] += grid.sum(other_factors)

    def finish(self) -> Moments:
        task = self.task
        by_factor = self.by_factor.cpu().numpy()
        offset = by_factor[0].sum(0) / task.size
        rows_per_element = task.size / task.order
        rows_per_answer = np.maximum(np.bincount(task.labels.numpy(), minlength=task.order), 1)[:, None]
        answer_means = self.by_answer.cpu().numpy() / rows_per_answer - offset
        return Moments(
            mean=self.shift.cpu().numpy() + offset,
            parts=by_factor / rows_per_element - offset,
            answer_part=answer_means * np.sqrt(rows_per_answer / rows_per_element),
            covariance=self.products.cpu().numpy() / task.size - np.outer(offset, offset),
        )


def first_factors(task: Task, rows: slice) -> slice:
    """The values of the first factor in a chunk of the table."""
    rows_per_element = task.size // task.order
    return slice(rows.start // rows_per_element, rows.stop // rows_per_element)


def measure(reader: Reader, hooks: list[str], position: int = -1) -> list[Moments]:
    """Each hook's moments, from one pass over the table. A value with several feature axes is flattened."""
    sums: list[_Sums] = []
    for rows, chunk in reader.chunks(hooks, position):
        flat = [values.flatten(1) for values in chunk]
        if not sums:
            sums = [_Sums(reader.task, values) for values in flat]
        for each, values in zip(sums, flat, strict=True):
            each.add(rows, values)
    return [each.finish() for each in sums]


def fraction(part: Float[np.ndarray, "..."], whole: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    """A share of variance: within [0, 1], and 0 where there is no variance to share."""
    divisor = np.where(whole > 0, whole, np.inf)
    return np.asarray(np.clip(part / divisor, 0, 1))
