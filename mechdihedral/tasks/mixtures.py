"""Several groups in one model."""

import hashlib
import operator
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NoReturn, SupportsIndex

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.errors import InputError, require_choice
from mechdihedral.groups import MAX_ORDER, Element
from mechdihedral.notes import Note
from mechdihedral.tasks.placement import NOT_OURS, Placement
from mechdihedral.tasks.task import MAX_ROWS, Task

SHARED = ":shared"  # ends the name of a mixture whose groups share their tokens


class Mixture(Task):
    """The tables of several groups, one after another, as one task. `tasks.mixture` makes it.

    With separate tokens, each group has its own run of tokens and classes. With shared tokens, every group numbers
    its elements from 0, and a third token names the group.

    Attributes:
        members: Each group's own task, by name.
        shared_tokens: Whether the groups use the same tokens.
        placements: For each member, where its elements lie among the tokens and the classes.
    """

    members: dict[str, Task]
    shared_tokens: bool
    placements: dict[str, Placement]

    def __init__(self, tasks: Sequence[Task], *, shared_tokens: bool) -> None:
        if len(tasks) < 2:
            raise InputError('A mixture has two groups or more, as in mixture("D18", "C36").')
        for task in tasks:
            if isinstance(task, Mixture) or list(task.lengths) != [2]:
                raise InputError(f"Each member of a mixture is one table on two elements, and {task} is not.")
        members = _by_name(tasks)
        ending = SHARED if shared_tokens else ""
        vars(self).update(  # a task is frozen
            name="+".join(members) + ending,
            length=3 if shared_tokens else 2,
            members=members,
            shared_tokens=shared_tokens,
            placements=_placements(members, shared_tokens),
        )
        if self.size > MAX_ROWS or self.order > 2 * MAX_ORDER:
            raise InputError(f"{self} is too large: the limit is {MAX_ROWS:,} inputs. Use fewer or smaller groups.")

    def __repr__(self) -> str:
        return self.name

    def spell(self, tokens: Iterable[SupportsIndex]) -> str:
        """One input in its member's own names, such as "D18: r^2 · s"."""
        row = int(self.rows(torch.tensor([list(map(operator.index, tokens))])))
        name = next(name for name, span in self.spans.items() if row < span.stop)
        member = self.members[name]
        return f"{name}: {member.spell(member.tokens[row - self.spans[name].start])}"

    def with_length(self, length: int) -> Task:
        """Itself, since its groups each take two elements.

        Raises:
            InputError: The length is another.
        """
        if length != 2:
            raise InputError(f"A mixture's groups each take two elements, not {length}; leave out length.")
        return self

    @property
    def label(self) -> str:
        """Its name, which has its members' operations."""
        return self.name

    @property
    def operation(self) -> str:
        """Its members' operation, or all of theirs if they differ."""
        return " ".join(dict.fromkeys(member.operation for member in self.members.values()))

    @property
    def take_a_view(self) -> str:
        """What to do where one group is needed."""
        first = next(iter(self.members))
        return f'take a view, as in model.view("{first}") or --view "{first}"'

    @property
    def group(self) -> NoReturn:  # type: ignore[override]
        """A mixture has no one group."""
        raise InputError(f"{self} is a mixture, and this needs one group; {self.take_a_view}.")

    table = group  # type: ignore[assignment]

    @property
    def order(self) -> int:
        """The number of tokens, which is also that of the classes. A token that names a group is never an answer."""
        return len(self.names)

    @property
    def size(self) -> int:
        """The number of inputs, over all the members."""
        return sum(member.size for member in self.members.values())

    @property
    def is_group(self) -> bool:
        """Whether every member's answers are a group's products."""
        return all(member.is_group for member in self.members.values())

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        """What each token is called. A shared one goes by its number."""
        if self.shared_tokens:
            largest = max(member.order for member in self.members.values())
            return (*map(str, range(largest)), *self.members)
        return tuple(f"{name}:{element}" for name, member in self.members.items() for element in member.names)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The cautions of the members."""
        return tuple(note for member in self.members.values() for note in member.notes if note.is_caution)

    @cached_property
    def digest(self) -> str:
        """A hash of the members' tables, and of whether they share tokens."""
        parts = [member.digest for member in self.members.values()]
        return hashlib.sha256(f"{parts} {self.shared_tokens}".encode()).hexdigest()

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each member's rows of `tokens`, which are in the order of its own."""
        spans = {}
        start = 0
        for name, member in self.members.items():
            spans[name] = slice(start, start + member.size)
            start += member.size
        return spans

    @cached_property
    def tokens(self) -> Int[Tensor, "row position"]:
        """Every input of each member in turn."""
        return torch.cat([self.placements[name].outward(member.tokens) for name, member in self.members.items()])

    @cached_property
    def labels(self) -> Int[Tensor, " row"]:
        """The answer for each row of `tokens`."""
        classes = {name: torch.tensor(placement.classes) for name, placement in self.placements.items()}
        return torch.cat([classes[name][member.labels] for name, member in self.members.items()])

    def rows(self, tokens: Int[Tensor, "batch position"]) -> Int[Tensor, " batch"]:
        """The row of each input.

        Raises:
            InputError: One is no member's input, as when its factors are of different groups.
        """
        rows = torch.full((len(tokens),), NOT_OURS, device=tokens.device)
        for name, member in self.members.items():
            own = self.placements[name].find(tokens)
            rows = torch.where(own[:, 0] == NOT_OURS, rows, self.spans[name].start + member.rows(own))
        if (rows == NOT_OURS).any():
            raise InputError(f"Some of these tokens are no input of {self}; task.tokens and task.encode make them.")
        return rows

    def member(self, name: str) -> str:
        """A member's name as `members` has it. Case and spaces do not matter.

        Raises:
            InputError: There is no such member.
        """
        by_spelling = {_bare(each): each for each in self.members}
        if _bare(name) not in by_spelling:
            require_choice("group of this mixture", name, self.members)
        return by_spelling[_bare(name)]

    def encode(self, *elements: Element) -> Int[Tensor, "1 position"]:
        """One input as a batch of tokens.

        Args:
            elements: A member's name, and then its two factors.

        Raises:
            InputError: They are not those.
        """
        if len(elements) != 3:
            raise InputError(f"An input of {self} is a group's name and two elements; or {self.take_a_view}.")
        name = self.member(str(elements[0]))
        return self.placements[name].outward(self.members[name].encode(*elements[1:]))

    def train_size(self, train_fraction: float) -> int:
        """The number of training rows. Each member gives that share of its own."""
        return sum(member.train_size(train_fraction) for member in self.members.values())

    def split(self, seed: int, train_fraction: float = 0.9) -> Bool[np.ndarray, " row"]:
        """For each row, whether it is for training. Each member has the split that it would have alone."""
        return np.concatenate([member.split(seed, train_fraction) for member in self.members.values()])


def _bare(name: str) -> str:
    """So that "d18:a-b" finds "D18 (a/b)"."""
    spelled = "".join(str(name).lower().split()).replace("a-b", "a/b")
    return re.sub(r"[:()]", "", spelled)


def _by_name(tasks: Sequence[Task]) -> dict[str, Task]:
    """A second D6 is called D6#2."""
    seen: Counter[str] = Counter()
    members = {}
    for task in tasks:
        seen[str(task)] += 1
        count = seen[str(task)]
        member = task if count == 1 else replace(task, name=f"{task.name}#{count}")
        members[str(member)] = member
    return members


def _placements(members: dict[str, Task], shared_tokens: bool) -> dict[str, Placement]:
    first_name_token = max(member.order for member in members.values())
    placements = {}
    start = 0
    for name_token, (name, member) in enumerate(members.items(), start=first_name_token):
        own = np.arange(member.order) + (0 if shared_tokens else start)
        suffix = (name_token,) if shared_tokens else ()
        placements[name] = Placement(name=name, tokens=np.stack([own, own]), classes=own, suffix=suffix)
        start += member.order
    return placements
