"""All that the training loop and its back ends ask of a task."""

from typing import Protocol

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
