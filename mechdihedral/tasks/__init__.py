"""Multiplication tasks, other operations, mixtures and running products: tokens, labels and splits."""

from mechdihedral.tasks.catalog import (
    TaskLike,
    alternating,
    cyclic,
    dicyclic,
    dihedral,
    from_group,
    from_table,
    mixture,
    parse,
    random_table,
    resolve,
    running,
    symmetric,
)
from mechdihedral.tasks.mixtures import Mixture
from mechdihedral.tasks.operations import isotope, multiplicative
from mechdihedral.tasks.randomness import seeded
from mechdihedral.tasks.recognition import AtChance, Recognition, Unrecognised, WrongGroup, recognise
from mechdihedral.tasks.running_products import Running
from mechdihedral.tasks.task import Task

__all__ = [
    "AtChance",
    "Mixture",
    "Recognition",
    "Running",
    "Task",
    "TaskLike",
    "Unrecognised",
    "WrongGroup",
    "alternating",
    "cyclic",
    "dicyclic",
    "dihedral",
    "from_group",
    "from_table",
    "isotope",
    "mixture",
    "multiplicative",
    "parse",
    "random_table",
    "recognise",
    "resolve",
    "running",
    "seeded",
    "symmetric",
]
