"""A task in this project's file: by name where every installation has its group, and otherwise whole."""

from contextlib import suppress

import numpy as np
import torch

from mechdihedral import groups
from mechdihedral.checkpoints.contents import Tensors
from mechdihedral.checkpoints.unpickling import Data
from mechdihedral.errors import InputError
from mechdihedral.groups import Group, Irrep, PermutationGroup, PolygonGroup, TableGroup, registry
from mechdihedral.tasks import Task

GROUP_TABLE = "task.group_table"
ANSWER_TABLE = "task.table"
IRREP = "task.irrep.{}"
FROM_TABLE = (TableGroup, groups.Cyclic, groups.Dihedral, PermutationGroup)  # the classes that `from_table` gives


def to_file(task: Task) -> tuple[dict[str, Data], Tensors]:
    """The header's entry for a task, and its tensors.

    Raises:
        InputError: A subclass has inputs or answers that no table describes.
    """
    group = task.group
    header: dict[str, Data] = {"name": task.name, "group": group.name, "length": task.length}
    tensors = {}
    table = _answer_table(task)
    if table is not group.table:
        tensors[ANSWER_TABLE] = torch.tensor(table, dtype=torch.int16)
    if _has_a_name(group):
        return header, tensors
    header["elements"] = group.names
    tensors[GROUP_TABLE] = torch.tensor(group.table, dtype=torch.int16)
    if type(group) not in FROM_TABLE:  # its irreps may come from code that the reader lacks
        header["recognise"] = isinstance(group, TableGroup | PolygonGroup | PermutationGroup)
        header["irreps"] = [{"name": irrep.name, "frequency": irrep.frequency} for irrep in group.irreps.values()]
        for place, irrep in enumerate(group.irreps.values()):
            tensors[IRREP.format(place)] = torch.tensor(irrep.matrices, dtype=torch.float64)
    return header, tensors


def _has_a_name(group: Group) -> bool:
    """Whether the name alone gives this group again, in any installation."""
    if registry.is_built_in(group.name):
        with suppress(InputError):
            named = groups.by_name(group.name)
            is_alike = type(named) is type(group) and (named.name, named.names) == (group.name, group.names)
            return is_alike and np.array_equal(named.table, group.table)
    return False


def _answer_table(task: Task) -> np.ndarray:
    """The table that gives a task's labels, which a subclass may have changed."""
    if type(task) is Task:
        return task.table
    plain = Task(task.name, task.group, task.table, task.length)
    if torch.equal(task.tokens, plain.tokens):
        if torch.equal(task.labels, plain.labels):
            return task.table
        if task.length == 2:
            return task.labels.numpy().reshape(task.order, task.order)
    raise InputError(
        f"A file cannot describe the inputs and answers of {type(task).__name__}. Save the weights with "
        "torch.save(model.state_dict(), ...)."
    )


def from_file(header: dict[str, Data], tensors: Tensors) -> Task:
    """The task that `to_file` described. Its tensors are taken out of `tensors`."""
    group = _group(header, tensors)
    table = tensors.pop(ANSWER_TABLE).long().numpy() if ANSWER_TABLE in tensors else group.table
    return Task(header["name"], group, table, header["length"])


def _group(header: dict[str, Data], tensors: Tensors) -> Group:
    if "elements" not in header:
        return groups.by_name(header["group"])
    table = tensors.pop(GROUP_TABLE).numpy()
    if header.get("recognise", True):
        group = groups.from_table(table, header["elements"], header["group"])
    else:
        group = Group(header["group"], table, header["elements"])
    if "irreps" in header:
        group.irreps = {}
        for place, entry in enumerate(header["irreps"]):
            matrices = tensors.pop(IRREP.format(place)).numpy()
            group.irreps[entry["name"]] = Irrep(entry["name"], matrices, entry["frequency"])
    return group
