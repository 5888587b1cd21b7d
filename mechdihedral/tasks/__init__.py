"""Multiplication tasks: tokens, labels and splits."""

from mechdihedral.tasks.catalog import cyclic, dihedral, from_group, parse, random_table
from mechdihedral.tasks.task import MAX_LENGTH, MAX_ROWS, Task, seeded

__all__ = [
    "MAX_LENGTH",
    "MAX_ROWS",
    "Task",
    "cyclic",
    "dihedral",
    "from_group",
    "parse",
    "random_table",
    "seeded",
]
