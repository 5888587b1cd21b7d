"""All that the training loop and its back ends ask of a task."""

from typing import NamedTuple, Protocol

import torch
from jaxtyping import Int
from torch import Tensor


class Examples(Protocol):
    """A table of inputs and targets, on the CPU. Whatever depends on a group is decided by the recipe."""

    @property
    def tokens(self) -> Int[Tensor, "row position"]:
        """The inputs."""

    @property
    def labels(self) -> Int[Tensor, " row"]:
        """The class that each input should get."""


class Table(NamedTuple):
    """`Examples` that belong to no task."""

    tokens: Int[Tensor, "row position"]
    labels: Int[Tensor, " row"]


def ending_in(token: int, examples: Examples) -> Examples:
    """The same examples, with one more token at the end of each input."""
    return Table(torch.nn.functional.pad(examples.tokens, (0, 1), value=token), examples.labels)
