"""From rows of cells to a square: finding the table among titles and notes, and its headers."""

import re
from collections import Counter
from contextlib import suppress
from itertools import compress, zip_longest

import numpy as np
from numpy.typing import ArrayLike

from mechdihedral.errors import InputError
from mechdihedral.groups.axioms import check_order
from mechdihedral.groups.tables import from_table

SURROUNDINGS = 50  # the rows or columns that headers, a margin, a title and notes may add to a table
WHOLE_NUMBER = re.compile(r"\d{1,9}([.,]0*)?|\d(\.\d+)?[eE]\+0\d")

Rows = dict[int, list[str]]  # the cells, by line number
Square = tuple[ArrayLike, list[str] | None]  # a table and any names, as `from_table` takes them


def check_count(count: int) -> None:
    """Refuse a table with this many rows or columns, if they are too many, before the rest is read."""
    check_order("The table", count - SURROUNDINGS)


def without_trailing_blanks(row: list[str]) -> list[str]:
    """A row up to its last cell that holds something."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def modal_width(rows: Rows) -> int:
    """The length of the rows that hold most of the cells."""
    counts = Counter(map(len, rows.values()))
    return max(counts, key=lambda width: (counts[width] * width, width), default=0)


def to_square(rows: Rows) -> Square:
    """The table that lies in `rows`, with or without headers.

    Raises:
        InputError: The cells are no table. The message names the line or the elements.
    """
    block = _without_remarks(_cut_out(rows))
    width = modal_width(block)
    check_order("The table", min(width, len(block)) - 1)
    block = _tidied(block, width)
    has_top, has_left = _find_headers(list(block.values()))
    first_line = min(block)
    top = block.pop(first_line) if has_top else block[first_line]
    left = [row[0] for row in block.values()]
    if has_left:
        top = top[1:]
        block = {number: row[1:] for number, row in block.items()}
    if has_top or has_left:  # one header serves for both
        return from_names(block, left if has_left else top, top if has_top else left)
    return _without_headers(block, left, top)


def _cut_out(rows: Rows) -> Rows:
    """The table without a title above, notes below or empty columns."""
    least_filled = max(modal_width(rows) / 2, 1)
    full = [number for number, row in rows.items() if len(row) - row.count("") > least_filled]
    if not full:
        raise InputError("It holds no table; separate the cells with commas, semicolons, tabs or spaces.")
    above = {number: row for number, row in rows.items() if number < full[0]}
    below = {number: row for number, row in rows.items() if number > full[-1]}
    if _holds_a_table(above) or _holds_a_table(below):
        raise InputError("It holds more than one table. Keep one in a file.")
    block = {number: row for number, row in rows.items() if full[0] <= number <= full[-1]}
    columns = zip_longest(*block.values(), fillvalue="")
    is_filled = [any(map(str.strip, column)) for column in columns]
    return {number: list(compress(row, is_filled)) for number, row in block.items()}


def _without_remarks(block: Rows) -> Rows:
    """The table without any columns of remarks to its right."""
    while _ends_in_remarks(list(block.values())):
        width = max(map(len, block.values()))
        block = {number: without_trailing_blanks(row[: width - 1]) for number, row in block.items()}
    return block


def _ends_in_remarks(grid: list[list[str]]) -> bool:
    """An element occurs in every column, so a word that only the last column holds is no element."""
    width = max(map(len, grid))
    if min(width, len(grid)) <= 2:  # too little to tell
        return False
    elsewhere = set(map(_spelling, set().union(*(row[: width - 1] for row in grid))))
    last = [_spelling(row[-1]) for row in grid if len(row) == width]
    is_remark = [text not in elsewhere and not text.isdecimal() for text in last]
    # A column such as "Order" or "Inverse" holds elements, so it is known by its heading, beside a full square.
    is_headed_extra = width > len(grid) and len(grid[0]) == width and is_remark[0]
    return is_headed_extra or sum(is_remark) > len(last) / 2


def _holds_a_table(rows: Rows) -> bool:
    with suppress(InputError):
        from_table(*to_square(rows))
        return True
    return False


def _tidied(block: Rows, width: int) -> Rows:
    """Rows of one length, with each element spelled one way."""
    spellings = {text: _spelling(text) for text in set().union(*block.values())}
    tidy = {number: [spellings[text] for text in row] for number, row in block.items()}
    first = next(iter(tidy.values()))
    if len(first) == width - 1:  # a header without a corner
        first.insert(0, "")
    for number, row in tidy.items():
        if len(row) != width:
            raise InputError(f"Line {number} has {len(row)} cells, where the others have {width}.")
    if abs(len(tidy) - width) > 1:
        raise InputError(f"It has {len(tidy)} rows of {width} cells; a multiplication table is square.")
    return tidy


def _spelling(text: str) -> str:
    """Spreadsheets and NumPy write 3 as 3.0 or 3.000e+00."""
    text = text.strip()
    if not WHOLE_NUMBER.fullmatch(text):
        return text
    value = float(text.replace(",", "."))
    return str(int(value)) if value.is_integer() else text


def _find_headers(grid: list[list[str]]) -> tuple[bool, bool]:
    """Whether the first row holds headers, and whether the first column does."""
    height = len(grid)
    width = len(grid[0])
    if height != width:
        return height > width, height < width
    # Without headers, the corner's element occurs in every later row, and nowhere else in the first row or column.
    edge = {*grid[0][1:], *(row[0] for row in grid[1:])}
    inner: Counter[str] = Counter()
    for row in grid[1:]:
        inner.update(row[1:])
    most_off_edge = max((count for text, count in inner.items() if text not in edge), default=0)
    # A table that is no Latin square may pass that test, but its first row or column then repeats itself.
    fewest_names = min(len(set(grid[0][1:])), len({row[0] for row in grid[1:]}))
    has_both = width > 2 and most_off_edge < (width - 1) / 2 and fewest_names >= width - 2
    return has_both, has_both


def _without_headers(body: Rows, first_column: list[str], first_row: list[str]) -> Square:
    used = set().union(*body.values())
    numbers = {text for text in used if text.isdecimal()}
    if len(numbers) > len(used) / 2:
        for number, row in body.items():
            strays = [text for text in row if text not in numbers]
            if strays:
                raise InputError(f"Line {number} holds {strays[0]!r} among the numbers; put the product there.")
        return np.array(list(body.values()), dtype=np.int64), None
    if first_row != first_column and set(first_row) >= used:
        raise InputError("A table of names needs headers, or else the identity's row and column first.")
    return from_names(body, first_column, first_row)


def from_names(body: Rows, row_names: list[str], column_names: list[str]) -> Square:
    """The table whose products are named in `body`, given the names of its rows and of its columns."""
    index = {text: place for place, text in enumerate(row_names)}
    for number, row in body.items():
        unknown = [text for text in row if text not in index]
        if unknown:
            shown = row_names if len(row_names) <= 4 else [*row_names[:4], "…"]
            raise InputError(
                f"Closure fails on line {number}: {unknown[0]!r} is not one of the {len(row_names)} elements "
                f"{', '.join(shown)}. Check for a typo, or a missing row or column."
            )
    extra_columns = Counter(column_names) - Counter(set(row_names))
    extra_rows = Counter(row_names) - Counter(set(column_names))
    if extra_columns or extra_rows:
        odd = next(iter(extra_columns or extra_rows))
        raise InputError(f"The row and column headers must list the same elements once each, but differ at {odd!r}.")
    table = np.array([[index[text] for text in row] for row in body.values()])
    in_row_order = np.argsort([index[text] for text in column_names])
    return table[:, in_row_order], row_names
