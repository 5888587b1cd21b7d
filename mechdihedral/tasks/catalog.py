"""The tasks on offer."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from mechdihedral import groups
from mechdihedral._util.files import PathLike
from mechdihedral.errors import InputError
from mechdihedral.groups.axioms import NotAGroup, check_order
from mechdihedral.groups.group import Element
from mechdihedral.groups.parsing import is_path
from mechdihedral.tasks import isotopy, operations
from mechdihedral.tasks.mixtures import SHARED, Mixture
from mechdihedral.tasks.randomness import seeded
from mechdihedral.tasks.relabelling import Operation
from mechdihedral.tasks.running_products import DEFAULT_LENGTH, SUFFIX, Running, generators_of
from mechdihedral.tasks.task import Task

TableLike = PathLike | np.ndarray | Tensor | Sequence[Sequence[int]]
TaskLike = Task | groups.Group | TableLike  # a string is a name or a path

RANDOM = re.compile(r"random_?(?P<size>\d{1,18})(?::(?P<seed>\d{1,18}))?", re.IGNORECASE)
RESIDUES = re.compile(r"U_?(\d{1,18})|Z_?(\d{1,18})\*", re.IGNORECASE)
WITH_OPERATION = re.compile(r"(?P<name>.+?)(?::| ?\()(?P<operation>a ?[*+/\\-] ?b)\)?")  # "D18:a/b" or "D18 (a/b)"
RUNNING = re.compile(rf"(?P<group>.+){SUFFIX}(?:\((?P<generators>.+)\))?", re.IGNORECASE)
OUTER_COMMA = re.compile(r",(?![^()]*\))")  # between two elements, and not inside one's name
PLUS = re.compile(r"(?<![:(]a)\+")  # between a mixture's members, and not in the operation a+b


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


def from_table(table: TableLike, names: Iterable[str] | None = None, *, length: int = 2, as_is: bool = False) -> Task:
    """The task of any table: a group's, a group's under other labels, or no group's.

    A table that is no group's under any labels can still be trained on. Its `notes` say what the probes lose.

    Args:
        table: A square of indices, in which `table[a][b]` is a·b, or the path of a file for `groups.read_table`.
        names: The names of a square's elements.
        length: The number of factors.
        as_is: Whether to accept a table that is a Latin square but for a few cells, which are usually typos.

    Raises:
        InputError: It is no square of its own elements, or seems to hold a typo.

    Example:
        >>> import mechdihedral as md
        >>> md.tasks.from_table([[0, 2, 1], [1, 0, 2], [2, 1, 0]]).operation
        'a/b'
    """
    is_file = isinstance(table, str | os.PathLike)
    try:
        group = groups.read_table(table) if isinstance(table, str | os.PathLike) else groups.from_table(table, names)
    except NotAGroup as error:
        if error.square is None:
            raise
        if isotopy.looks_mistyped(error.square[0]) and not as_is:
            raise NotAGroup(
                f"{error} That looks like a typo: {isotopy.why_not(*error.square)}. Mend it or, if it is meant, "
                "pass as_is=True to tasks.from_table."
            ) from None
        name = Path(str(table)).stem if is_file else "table"
        return operations.of_square(name, *error.square).with_length(length)
    return from_group(group, length=length)


def mixture(*members: TaskLike, shared_tokens: bool = False) -> Mixture:
    """Several groups in one task, to be learned by one model. `model.view(name)` then gives each group's part.

    Args:
        *members: Two or more tasks, groups, names or tables.
        shared_tokens: Whether every group numbers its elements from 0, and a third token names the group.
            Otherwise each group has tokens and classes of its own.

    Raises:
        InputError: There are fewer than two, one is not a table on two elements, or they are too large together.

    Example:
        >>> import mechdihedral as md
        >>> task = md.tasks.mixture("D3", "C4")
        >>> task, task.size, task.encode("C4", "r", "r^2")
        (D3+C4, 52, tensor([[7, 8]]))
    """
    return Mixture([resolve(member) for member in members], shared_tokens=bool(shared_tokens))


def running(group: TaskLike, *, length: int = DEFAULT_LENGTH, generators: Iterable[Element] | None = None) -> Running:
    """Running products: read a word x₁, x₂, … and answer x₁⋯xₜ at every position. Its name is `S4:running`.

    Args:
        group: A group, its name or its table.
        length: Of the words that are sampled and trained on, from 2 to 4096.
        generators: The elements that words are made of. By default, all.

    Raises:
        InputError: It is no group, the length is out of range, or the generators do not generate the group.

    Example:
        >>> import mechdihedral as md
        >>> md.tasks.running("D6", length=64, generators=["r", "s"])
        D6 (running products of 64, in r, s)
    """
    task = resolve(group)
    if isinstance(task, Mixture) or task.table is not task.group.table:
        raise InputError(f"Running products need a group's own product, and {task} is not one; name a group.")
    return Running(task.name, task.group, task.table, length, generators_of(task.group, generators))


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
    table = seeded(seed, "table").integers(size, size=(size, size))
    return Task(name, operations.yardstick(size), table, length)


def parse(name: str, *, length: int | None = None, operation: Operation | str = "a*b") -> Task:
    """The task with a name.

    Args:
        name: A group such as `D18` or `C3xS3`; `U113` for multiplication mod 113; the path of a table file; or
            `random36` (`random36:7` for the table of seed 7). An operation may follow, as in `D18:a/b`. `D18+C36`
            is a mixture, and `D18+C36:shared` one with shared tokens. `S4:running` is running products, and
            `D6:running(r,s)` those of words in r and s.
        length: The number of factors: by default 2, or 16 for running products.
        operation: "a*b"; "a/b" or "a-b" for a·b⁻¹; or "a\\b" for a⁻¹·b. In a mixture it is that of every member.

    Raises:
        InputError: Nothing has that name, or the task cannot have that length or operation.

    Example:
        >>> import mechdihedral as md
        >>> md.tasks.parse("d18").size
        1296
        >>> md.tasks.parse("C5", operation="a-b").table[1].tolist()
        [1, 0, 4, 3, 2]
    """
    name = name.strip()
    if (parts := RUNNING.fullmatch(name)) and not _is_file(name):
        letters = None if parts["generators"] is None else OUTER_COMMA.split(parts["generators"])
        words = running(parts["group"], length=DEFAULT_LENGTH if length is None else length, generators=letters)
        return operations.with_operation(words, operation)
    length = 2 if length is None else length
    members = PLUS.split(name.removesuffix(SHARED))
    if (len(members) == 1 and not name.endswith(SHARED)) or _is_file(name):
        return operations.with_operation(_one_table(name, length), operation)
    if not all(map(str.strip, members)):
        raise InputError(f"The mixture {name!r} lacks a group beside a +; write it as D18+C36.")
    mixed = mixture(*members, shared_tokens=name.endswith(SHARED))
    return operations.with_operation(mixed.with_length(length), operation)


def _is_file(name: str) -> bool:
    """A file's own name may hold a +, or end as an operation does."""
    return is_path(name) and Path(name).expanduser().is_file()


def _one_table(name: str, length: int) -> Task:
    if (parts := WITH_OPERATION.fullmatch(name)) and not _is_file(name):
        return operations.with_operation(_one_table(parts["name"], length), parts["operation"])
    if random := RANDOM.fullmatch(name):
        return random_table(int(random["size"]), seed=int(random["seed"] or 0), length=length)
    if modulus := RESIDUES.fullmatch(name):
        return operations.multiplicative(int(modulus[1] or modulus[2])).with_length(length)
    if is_path(name):
        return from_table(name, length=length)
    return from_group(groups.by_name(name), length=length)


def resolve(task: TaskLike) -> Task:
    """A task from a task, a group, a name, a table or the path of one.

    Args:
        task: Any of those. Anything but a task gives products of two.

    Raises:
        InputError: It names no task, or is no square of its own elements.
    """
    if isinstance(task, Task):
        return task
    if isinstance(task, groups.Group):
        return from_group(task)
    if isinstance(task, str):
        return parse(task)
    return from_table(task)
