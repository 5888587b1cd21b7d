"""Multiplication tasks: tokens, labels and splits."""

from mechdihedral.tasks.catalog import (
    alternating,
    cyclic,
    dicyclic,
    dihedral,
    from_group,
    from_table,
    parse,
    random_table,
    resolve,
    symmetric,
)
from mechdihedral.tasks.task import MAX_LENGTH, MAX_ROWS, Task, sample, seeded

__all__ = [
    "MAX_LENGTH", "MAX_ROWS", "Task", "alternating", "cyclic", "dicyclic", "dihedral", "from_group", "from_table",
    "parse", "random_table", "resolve", "sample", "seeded", "symmetric",
]  # fmt: skip
