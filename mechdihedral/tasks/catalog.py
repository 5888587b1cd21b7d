"""The tasks on offer."""

import os
import re
from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from mechdihedral import groups
from mechdihedral.files import PathLike
from mechdihedral.groups.axioms import check_order
from mechdihedral.tasks.randomness import seeded
from mechdihedral.tasks.task import Task

TableLike = PathLike | np.ndarray | Tensor | Sequence[Sequence[int]]
TaskLike = Task | groups.Group | TableLike  # a string is a name or a path


def from_group(group: groups.Group, *, length: int = 2) -> Task:
    """Multiplication in any group.

    Args:
        group: Its table gives the answers.
        length: The number of factors.
    """
    return Task(group.name, group, group.table, length)


def dihedral(n: int, *, length: int = 2) -> Task:
    """Multiplication in D_n, of order 2n.

    Args:
        n: The number of rotations, from 2 up.
        length: The number of factors.
    """
    return from_group(groups.Dihedral(n), length=length)


def cyclic(n: int, *, length: int = 2) -> Task:
    """Multiplication in C_n: addition mod n.

    Args:
        n: The modulus, from 2 up.
        length: The number of factors.
    """
    return from_group(groups.Cyclic(n), length=length)


def symmetric(n: int, *, length: int = 2) -> Task:
    """Multiplication in S_n, in lexicographic order.

    Args:
        n: The number of points, from 2 to 6.
        length: The number of factors.
    """
    return from_group(groups.PermutationGroup(n, even=False), length=length)


def alternating(n: int, *, length: int = 2) -> Task:
    """Multiplication in A_n, in lexicographic order.

    Args:
        n: The number of points, from 3 to 6.
        length: The number of factors.
    """
    return from_group(groups.PermutationGroup(n, even=True), length=length)


def dicyclic(n: int, *, length: int = 2) -> Task:
    """Multiplication in Dic_n, of order 4n. Dic_2 is the quaternion group.

    Args:
        n: From 2 up.
        length: The number of factors.
    """
    return from_group(groups.dicyclic(n), length=length)


def from_table(table: TableLike, names: Iterable[str] | None = None, *, length: int = 2) -> Task:
    """Multiplication in any group, given its table.

    Args:
        table: A square of indices, in which `table[a][b]` is a·b, or the path of a file for `groups.read_table`.
        names: The names of a square's elements.
        length: The number of factors.

    Raises:
        InputError: The table is no group's.
    """
    if isinstance(table, str | os.PathLike):
        return from_group(groups.read_table(table), length=length)
    return from_group(groups.from_table(table, names), length=length)


def random_table(size: int, *, seed: int = 0, length: int = 2) -> Task:
    """The negative control of B.3.5, in which each product is drawn independently.

    The probes read it against the dihedral group of that order, or the cyclic one where there is none.

    Args:
        size: The number of elements.
        seed: Of the table.
        length: The number of factors.
    """
    name = f"random{size}:{seed}" if seed else f"random{size}"
    check_order(name, size)
    has_dihedral = size % 2 == 0 and size > 2
    group = groups.Dihedral(size // 2) if has_dihedral else groups.Cyclic(size)
    table = seeded(seed, "table").integers(size, size=(size, size))
    return Task(name, group, table, length)


def parse(name: str, *, length: int = 2) -> Task:
    """The task with a name.

    Args:
        name: A group such as `D18` or `C3xS3`, the path of a table file, or `random36` (`random36:7` for the
            table of seed 7).
        length: The number of factors.

    Raises:
        InputError: Nothing has that name.

    Example:
        >>> import mechdihedral as md
        >>> md.tasks.parse("d18").size
        1296
    """
    random = re.fullmatch(r"random_?(?P<size>\d{1,18})(?::(?P<seed>\d{1,18}))?", name.strip().lower())
    if random:
        return random_table(int(random["size"]), seed=int(random["seed"] or 0), length=length)
    return from_group(groups.parse(name), length=length)


def resolve(task: TaskLike) -> Task:
    """A task from a task, a group, a name, a table or the path of one.

    Args:
        task: Any of those. Anything but a task gives products of two.

    Raises:
        InputError: It names no task, or is no group's table.
    """
    if isinstance(task, Task):
        return task
    if isinstance(task, groups.Group):
        return from_group(task)
    if isinstance(task, str):
        return parse(task)
    return from_table(task)
