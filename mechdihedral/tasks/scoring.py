"""Accuracy, loss and margin. Every such figure in the package comes from here."""

import math
from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral.tasks.running_products import Running
from mechdihedral.tasks.task import Task

MEASURES = ("accuracy", "loss", "margin")
CHUNK_ROWS = 4096  # inputs that a model is given at once
SAMPLED_ROWS = 8192  # the whole table up to D45
SCORED_TOKENS = 16_384  # of the words that stand for a table, in running products
LOG2_E = 1 / math.log(2)

Scores = dict[str, float]
Forward = Callable[[Tensor], Tensor]  # tokens [row, factor] to logits [row, position, class]


def _right_and_best_wrong(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The right answer's logit, and the best of the others. The right one is overwritten with -inf."""
    answers = labels.to(logits.device).unsqueeze(-1)
    right = logits.gather(-1, answers).squeeze(-1)
    return right, logits.scatter_(-1, answers, -torch.inf).amax(-1)


def margins(logits: Float[Tensor, "*rows answer"], labels: Int[Tensor, "*rows"]) -> Float[Tensor, "*rows"]:
    """The last of `row_scores` alone."""
    right, best_wrong = _right_and_best_wrong(logits.clone(), labels)
    return right - best_wrong


def row_scores(
    logits: Float[Tensor, "*rows answer"], labels: Int[Tensor, "*rows"], *, overwrite: bool = False
) -> Float[Tensor, "3 *rows"]:
    """Each row's `MEASURES`, in that order.

    The margin is the right logit less the best wrong one. A row is right when its margin is positive, so a tie
    counts as wrong. The loss keeps its digits far below 1e-7, where float32's usual formula gives zero.
    With `overwrite` the logits are used up, which saves a copy.
    """
    wrong = logits.detach() if overwrite else logits.detach().clone()
    right, best_wrong = _right_and_best_wrong(wrong, labels)
    margin = right - best_wrong
    # The wrong answers' chances, over the likeliest one's. In place and in base 2, this is quicker than logsumexp.
    odds = wrong.sub_(best_wrong.unsqueeze(-1)).mul_(LOG2_E).exp2_().sum(-1)
    loss = torch.nn.functional.softplus(odds.log() - margin)
    return torch.stack([(margin > 0).to(margin.dtype), loss, margin])


class Tally:
    """Adds up `MEASURES` over a table that arrives in pieces.

    Args:
        task: Gives the right answers.
        train_mask: The training rows, where they are known.
    """

    def __init__(self, task: Task, train_mask: Bool[np.ndarray, " row"] | None = None) -> None:
        self._task = task
        self._train_mask = train_mask
        self._whole = np.zeros(len(MEASURES))
        self._train = np.zeros(len(MEASURES))

    def add(self, rows: slice, logits: Float[Tensor, "row answer"], *, overwrite: bool = False) -> None:
        """Count the logits of some rows of the table. `overwrite` is as for `row_scores`."""
        scores = row_scores(logits, self._task.labels[rows], overwrite=overwrite).cpu().numpy()
        self._whole += scores.sum(axis=1, dtype=np.float64)
        if self._train_mask is not None:
            self._train += scores.sum(axis=1, dtype=np.float64, where=self._train_mask[rows])

    def means(self) -> Scores:
        """Such as "loss" for the whole table and, where the split is known, "train_loss" and "test_loss".

        A side of the split that has no rows has no scores.
        """
        sides = {"": (self._whole, self._task.size)}
        if self._train_mask is not None:
            train_rows = int(self._train_mask.sum())
            sides["train_"] = (self._train, train_rows)
            sides["test_"] = (self._whole - self._train, self._task.size - train_rows)
        scores = {}
        for place, measure in enumerate(MEASURES):
            for side, (sums, count) in sides.items():
                if count:
                    scores[side + measure] = float(sums[place] / count)
        return scores


def table_scores(forward: Forward, task: Task, train_mask: Bool[np.ndarray, " row"] | None = None) -> Scores:
    """Run a model over the whole table, and give `Tally.means` of its answers at the last position.

    Running products have no table, and give `word_scores`.
    """
    if isinstance(task, Running):
        return word_scores(forward, task)
    tally = Tally(task, train_mask)
    for start in range(0, task.size, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        with torch.no_grad():
            logits = forward(task.tokens[rows])[:, -1]
        tally.add(rows, logits.float())
    return tally.means()


def word_scores(forward: Forward, task: Running) -> Scores:
    """The mean `MEASURES` over every position of some fixed words, which are drawn apart from any training words.

    There is no split, so each measure's "train_" and "test_" are the same as the measure.
    """
    tokens, labels = task.sample(SCORED_TOKENS // task.length)
    with torch.no_grad():
        logits = forward(tokens)
    means = row_scores(logits.float(), labels).double().mean(dim=(1, 2)).tolist()
    sides = ("", "train_", "test_")
    return {side + measure: mean for measure, mean in zip(MEASURES, means, strict=True) for side in sides}


def sampled_accuracy(forward: Forward, task: Task) -> float:
    """A quick accuracy, for choosing between readings of a model: exact on a small table, and sampled on a large."""
    rows = task.some_rows(SAMPLED_ROWS)
    with torch.no_grad():
        logits = forward(task.tokens[rows])[:, -1]
    right = margins(logits.float(), task.labels[rows]) > 0
    return float(right.double().mean())
