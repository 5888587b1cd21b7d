"""The logits of a whole table, averaged in each way that could explain them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from einops import rearrange, repeat
from jaxtyping import Float

from mechdihedral.groups import Group
from mechdihedral.hooks import Reader, names
from mechdihedral.probes.core.analysis import Analysis
from mechdihedral.probes.core.moments import first_factors


@dataclass(frozen=True, kw_only=True, eq=False)
class LogitMeans:
    """Means of the logits L(a, b, c), which are first centred over the classes c.

    `by_gap`, `bias`, the two of `by_factor`, and `asymmetry` are orthogonal to each other over the table, so their
    mean squares are separate parts of `square`.

    Attributes:
        group: Whose products are meant.
        square: The mean of L².
        by_gap: The mean given g = a⁻¹·c·b⁻¹, which is the identity where c is the answer.
        bias: The mean given c.
        by_factor: The mean given c and one factor, less `bias`.
        by_answer: The mean given c and a·b, less `bias`.
    """

    group: Group
    square: float
    by_gap: Float[np.ndarray, " element"]
    bias: Float[np.ndarray, " element"]
    by_factor: Float[np.ndarray, "2 element element"]
    by_answer: Float[np.ndarray, "element element"]

    @cached_property
    def asymmetry(self) -> Float[np.ndarray, "element element"]:
        """The part of `by_answer` that no function of g can give.

        Given y = a·b and c, g runs over the conjugates of c·y⁻¹. So the part that one can give is the mean of
        `by_answer` over the pairs (y, c) whose c·y⁻¹ are conjugate, and that is a function of `by_gap`.
        """
        group = self.group
        quotients = group.table[:, group.inverse].T  # [y, c] is c·y⁻¹
        conjugates = group.table[group.table, group.inverse[:, None]]  # [h, g] is h·g·h⁻¹
        class_means = self.by_gap[conjugates].mean(axis=0)
        return self.by_answer - class_means[quotients]

    def share(self, part: Float[np.ndarray, "..."]) -> float:
        """The share of the logits' variance in a part whose entries are all equally common in the table."""
        return float(np.mean(np.square(part))) / (self.square or 1)


def _measure(reader: Reader) -> LogitMeans:
    group = reader.task.group
    order = group.order
    square = 0.0
    by_a = np.zeros((order, order))
    by_b = np.zeros((order, order))
    by_answer = np.zeros((order, order))
    by_b_and_quotient = np.zeros((order, order))  # [b, x] holds the class c = a·x

    for rows, (logits,) in reader.chunks([names.LOGITS]):
        centred = logits - logits.mean(dim=1, keepdim=True)
        grid = rearrange(centred, "(a b) c -> a b c", b=order)
        a_values = first_factors(reader.task, rows)
        a_times = torch.tensor(group.table[a_values]).to(grid.device)
        square += float(centred.square().sum())
        by_a[a_values] = grid.sum(dim=1).cpu().numpy()
        by_b += grid.sum(dim=0).cpu().numpy()
        by_answer += grid.new_zeros(order, order).index_add_(0, a_times.flatten(), centred).cpu().numpy()
        classes = repeat(a_times, "a x -> a b x", b=order)
        by_b_and_quotient += grid.gather(2, classes).sum(dim=0).cpu().numpy()

    inputs = order**2
    by_gap = by_b_and_quotient[np.arange(order), group.table].sum(axis=1)  # c = a·g·b, so x = g·b
    bias = by_b.sum(axis=0) / inputs
    return LogitMeans(
        group=group,
        square=square / (inputs * order),
        by_gap=by_gap / inputs,
        bias=bias,
        by_factor=np.stack([by_a, by_b]) / order - bias,
        by_answer=by_answer / order - bias,
    )


def logit_means(analysis: Analysis) -> LogitMeans:
    """The means for a product of two, from one pass over the table that the analysis keeps."""
    return analysis.shared("logit means", lambda: _measure(analysis.reader))
