"""Keeping an MLP's first layer in a part for each group, in a mixture with shared tokens.

The token that names the group only adds a bias to each neuron. Left to learn that bias, a neuron leaks into the other
groups and helps to memorise them. And a small group is content with the features that a large one has paid for,
though they are the wrong functions of its tokens. Either way it never generalises. So each group gets its own neurons
and its own features of the embedding.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.models import Architecture, Weights
from mechdihedral.tasks import Mixture, Task

OFF = 30.0  # how far below zero a neuron is put on another group's inputs; several times a usual preactivation


class FirstLayer(NamedTuple):
    """Views of an MLP's first weights, by the token's position. The last position holds the group's name."""

    embedding: Float[Tensor, "*seed position token model"]
    matrix: Float[Tensor, "*seed position model neuron"]

    @classmethod
    def of(cls, weights: Weights) -> Self:
        """From weights under their usual names."""
        embedding = weights["embed.W_E"].detach()
        return cls(embedding, weights["blocks.0.mlp.W_in"].detach().unflatten(0, (len(embedding), -1)))

    @contextmanager
    def kept_apart(self) -> Iterator[None]:
        """After a step of the optimiser, put back the names' weights, and the zeros between the groups' parts."""
        of_names = [weight.select(-3, -1) for weight in self]
        before = [weight.clone() for weight in of_names]
        connected = self.matrix != 0
        yield
        self.matrix.mul_(connected)
        for weight, values in zip(of_names, before, strict=True):
            weight.copy_(values)


def can_separate(task: Task, architecture: Architecture) -> bool:
    """Whether a token names the group, and can switch the first layer's neurons off."""
    if not (isinstance(task, Mixture) and task.shared_tokens):
        return False
    has_room = len(task.members) <= min(architecture.d_model, architecture.width)
    return has_room and architecture.kind == "mlp" and architecture.activation != "quadratic"


def separated(weights: Weights, task: Task) -> Weights:
    """A copy of an MLP's weights, with its features and its first neurons dealt out among the groups in turn."""
    assert isinstance(task, Mixture)
    copied = {name: weight.clone() for name, weight in weights.items()}
    embedding, matrix = FirstLayer.of(copied)
    count = len(task.members)
    feature_owners, neuron_owners = (torch.arange(size) % count for size in matrix.shape[1:])
    same_owner = feature_owners[:, None] == neuron_owners
    matrix *= same_owner * count**0.5  # a neuron has fewer inputs, and keeps its variance

    # A name's pull is spread over its features, since one huge feature would make the rest look weak enough to retire.
    size = (OFF * count / len(feature_owners)) ** 0.5
    matrix[-1] = -size * ~same_owner
    embedding[-1] = 0
    for group, placement in enumerate(task.placements.values()):
        (name,) = placement.suffix
        embedding[-1, name, feature_owners == group] = size
    return copied
