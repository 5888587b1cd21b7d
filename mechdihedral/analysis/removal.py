"""Whether a model that has learned its product needs one of its layers."""

import numpy as np
import torch
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.passes import run
from mechdihedral.core.reading import Reader
from mechdihedral.tasks.randomness import sample
from mechdihedral.tasks.scoring import margins

MOST_INPUTS = 2048
LEARNED = 0.5  # the accuracy on held-out rows below which a model has not learned the product
BROKEN = 0.9  # of that accuracy: a model that keeps less without a layer needs it


def cost_of_removal(reader: Reader, hook: str) -> tuple[float, float] | None:
    """The accuracy with and without a layer, where holding it at its mean breaks a model of the product.

    It is scored on held-out rows or, where none are known, on the table. A memoriser has nothing there to break.

    Args:
        reader: Of the model.
        hook: The layer's activations.

    Returns:
        The two accuracies, or None if the model has not learned a product, or does not need the layer.

    Raises:
        Stale: If the reader's cache is not what the model gives now.
    """
    task = reader.task
    if task.is_random or task.fault is not None:
        return None
    reader.require_model("Removing a layer")
    trained_on = reader.model.train_mask
    rows = np.arange(task.size) if trained_on is None or trained_on.all() else np.flatnonzero(~trained_on)
    chosen = torch.from_numpy(rows[sample(len(rows), MOST_INPUTS)])

    def accuracy() -> float:
        (logits,) = run(reader.model, [names.LOGITS], task.tokens[chosen])
        return float((margins(logits.cpu(), task.labels[chosen]) > 0).float().mean())

    def hold_at_mean(values: Tensor, hook: nn.Module) -> Tensor:
        return values.mean(dim=0).expand_as(values).clone()

    intact = accuracy()
    if intact < LEARNED:
        return None
    with reader.model.hooks([(hook, hold_at_mean)]):
        removed = accuracy()
    return (intact, removed) if removed < BROKEN * intact else None
