"""Tasks that are not a group's product as it stands: quotients, residues mod p, relabelled tables and other tables."""

import copy
from math import isqrt

import numpy as np
from numpy.typing import ArrayLike

from mechdihedral import groups
from mechdihedral._util.checks import whole_number
from mechdihedral.errors import InputError
from mechdihedral.groups import Group
from mechdihedral.groups.axioms import Table, check_order
from mechdihedral.tasks import isotopy
from mechdihedral.tasks.mixtures import Mixture
from mechdihedral.tasks.relabelling import ISOTOPE, PRODUCT, Operation, Relabelling, operation_named
from mechdihedral.tasks.task import Task


def relabelled(name: str, group: Group, relabelling: Relabelling) -> Task:
    """The task whose table is a group's under a relabelling."""
    return Task(name, group, relabelling.table(group), relabelling=relabelling)


def with_operation(task: Task, operation: str) -> Task:
    """A group's product as it is, or turned into a quotient. In a mixture, each member's.

    Args:
        task: A product of two.
        operation: As for `parse`.

    Raises:
        InputError: There is no such operation, or the task is not a product of two that can be divided.
    """
    chosen = operation_named(operation)
    if chosen in (PRODUCT, task.operation):
        return task
    if isinstance(task, Mixture):
        members = [with_operation(member, chosen) for member in task.members.values()]
        return Mixture(members, shared_tokens=task.shared_tokens)
    if not task.is_group or task.operation != PRODUCT:
        raise InputError(f"The operation {chosen} needs a group's product, and {task} is not one; leave it out.")
    if len(task.lengths) > 1:
        raise InputError(f"The operation {chosen} takes two elements, and {task} takes words; leave it out.")
    if task.length != 2:
        raise InputError(f"The operation {chosen} takes two elements, not {task.length}; leave out length.")
    product = task.relabelling or Relabelling.none(task.group)
    return relabelled(task.name, task.group, product.dividing(task.group, chosen))


def is_odd_prime(number: int) -> bool:
    """Whether `multiplicative` takes a number."""
    return number > 2 and all(number % divisor for divisor in range(2, isqrt(number) + 1))


def multiplicative(p: int, *, operation: Operation = "a*b") -> Task:
    """Multiplication or division mod a prime, which is C_(p−1) under other labels. Its name is `U113`.

    0 has no inverse, and is left out. So token k is the residue k + 1, and `task.encode` takes residues.

    Args:
        p: The modulus.
        operation: "a*b", or "a/b" for division.

    Raises:
        InputError: p is no prime from 3 up.

    Example:
        >>> import mechdihedral as md
        >>> task = md.tasks.multiplicative(7)
        >>> task.group.name, task.names[task.labels[task.rows(task.encode(3, 5))]]
        ('C6', '1')
    """
    p = whole_number("The modulus", p, 0)
    check_order(f"U{p}", p - 1)
    if not is_odd_prime(p):
        raise InputError(f"Multiplication mod p needs a prime from 3 up, not {p}. For other units, give their table.")
    cycles = ([pow(root, exponent, p) for exponent in range(p - 1)] for root in range(2, p))
    powers = next(cycle for cycle in cycles if len(set(cycle)) == p - 1)  # of the least primitive root
    logarithms = np.argsort(powers)
    names = tuple(str(residue) for residue in range(1, p))
    relabelling = Relabelling(factors=np.stack([logarithms, logarithms]), answers=logarithms, names=names, modulus=p)
    return with_operation(relabelled(f"U{p}", groups.Cyclic(p - 1), relabelling), operation)


def isotope(
    group: Group | str,
    *,
    rows: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    symbols: ArrayLike | None = None,
) -> Task:
    """A group's table with its rows, columns and symbols each in an order of its own.

    The answer to (a, b) is the class c for which symbols[c] = rows[a]·columns[b].

    Args:
        group: A group, or its name.
        rows: The element that each first token stands for. By default, itself.
        columns: The same for each second token.
        symbols: The same for each class.

    Raises:
        InputError: One of them does not list each element once.
    """
    found = groups.parse(group) if isinstance(group, str) else group
    everyone = np.arange(found.order)

    def checked(what: str, order: ArrayLike | None) -> np.ndarray:
        listed = everyone if order is None else np.asarray(order)
        if listed.shape != everyone.shape or not np.isin(everyone, listed).all():
            raise InputError(f"{what} must list each of {found.name}'s elements once, from 0 to {found.order - 1}.")
        return listed.astype(int)

    factors = np.stack([checked("rows", rows), checked("columns", columns)])
    names = tuple(map(str, everyone))
    relabelling = Relabelling(factors=factors, answers=checked("symbols", symbols), names=names, operation=ISOTOPE)
    return relabelled(f"relabelled-{found.name}", found, relabelling)


def of_square(name: str, table: Table, names: tuple[str, ...]) -> Task:
    """The task of a table that is no group's as it stands. It may be one relabelled."""
    found = isotopy.find_group(table, names, name)
    if found is not None:
        return relabelled(name, *found)
    group = copy.copy(yardstick(len(table)))
    group.names = names
    return Task(name, group, table, fault=isotopy.why_not(table, names))


def yardstick(order: int) -> Group:
    """What a table without a group is read against: the dihedral group of its order, or else the cyclic one."""
    has_dihedral = order % 2 == 0 and order > 2
    return groups.Dihedral(order // 2) if has_dihedral else groups.Cyclic(order)
