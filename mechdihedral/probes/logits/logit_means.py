"""The logits of a whole table, averaged in each way that could explain them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float

from mechdihedral.analysis.analysis import Analysis
from mechdihedral.core.reading import Reader
from mechdihedral.groups import Group
from mechdihedral.probes.logits.performance import logit_pieces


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
    device = next(reader.model.parameters()).device
    table = torch.tensor(group.table, device=device)
    square = 0.0
    # Each entry adds up only |G| numbers, so float32 is enough.
    sums = torch.zeros(4, order, order, device=device)
    of_a, of_b, of_answer, of_b_and_quotient = sums  # in the last, [b, x] holds the class c = a·x

    for rows, logits in logit_pieces(reader):
        centred = (logits - logits.mean(dim=1, keepdim=True)).to(device)
        square += float(torch.linalg.vector_norm(centred, dim=1).square().sum())
        grid = centred.view(-1, order, order)  # [a, b, c], for a few values of a
        firsts = slice(rows.start // order, rows.stop // order)
        of_a[firsts] = grid.sum(dim=1)
        of_b += grid.sum(dim=0)
        of_answer.index_add_(0, table[firsts].flatten(), centred)
        of_b_and_quotient += grid.gather(2, table[firsts, None].expand_as(grid)).sum(dim=0)

    by_a, by_b, by_answer, by_b_and_quotient = sums.cpu().double().numpy()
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
