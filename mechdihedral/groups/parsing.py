"""A group from what a user typed."""

from pathlib import Path

from mechdihedral.groups.group import Group
from mechdihedral.groups.registry import by_name
from mechdihedral.groups.table_files.reading import read_table


def parse(name: str) -> Group:
    """A group by name, or from the path of a table file.

    Args:
        name: A name for `by_name`, or a path for `read_table`.

    Raises:
        InputError: It is neither.
    """
    return read_table(name) if is_path(name) else by_name(name)


def is_path(name: str) -> bool:
    """Whether `parse` takes `name` for a file's: it has a suffix or a folder.

    Args:
        name: What a user gave as a group.
    """
    path = Path(name)
    return bool(path.suffix) or len(path.parts) > 1
