"""A multiplication task: every input, its answer, and seeded splits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.groups import MAX_ORDER, Element, Group

MAX_LENGTH = 5
MAX_ROWS = MAX_ORDER**2


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """Predict the product of `length` elements under `table`.

    `group` is what the probes analyse against. `table` is that group's, except in the random control.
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
        return self.group.order

    @property
    def size(self) -> int:
        """The number of inputs."""
        return self.order**self.length

    @property
    def is_group(self) -> bool:
        return self.table is self.group.table

    @cached_property
    def tokens(self) -> Int[Tensor, "row position"]:
        """Every input, row-major: (a, b) is row a·|G| + b."""
        return torch.cartesian_prod(*[torch.arange(self.order)] * self.length)

    @cached_property
    def labels(self) -> Int[Tensor, " row"]:
        products = np.arange(self.order)
        for _ in range(self.length - 1):
            products = self.table[products].ravel()
        return torch.tensor(products, dtype=torch.long)

    def rows(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, " batch"]:
        """The row of each input. Tokens after the factors, such as "=", are ignored."""
        places = self.order ** torch.arange(self.length - 1, -1, -1, device=tokens.device)
        return (tokens[:, : self.length] * places).sum(dim=1)

    def encode(self, *elements: Element) -> Int[Tensor, "1 position"]:
        """One input as a batch of tokens, from indices or names."""
        if len(elements) != self.length:
            raise InputError(f"{self} takes {self.length} elements, not {len(elements)}.")
        return torch.tensor([[self.group.element(element) for element in elements]])

    def with_equals(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, "batch _"]:
        """The tokens followed by "=", which is |G|."""
        return torch.nn.functional.pad(tokens, (0, 1), value=self.order)

    def same_table(self, other: "Task") -> bool:
        return np.array_equal(self.table, other.table)

    def sample(self, most: int) -> Int[np.ndarray, " _"]:
        """A fixed choice of rows."""
        return sample(self.size, most)

    def train_size(self, train_fraction: float) -> int:
        """The number of training rows. Each side of the split gets at least one."""
        if not 0 < train_fraction < 1:
            raise InputError(f"train_fraction must lie between 0 and 1, not {train_fraction}.")
        return min(max(int(self.size * train_fraction), 1), self.size - 1)

    def split(self, seed: int, train_fraction: float = 0.9) -> Bool[np.ndarray, " row"]:
        """Which rows are for training."""
        return seeded(seed, "split").permutation(self.size) < self.train_size(train_fraction)


def seeded(seed: int, purpose: str) -> np.random.Generator:
    """A random stream for one purpose, independent of the seed's other streams and of global state."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"A seed is a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng([*purpose.encode(), seed])


def sample(count: int, most: int) -> Int[np.ndarray, " _"]:
    """All of range(count), or a fixed sample of `most`, in order."""
    return np.arange(count) if count <= most else np.sort(seeded(0, "sample").choice(count, most, replace=False))
