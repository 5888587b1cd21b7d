"""Keeping an MLP's neurons to one group each, in a mixture with shared tokens.

The token that names the group only adds a bias to each neuron. Left to learn that bias, a neuron leaks into the other
groups and helps to memorise them, and a small group then never generalises. So the bias is set, and held.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from mechdihedral.models import Architecture, Weights
from mechdihedral.tasks import Mixture, Task

OFF = 30.0  # how far below zero a neuron is put on another group's inputs; preactivations stay under 10


def can_separate(task: Task, architecture: Architecture) -> bool:
    """Whether a token names the group, and can switch the first layer's neurons off."""
    if not (isinstance(task, Mixture) and task.shared_tokens):
        return False
    has_room = len(task.members) <= min(architecture.d_model, architecture.width)
    return has_room and architecture.kind == "mlp" and architecture.activation != "quadratic"


def name_weights(weights: Weights) -> list[Tensor]:
    """Views of the names' embedding, and of the rows of the first matrix that read it."""
    embedding = weights["embed.W_E"].detach()[-1]
    d_model = embedding.shape[-1]
    return [embedding, weights["blocks.0.mlp.W_in"].detach()[-d_model:]]


def separated(weights: Weights, task: Task) -> Weights:
    """A copy of an MLP's weights in which each neuron is off for every group but one."""
    assert isinstance(task, Mixture)
    copied = {name: weight.clone() for name, weight in weights.items()}
    embedding, matrix = (weight.zero_() for weight in name_weights(copied))
    count = len(task.members)
    owners = torch.arange(matrix.shape[1]) % count
    for group, placement in enumerate(task.placements.values()):
        (name,) = placement.suffix
        # Spread over many features, since one huge feature would make the rest look weak enough to retire.
        features = torch.arange(group, len(matrix), count)
        size = (OFF / len(features)) ** 0.5
        embedding[name, features] = size
        matrix[features] = torch.where(owners == group, 0, -size)
    return copied


@contextmanager
def held(weights: Iterable[Tensor]) -> Iterator[None]:
    """Undo whatever a block does to some weights."""
    before = [(weight, weight.clone()) for weight in weights]
    yield
    for weight, values in before:
        weight.copy_(values)
