"""The scores that a run's history is made of."""

import numpy as np
import torch
from jaxtyping import Bool

from mechdihedral.tasks import Task, seeded
from mechdihedral.training.batches import batches
from mechdihedral.training.passes import Pass

WATCHED_ROWS = 256  # of each side of the split; the last entry of a round uses them all


class Watch:
    """A fixed sample of each seed's training rows and test rows, as one batch."""

    def __init__(self, task: Task, kind: str, train_masks: Bool[np.ndarray, "seed row"], device: torch.device) -> None:
        sides = []
        for masks in (train_masks, ~train_masks):
            rows = np.stack([np.flatnonzero(mask) for mask in masks])
            picks = seeded(0, "history").choice(rows.shape[1], min(WATCHED_ROWS, rows.shape[1]), replace=False)
            sides.append(rows[:, picks])
        self.batch = next(batches(task, kind, np.hstack(sides)[None], device))
        self._sides = {"train": slice(sides[0].shape[1]), "test": slice(sides[0].shape[1], None)}

    def scores(self, forward: Pass) -> list[dict[str, float]]:
        """Each seed's loss and accuracy on each side."""
        logits = forward(self.batch)
        labels = forward.indices.labels.view(len(logits), -1, 1)
        losses, right = -logits.log_softmax(2).gather(2, labels), (logits.argmax(2, keepdim=True) == labels).double()
        columns = {
            f"{side}_{measure}": values[:, rows].mean((1, 2)).tolist()
            for side, rows in self._sides.items()
            for measure, values in (("loss", losses), ("accuracy", right))
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
