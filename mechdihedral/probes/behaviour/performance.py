"""Accuracy, loss and margin over the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral.hooks import Reader, names
from mechdihedral.notes import percent
from mechdihedral.probes.core.analysis import Analysis, Source
from mechdihedral.results import Result

MEASURES = ("accuracy", "loss", "margin")


def row_scores(logits: Float[Tensor, "row answer"], labels: Int[Tensor, " row"]) -> Float[Tensor, "3 row"]:
    """MEASURES for each row. The margin is the right logit less the best wrong one; a tie counts as wrong."""
    labels = labels.to(logits.device)[:, None]
    shifted = logits.log_softmax(1)
    right = shifted.gather(1, labels)[:, 0]
    margin = right - shifted.scatter_(1, labels, -torch.inf).amax(1)
    return torch.stack([(margin > 0).float(), -right, margin])


class Tally:
    """Sums of MEASURES over the training rows and the test rows."""

    def __init__(self, reader: Reader) -> None:
        run = reader.model.run
        self.task = reader.task
        self.train_mask: Bool[np.ndarray, " row"] | None = run.train_mask if run else None
        self.sums = np.zeros((2, len(MEASURES)))

    def add(self, rows: slice, logits: Float[Tensor, "row answer"]) -> None:
        scores = row_scores(logits, self.task.labels[rows]).cpu().numpy()
        self.sums[0] += scores.sum(axis=1, dtype=np.float64)
        if self.train_mask is not None:
            self.sums[1] += scores[:, self.train_mask[rows]].sum(axis=1, dtype=np.float64)

    def means(self) -> dict[str, float]:
        """Over the whole table and, where the split is known, over each side of it."""
        means = {"": self.sums[0] / self.task.size}
        if self.train_mask is not None:
            train = self.train_mask.sum()
            means |= {"train_": self.sums[1] / train, "test_": (self.sums[0] - self.sums[1]) / (self.task.size - train)}
        return {side + name: float(means[side][i]) for i, name in enumerate(MEASURES) for side in means}


def score(reader: Reader) -> dict[str, float]:
    tally = Tally(reader)
    for rows, (logits,) in reader.chunks([names.LOGITS]):
        tally.add(rows, logits)
    return tally.means()


def readable(scores: dict[str, float]) -> dict[str, Any]:
    """For printing: each side of the split where that is known, and else the whole table."""
    return {
        name.replace("_", " "): percent(value) if name.endswith("accuracy") else value
        for name, value in scores.items()
        if ("_" in name) == ("train_accuracy" in scores)
    }


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Performance(Result):
    scores: dict[str, float]

    @property
    def accuracy(self) -> float:
        return self.scores["accuracy"]

    @property
    def brief(self) -> str:
        if "train_accuracy" not in self.scores:
            return f"{percent(self.accuracy)} of the table"
        return ", ".join(f"{side} {percent(self.scores[f'{side}_accuracy'])}" for side in ("train", "test"))

    def records(self) -> list[dict[str, Any]]:
        return [self.scores]

    def shown(self) -> list[dict[str, Any]]:
        return [readable(self.scores)]


def performance(source: Source) -> Performance:
    """Accuracy, loss and margin. Given a model, it measures under whatever hooks are active."""
    reader = Analysis.of(source).reader
    return Performance(title=f"Performance: {reader.task}", notes=reader.notes, scores=score(reader))
