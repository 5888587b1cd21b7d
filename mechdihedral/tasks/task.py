"""A multiplication task: every input, its answer, and seeded splits."""

import hashlib
import operator
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import SupportsIndex

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.groups import MAX_ORDER, Element, Group
from mechdihedral.notes import Note
from mechdihedral.tasks.placement import Placement
from mechdihedral.tasks.randomness import sample, seeded
from mechdihedral.tasks.relabelling import ISOTOPE, PRODUCT, SIGNS, Relabelling

MAX_LENGTH = 5
MAX_ROWS = MAX_ORDER**2


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """Predict the product of `length` elements under `table`, taken from the left.

    Attributes:
        name: What results call the task.
        group: What the probes analyse against.
        table: `table[a, b]` is the answer for (a, b).
        length: The number of factors.
        relabelling: How `table` follows from the group's, if it is another operation than the product.
        fault: Why a user's `table` is no group's under any labels. `group` is then only a yardstick.
        given: The relabelled task, if this one is its `product`.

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
    _: KW_ONLY
    relabelling: Relabelling | None = None
    fault: str | None = None
    given: "Task | None" = None

    def __post_init__(self) -> None:
        if not isinstance(self.length, int) or not 2 <= self.length <= MAX_LENGTH:
            raise InputError(f"A product has 2 to {MAX_LENGTH} elements, not {self.length!r}.")
        if self.relabelling is not None and self.length != 2:
            raise InputError(f"{self} is a relabelled table, which takes two elements; leave out length.")
        if self.size > MAX_ROWS:
            raise InputError(
                f"{self} has {self.size:,} inputs; the limit is {MAX_ROWS:,}. Use a smaller group or a shorter product."
            )

    def __repr__(self) -> str:
        return self.label if self.length == 2 else f"{self.name} (products of {self.length})"

    @property
    def label(self) -> str:
        """Its name, with its operation if that is a quotient: "D18" or "D18 (a/b)"."""
        return self.name if self.operation in (PRODUCT, ISOTOPE) else f"{self.name} ({self.operation})"

    def with_length(self, length: int) -> "Task":
        """The same table, for products of another number of factors.

        Raises:
            InputError: It cannot have that length.
        """
        return replace(self, length=length)

    @property
    def stem(self) -> str:
        """The task's name in characters that any file name can hold."""
        return self.label.replace(" (a/b)", "-over").replace(" (a\\b)", "-under").replace(":", "-")

    @property
    def operation(self) -> str:
        """One of "a*b", "a/b" and "a\\b", or "a∘b" for any other relabelling of the group's table."""
        return PRODUCT if self.relabelling is None else self.relabelling.operation

    @property
    def names(self) -> tuple[str, ...]:
        """What each token and each class is called. Those of a random table are only numbered."""
        if self.is_random:
            return tuple(map(str, range(self.order)))
        return self.group.names if self.relabelling is None else self.relabelling.names

    @property
    def notes(self) -> tuple[Note, ...]:
        """What every result on this task must be read with."""
        if self.given is not None:
            return self.given.notes
        if self.relabelling is not None:
            return (Note(self.relabelling.describe(self.group), "provenance"),)
        if self.is_random:
            cause = f"{self.name} is a random table, which a model can only memorise"
        elif self.fault is not None:
            cause = f"the table {self.name} is no group's under any labels: {self.fault}"
        else:
            return ()
        text = (
            f"Warning: {cause}. It has no irreps, so clusters, graphs, fits and votes are measured against an "
            "unrelated group of its size, and explain nothing. Accuracy, and ablating or patching neurons by index, "
            "still hold."
        )
        return (Note(text, "caution"),)

    @property
    def order(self) -> int:
        """The number of elements, |G|."""
        return self.group.order

    @property
    def size(self) -> int:
        """The number of inputs."""
        return self.order**self.length

    @property
    def lengths(self) -> range:
        """The numbers of tokens that an input can have."""
        return range(self.length, self.length + 1)

    @property
    def is_group(self) -> bool:
        """Whether the answers are the group's products, under these labels or others."""
        return self.table is self.group.table or self.relabelling is not None

    @property
    def is_random(self) -> bool:
        """Whether it is one of `random_table`'s controls. A user's table of such a name has a group or a `fault`."""
        return self.name.startswith("random") and not self.is_group and self.fault is None

    @cached_property
    def product(self) -> "Task":
        """The plain product that this task relabels, which is what the probes see. Any other task is its own."""
        if self.relabelling is None:
            return self
        return Task(str(self), self.group, self.group.table, given=self)

    @cached_property
    def placement(self) -> Placement | None:
        """Where the elements of `product` lie among this task's tokens and classes, if it is relabelled."""
        if self.relabelling is None:
            return None
        tokens = np.argsort(self.relabelling.factors, axis=1)
        return Placement(name=str(self), tokens=tokens, classes=np.argsort(self.relabelling.answers))

    @cached_property
    def digest(self) -> str:
        """A hash of the table, which tells apart two tables of one name."""
        return hashlib.sha256(self.table.astype("<i2").tobytes()).hexdigest()

    @cached_property
    def tokens(self) -> Int[Tensor, "row position"]:
        """Every input, row-major: (a, b) is row a·|G| + b."""
        return torch.cartesian_prod(*[torch.arange(self.order)] * self.length)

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
            elements: The factors, as indices or names. In multiplication mod p, a number is a residue.

        Raises:
            InputError: There are too few or too many, or one is no element.
        """
        if len(elements) != self.length:
            raise InputError(f"{self} takes {self.length} elements, not {len(elements)}.")
        return torch.tensor([[self._token(element) for element in elements]])

    def element(self, given: Element) -> int:
        """The index of one of the group's elements. In multiplication mod p, a number is a residue.

        Raises:
            InputError: There is no such element.
        """
        labels = self.as_given.relabelling
        if labels is None or labels.modulus is None or not str(given).strip().isdecimal():
            return self.group.element(given)
        return int(labels.answers[self.as_given._token(given)])

    def _token(self, element: Element) -> int:
        labels = self.relabelling
        if labels is None or labels.names == self.group.names:
            return self.group.element(element)
        is_name = isinstance(element, str) or labels.modulus is not None
        if is_name and str(element).strip() in labels.names:
            return labels.names.index(str(element).strip())
        if not is_name and element in range(self.order):
            return operator.index(element)  # type: ignore[arg-type]
        choices = f"a name from {labels.names[0]} to {labels.names[-1]}"
        if labels.modulus is not None:
            choices = f"a residue from 1 to {labels.modulus - 1}; 0 has no inverse, and is left out"
        raise InputError(f"{element!r} is not an element of {self.name}. Give {choices}.")

    @property
    def as_given(self) -> "Task":
        """The task in the user's own labels: `given` if this is its `product`, and otherwise this one."""
        return self.given or self

    def from_given(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, "batch _"]:
        """Inputs of the task that the user gave, as inputs of this one. They differ only in a `product`."""
        if self.given is None or self.given.placement is None:
            return tokens
        return self.given.placement.inward(tokens)

    def given_rows(self) -> Int[np.ndarray, " row"]:
        """For each row, that of the same input in the task that the user gave."""
        if self.given is None or self.given.placement is None:
            return np.arange(self.size)
        return self.given.rows(self.given.placement.outward(self.tokens)).numpy()

    @property
    def sign(self) -> str:
        """What stands between two factors when an input is written out."""
        return SIGNS[self.operation]

    def spell(self, tokens: Iterable[SupportsIndex]) -> str:
        """One input in the user's own names, such as "r^2 / s"."""
        return f" {self.sign} ".join(self.names[token] for token in tokens)

    def with_equals(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, "batch _"]:
        """The tokens followed by "=", which is |G|."""
        return torch.nn.functional.pad(tokens, (0, 1), value=self.order)

    def same_table(self, other: "Task") -> bool:
        """Whether two tasks multiply alike, whatever their names and lengths."""
        return self.digest == other.digest

    def some_rows(self, most: int) -> Int[np.ndarray, " _"]:
        """Every row, or a fixed choice of `most`."""
        return sample(self.size, most)

    def some_inputs(self, most: int) -> Int[Tensor, "row position"]:
        """Every input, or a fixed choice of `most`."""
        return self.tokens[self.some_rows(most)]

    def train_size(self, train_fraction: float) -> int:
        """The number of training rows: all for a fraction of 1, and otherwise at least one on each side."""
        if not 0 < train_fraction <= 1:
            raise InputError(f"train_fraction must be above 0 and at most 1, not {train_fraction}.")
        if train_fraction == 1:
            return self.size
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
