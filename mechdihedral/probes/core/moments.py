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
    mean: Float[np.ndarray, " neuron"]
    parts: Float[np.ndarray, "factor element neuron"]  # the mean given one factor, less `mean`
    answer_part: Float[np.ndarray, "element neuron"]  # likewise given the answer, scaled by √(its frequency·|G|)
    covariance: Float[np.ndarray, "neuron neuron"]

    @property
    def variance(self) -> Float[np.ndarray, " neuron"]:
        return np.maximum(np.diagonal(self.covariance), 0)

    def output_variance(self, neurons: Int[np.ndarray, " member"], weights: Float[np.ndarray, "member _"]) -> float:
        """The variance of what the neurons write through `weights`, summed over the targets."""
        return float(np.sum(self.covariance[np.ix_(neurons, neurons)] * (weights @ weights.T)))


class _Sums:
    """Sums about the first chunk's mean, which keeps float32 products accurate under a large bias."""

    def __init__(self, task: Task, first: Float[Tensor, "row neuron"]) -> None:
        self.task, self.shift = task, first.mean(0)
        width = first.shape[1]
        self.marginals = first.new_zeros((task.length + 1, task.order, width), dtype=torch.float64)
        self.products = first.new_zeros((width, width), dtype=torch.float64)

    def add(self, rows: slice, values: Float[Tensor, "row neuron"]) -> None:
        task, values = self.task, values - self.shift
        grid = values.view(-1, *[task.order] * (task.length - 1), values.shape[1])
        start = rows.start * task.order // task.size
        for factor in range(task.length):
            sums = grid.sum([axis for axis in range(task.length) if axis != factor])
            self.marginals[factor, start if factor == 0 else 0 :][: len(sums)] += sums
        answers = task.labels[rows].to(values.device)
        self.marginals[-1] += values.new_zeros(self.marginals.shape[1:]).index_add_(0, answers, values)
        # Retired neurons are constant, and most of a trained layer; leaving them out saves most of the product.
        varying = ((values.amax(0) > 0) | (values.amin(0) < 0)).nonzero()[:, 0]
        moving = values.index_select(1, varying)
        self.products[varying[:, None], varying] += moving.T @ moving

    def finish(self) -> Moments:
        task = self.task
        marginals, products = self.marginals.cpu().numpy(), self.products.cpu().numpy()
        offset, each = marginals[0].sum(0) / task.size, task.size / task.order
        counts = np.maximum(np.bincount(task.labels.numpy(), minlength=task.order), 1)[:, None]
        answer_part = (marginals[-1] / counts - offset) * np.sqrt(counts / each)
        covariance = products / task.size - np.outer(offset, offset)
        return Moments(self.shift.cpu().numpy() + offset, marginals[:-1] / each - offset, answer_part, covariance)


def measure(reader: Reader, hooks: list[str], position: int = -1) -> list[Moments]:
    sums: list[_Sums] = []
    for rows, chunk in reader.chunks(hooks, position):
        sums = sums or [_Sums(reader.task, values) for values in chunk]
        for each, values in zip(sums, chunk, strict=True):
            each.add(rows, values)
    return [each.finish() for each in sums]


def fraction(part: Float[np.ndarray, "..."], whole: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
    """A share of variance: within [0, 1], and 0 where there is no variance to share."""
    return np.asarray(np.clip(part / np.where(whole > 0, whole, np.inf), 0, 1))
