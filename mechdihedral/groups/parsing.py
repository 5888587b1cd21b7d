"""A group from what a user typed: a name, or the path of a table file of any kind."""

import csv
import json
from pathlib import Path

import numpy as np

from mechdihedral._util.files import PathLike, existing
from mechdihedral.errors import InputError
from mechdihedral.groups.group import Group
from mechdihedral.groups.registry import by_name
from mechdihedral.groups.table_files import cells, lists, text, workbooks
from mechdihedral.groups.tables import from_table

MAX_BYTES = 100_000_000
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")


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


def read_table(path: PathLike) -> Group:
    """The group whose multiplication table a file holds.

    Args:
        path: A `.npy` array, an `.xlsx` workbook, `.json`, or UTF-8 text: CSV, Markdown, LaTeX, or what GAP, NumPy
            and SymPy print. Row a, column b holds a·b, as a number from 0 or 1 or as a name.

    Returns:
        The group, in the table's own order and named after the file.

    Raises:
        InputError: The file holds no table, more than one, or one that is no group's.
    """
    file = existing(path)
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is too large: the limit for a table file is {MAX_BYTES // 10**6} MB.")
    try:
        return from_table(*_read(file), file.stem)
    except InputError as error:
        error.args = (f"{file}: {error}",)
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{file} is not JSON ({error}); mend that place.") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{file} is not a table of numbers or names ({error}); save it again.") from error


def _read(file: Path) -> cells.Square:
    suffix = file.suffix.lower()
    if suffix == ".npy":
        return np.load(file, allow_pickle=False, mmap_mode="r"), None
    if suffix in (".xlsx", ".xlsm"):
        return cells.to_square(workbooks.read_rows(file))
    if suffix in OTHER_WORKBOOKS:
        raise InputError(f"A {suffix} workbook cannot be read; save it as .xlsx or as 'CSV UTF-8'.")
    content = file.read_text(encoding="utf-8-sig")
    if suffix == ".json":
        return lists.from_json(content)
    return cells.to_square(text.read_rows(content))
