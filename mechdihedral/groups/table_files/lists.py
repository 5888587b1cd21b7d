"""Tables written as lists of lists: JSON, and what GAP, NumPy, PyTorch and Python print."""

import json
import re

from mechdihedral.errors import InputError
from mechdihedral.groups.table_files import cells
from mechdihedral.groups.table_files.cells import Rows, Square

ROW = re.compile(r"\[([^\[\]]*+)\]")
NESTED = re.compile(r"\[\s*+(?:\[[^\[\]]*+\][\s,]*+(?:\.\.\.[\s,]*+)?){2,}+\]")
# A quoted name, or a word whose parentheses may hold commas and spaces, as (1,2)(3,4) does.
CELL = re.compile(r""""([^"]*)"|'([^']*)'|((?:\([^()]*\)|[^\s,()]+)+)""")
GAP_RANGE = re.compile(r"\s*1 \.\. (\d{1,4})\s*")
TABLE_KEYS = ("table", "cayley_table", "multiplication_table")
NAME_KEYS = ("elements", "names", "labels")


def printed_rows(text: str) -> Rows | None:
    """The rows of the list of lists in some text, by the line on which each starts. None if there is no such list."""
    blocks = list(NESTED.finditer(text))
    if not blocks:
        return None
    starts = [text.count("\n", 0, block.start()) + 1 for block in blocks[:2]]
    if len(blocks) > 1:
        raise InputError(f"It holds more than one table, on lines {starts[0]} and {starts[1]}. Keep one in a file.")
    block = blocks[0][0]
    if re.search(r"\]\s*,?\s*\.\.\.", block):
        raise InputError("It was printed with '...' in place of some rows; save the whole table, as numpy.save does.")
    cells.check_count(block.count("[") - 1)
    rows: Rows = {}
    line = starts[0]
    position = 0
    for row in ROW.finditer(block):
        lines_down = block.count("\n", position, row.start())
        line += max(lines_down, 1) if rows else lines_down  # rows that share a line count as lines of their own
        position = row.start()
        rows[line] = _row_cells(row[1])
    return rows


def _row_cells(row: str) -> list[str]:
    whole_range = GAP_RANGE.fullmatch(row)
    if whole_range:
        return [str(number) for number in range(1, int(whole_range[1]) + 1)]
    return ["".join(alternatives) for alternatives in CELL.findall(row)]


def from_json(text: str) -> Square:
    """From a list of rows, or from an object with "table" and, if it has names, "elements"."""
    first_row = ROW.search(text)
    if first_row:  # before the whole file is parsed
        cells.check_count(len(_row_cells(first_row[1])))
    content = json.loads(text)
    fields = content if isinstance(content, dict) else {"table": content}
    table = next((fields[key] for key in TABLE_KEYS if key in fields), None)
    elements = next((fields[key] for key in NAME_KEYS if key in fields), None)
    if not isinstance(table, list) or not table or not all(isinstance(row, list) and row for row in table):
        raise InputError('It should hold a list of rows, or an object with "table" and "elements".')
    cells.check_count(len(table))
    if elements is None:
        return cells.to_square(_as_text(table))
    if not isinstance(elements, list) or len(elements) != len(table):
        raise InputError(f'Its "elements" should list the {len(table)} elements, in the order of the rows.')
    if any(len(row) != len(elements) for row in table):
        raise InputError(f"Each row of its table should have {len(elements)} cells.")
    names = [str(element) for element in elements]
    holds_indices = type(table[0][0]) is not type(elements[0])
    return (table, names) if holds_indices else cells.from_names(_as_text(table), names, names)


def _as_text(table: list[list[object]]) -> Rows:
    return {number: [str(cell) for cell in row] for number, row in enumerate(table, start=1)}
