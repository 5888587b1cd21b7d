"""A model as a file describes it, before TransformerLens is loaded."""

from dataclasses import dataclass
from typing import Any

import torch

from mechdihedral import models
from mechdihedral.errors import NotFinite
from mechdihedral.models import Architecture, Weights
from mechdihedral.runs import Run
from mechdihedral.tasks import Task


@dataclass(frozen=True)
class Stored:
    task: Task
    architecture: Architecture
    weights: Weights
    run: Run | None = None
    notes: tuple[str, ...] = ()

    def build(self, device: str | torch.device = "cpu") -> Any:
        model = models.build(self.task, self.architecture, self.weights, device=device)
        model.run, model.notes = self.run, self.notes
        return model


def check_finite(weights: Weights, whose: str) -> None:
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise NotFinite(f"{whose} has NaN or infinite weights in {name}: the run diverged. Train at a lower rate.")
