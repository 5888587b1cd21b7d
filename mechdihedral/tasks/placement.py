"""Where one task's inputs and answers lie among another's tokens and classes."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral.errors import InputError

NOT_OURS = -1


@dataclass(frozen=True, kw_only=True, eq=False)
class Placement:
    """An inner task inside an outer one: a group's product in a relabelled table, or one group of a mixture.

    Attributes:
        name: The inner task's, for messages.
        tokens: At each position, the outer token for each inner one.
        classes: The outer class for each inner one.
        suffix: The outer tokens that follow the factors.
    """

    name: str
    tokens: Int[np.ndarray, "factor token"]
    classes: Int[np.ndarray, " token"]
    suffix: tuple[int, ...] = ()

    @property
    def outer_length(self) -> int:
        """The number of tokens in an outer input."""
        return len(self.tokens) + len(self.suffix)

    def outward(self, inner: Int[Tensor, "*rows factor"]) -> Int[Tensor, "*rows position"]:
        """Inner inputs as outer ones.

        Raises:
            InputError: They are not the inner task's.
        """
        length, order = self.tokens.shape
        if inner.shape[-1:] != (length,) or ((inner < 0) | (inner >= order)).any():
            raise InputError(
                f"Tokens for {self.name} have shape [batch, {length}] and values from 0 to {order - 1}; "
                "the view's task.tokens and task.encode(a, b) make them."
            )
        positions = torch.arange(length, device=inner.device)
        factors = torch.tensor(self.tokens, device=inner.device)[positions, inner]
        suffix = factors.new_tensor(self.suffix).expand(*inner.shape[:-1], -1)
        return torch.cat([factors, suffix], dim=-1)

    def inward(self, outer: Int[Tensor, "*rows position"]) -> Int[Tensor, "*rows factor"]:
        """Outer inputs as inner ones. Any further token, such as "=", is dropped.

        Raises:
            InputError: One of them is no input of the inner task.
        """
        inner = self.find(outer)
        if (inner == NOT_OURS).any():
            raise InputError(
                f"Some of these inputs are not of {self.name}, and a hook on its view reads the tokens; "
                "run that view alone inside the block."
            )
        return inner

    def find(self, outer: Int[Tensor, "*rows position"]) -> Int[Tensor, "*rows factor"]:
        """`inward`, with `NOT_OURS` throughout a row that is no input of the inner task."""
        length, order = self.tokens.shape
        if outer.shape[-1] < self.outer_length:
            return outer.new_full((*outer.shape[:-1], length), NOT_OURS)
        beyond = int(self.tokens.max()) + 1  # stands for every token that is out of range
        inverse = np.full((length, beyond + 1), NOT_OURS)
        np.put_along_axis(inverse, self.tokens, np.arange(order), axis=1)
        factors = outer[..., :length].long().clamp(-1, beyond)
        positions = torch.arange(length, device=outer.device)
        inner = torch.tensor(inverse, device=outer.device)[positions, factors]
        has_suffix = (outer[..., length : self.outer_length] == outer.new_tensor(self.suffix)).all(dim=-1)
        is_ours = has_suffix & (inner != NOT_OURS).all(dim=-1)
        return torch.where(is_ours.unsqueeze(-1), inner, NOT_OURS)
