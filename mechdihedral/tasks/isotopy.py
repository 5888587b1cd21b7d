"""The group behind a Latin square whose rows, columns and symbols have each been relabelled."""

from dataclasses import replace
from itertools import islice

import numpy as np
from jaxtyping import Int

from mechdihedral import groups
from mechdihedral.groups import Group, repair
from mechdihedral.groups.axioms import NotAGroup, Table
from mechdihedral.tasks.relabelling import ISOTOPE, LEFT_QUOTIENT, RIGHT_QUOTIENT, Relabelling

PIVOTS = 2  # a row without a repeat is nearly always right, so a second try is enough

Factors = Int[np.ndarray, "2 token"]

SLIP_REPEATS = 2  # two cells that were swapped repeat this many symbols
ROWS_PER_SLIP = 10  # a long table may hold several slips; one that is meant to repeat does so in a whole row


def find_group(table: Table, names: tuple[str, ...], name: str) -> tuple[Group, Relabelling] | None:
    """The group whose table this is under other labels, if there is one.

    Name each row by its symbol in one column, and each column by its symbol in one row. The table then has an
    identity, and by Albert's theorem it is now a group's if any relabelling can make it one.

    Args:
        table: A square of symbols from 0.
        names: The symbols' names.
        name: What to call a group that keeps the table's own order.

    Returns:
        The group and the relabelling. A quotient a/b or a\\b keeps the table's order of elements. Any other
        square gets the named group, in this project's order, where there is one.
    """
    if not repair.is_latin(table):
        return None
    pivot = int(table[0, 0])  # in a quotient this is a/a, the identity, whose row and column keep the labels
    factors = np.stack([table[:, pivot], table[pivot]])
    try:
        group = groups.from_table(_with_identity(table, factors), names, name)
    except NotAGroup:
        return None
    return _explain(group, factors, names)


def nearest_group(answers: Table) -> tuple[Group, Relabelling] | None:
    """`find_group` for a table that may have a few wrong cells. It needs one row and one column without a repeat."""
    everyone = np.arange(len(answers))
    rows, columns = (np.flatnonzero((np.sort(lines) == everyone).all(axis=1)) for lines in (answers, answers.T))
    for row, column in islice(zip(rows, columns, strict=False), PIVOTS):
        factors = np.stack([answers[:, column], answers[row]])
        group = repair.nearest_group(_with_identity(answers, factors))
        if group is not None:
            return find_group(group.table[np.ix_(*factors)], tuple(map(str, everyone)), "table")
    return None


def _with_identity(table: Table, factors: Factors) -> Table:
    """The table with its rows and columns put in the order of the symbols that name them."""
    return table[np.ix_(*np.argsort(factors, axis=1))]


def _explain(group: Group, factors: Factors, names: tuple[str, ...]) -> tuple[Group, Relabelling]:
    """The simplest account of a table whose classes are a group's elements, and whose tokens stand for `factors`."""
    plain = replace(Relabelling.none(group), names=names)
    for operation in (RIGHT_QUOTIENT, LEFT_QUOTIENT):
        quotient = plain.dividing(group, operation)
        if np.array_equal(quotient.factors, factors):
            return group, quotient
    named, images = groups.identify(group) or (group, np.arange(group.order))
    return named, replace(plain, factors=factors, operation=ISOTOPE).under(images)


def looks_mistyped(table: Table) -> bool:
    """Whether a table is a Latin square but for a few cells, as a group's is after a slip of the hand."""
    repeats = round((1 - repair.variety(table)) * table.size)
    return 0 < repeats <= max(SLIP_REPEATS, len(table) // ROWS_PER_SLIP)


def why_not(table: Table, names: tuple[str, ...]) -> str:
    """Why `find_group` found none, as a clause."""
    for what, lines in (("row", table), ("column", table.T)):
        for name, line in zip(names, lines, strict=True):
            counts = np.bincount(line)
            if counts.max() > 1:
                return f"the {what} of {name} holds {names[counts.argmax()]} more than once"
    return "it is a Latin square, but no relabelling makes it associative"
