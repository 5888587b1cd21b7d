"""A multiplication task: every input, its answer, and seeded splits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.groups import MAX_ORDER, Element, Group
from mechdihedral.tasks.randomness import sample, seeded

MAX_LENGTH = 5
MAX_ROWS = MAX_ORDER**2


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """Predict the product of `length` elements under `table`, taken from the left.

    Attributes:
        name: What results call the task.
        group: What the probes analyse against.
        table: `table[a, b]` is the answer for (a, b). It is the group's own, except in the random control.
        length: The number of factors.

    Example:
        >>> import mechdihedral as md
        >>> task = md.tasks.cyclic(3)
        >>> task.tokens[5], task.labels[5]
        (tensor([1, 2]), tensor(0))
    """

    name: str
    group: Group
    table: Int[np.ndarray, "element element"]
    length: int = 2

    def __post_init__(self) -> None:
        if not isinstance(self.length, int) or not 2 <= self.length <= MAX_LENGTH:
            raise InputError(f"A product has 2 to {MAX_LENGTH} elements, not {self.length!r}.")
        if self.size > MAX_ROWS:
            raise InputError(
                f"{self} has {self.size:,} inputs; the limit is {MAX_ROWS:,}. Use a smaller group or a shorter product."
            )

    def __repr__(self) -> str:
        return self.name if self.length == 2 else f"{self.name} (products of {self.length})"

    @property
    def order(self) -> int:
        """The number of elements, |G|."""
        return self.group.order

    @property
    def size(self) -> int:
        """The number of inputs."""
        return self.order**self.length

    @property
    def is_group(self) -> bool:
        """Whether the answers are the group's products."""
        return self.table is self.group.table

    @cached_property
    def tokens(self) -> Int[Tensor, "row position"]:
        """Every input, row-major: (a, b) is row a·|G| + b."""
        return all_inputs(self.order, self.length)

    @cached_property
    def labels(self) -> Int[Tensor, " row"]:
        """The answer for each row of `tokens`."""
        products = np.arange(self.order)
        for _ in range(self.length - 1):
            products = self.table[products].ravel()
        return torch.tensor(products, dtype=torch.long)

    def rows(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, " batch"]:
        """The row of each input. Tokens after the factors, such as "=", are ignored."""
        exponents = torch.arange(self.length - 1, -1, -1, device=tokens.device)
        factors = tokens[:, : self.length]
        return (factors * self.order**exponents).sum(dim=1)

    def encode(self, *elements: Element) -> Int[Tensor, "1 position"]:
        """One input as a batch of tokens.

        Args:
            elements: The factors, as indices or names.

        Raises:
            InputError: There are too few or too many, or one is no element.
        """
        if len(elements) != self.length:
            raise InputError(f"{self} takes {self.length} elements, not {len(elements)}.")
        return torch.tensor([[self.group.element(element) for element in elements]])

    def with_equals(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, "batch _"]:
        """The tokens followed by "=", which is |G|."""
        return torch.nn.functional.pad(tokens, (0, 1), value=self.order)

    def same_table(self, other: "Task") -> bool:
        """Whether two tasks multiply alike, whatever their names and lengths."""
        return np.array_equal(self.table, other.table)

    def sample(self, most: int) -> Int[np.ndarray, " _"]:
        """Every row, or a fixed choice of `most`."""
        return sample(self.size, most)

    def train_size(self, train_fraction: float) -> int:
        """The number of training rows. Each side of the split gets at least one."""
        if not 0 < train_fraction < 1:
            raise InputError(f"train_fraction must lie between 0 and 1, not {train_fraction}.")
        wanted = int(self.size * train_fraction)
        return min(max(wanted, 1), self.size - 1)

    def split(self, seed: int, train_fraction: float = 0.9) -> Bool[np.ndarray, " row"]:
        """Draw the training rows.

        Args:
            seed: The same seed gives the same split.
            train_fraction: The share of the rows to train on.

        Returns:
            For each row, whether it is for training.
        """
        places = seeded(seed, "split").permutation(self.size)
        return places < self.train_size(train_fraction)


def all_inputs(order: int, length: int) -> Int[Tensor, "row position"]:
    """Every sequence of `length` tokens below `order`, row-major."""
    return torch.cartesian_prod(*[torch.arange(order)] * length)
