"""The tasks on offer."""

import os
import re
from collections.abc import Iterable
from typing import Any

from mechdihedral import groups
from mechdihedral.tasks.task import Task, seeded


def from_group(group: groups.Group, *, length: int = 2) -> Task:
    return Task(group.name, group, group.table, length)


def dihedral(n: int, *, length: int = 2) -> Task:
    """D_n, of order 2n."""
    return from_group(groups.Dihedral(n), length=length)


def cyclic(n: int, *, length: int = 2) -> Task:
    """C_n: addition mod n."""
    return from_group(groups.Cyclic(n), length=length)


def symmetric(n: int, *, length: int = 2) -> Task:
    """S_n, in lexicographic order."""
    return from_group(groups.PermutationGroup(n, even=False), length=length)


def alternating(n: int, *, length: int = 2) -> Task:
    """A_n, in lexicographic order."""
    return from_group(groups.PermutationGroup(n, even=True), length=length)


def dicyclic(n: int, *, length: int = 2) -> Task:
    """Dic_n, of order 4n. Dic_2 is the quaternion group."""
    return from_group(groups.dicyclic(n), length=length)


def from_table(table: Any, names: Iterable[str] | None = None, *, length: int = 2) -> Task:
    """Any group, from its multiplication table: an array of indices, or the path of a .csv or .npy file."""
    if isinstance(table, str | os.PathLike):
        return from_group(groups.read_table(table), length=length)
    return from_group(groups.from_table(table, names), length=length)


def random_table(size: int, *, seed: int = 0, length: int = 2) -> Task:
    """The negative control of B.3.5: `size` elements, each product drawn independently.

    The probes read it against the dihedral group of that order, or the cyclic one where there is none.
    """
    group = groups.Dihedral(size // 2) if size % 2 == 0 and size > 2 else groups.Cyclic(size)
    table = seeded(seed, "table").integers(size, size=(size, size))
    return Task(f"random{size}" + (f":{seed}" if seed else ""), group, table, length)


def parse(name: str, *, length: int = 2) -> Task:
    """The task called `name`: a group such as `D18`, or `random36` (`random36:7` for table seed 7)."""
    if match := re.fullmatch(r"random_?(\d{1,18})(?::(\d{1,18}))?", name.strip().lower()):
        return random_table(int(match[1]), seed=int(match[2] or 0), length=length)
    return from_group(groups.parse(name), length=length)


def resolve(task: Any) -> Task:
    """A task from a task, a group, a name, a table or the path of one."""
    if isinstance(task, Task):
        return task
    if isinstance(task, groups.Group):
        return from_group(task)
    return parse(task) if isinstance(task, str) else from_table(task)
