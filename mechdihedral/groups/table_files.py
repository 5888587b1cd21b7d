"""Multiplication tables from files, as NumPy, spreadsheets and GAP write them."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np

from mechdihedral.errors import InputError
from mechdihedral.files import PathLike
from mechdihedral.groups.group import Group
from mechdihedral.groups.tables import from_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".npy")
MAX_BYTES = 100_000_000

Rows = dict[int, list[str]]  # line number -> cells


def read_table(path: PathLike) -> Group:
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is too large: the limit for a table file is {MAX_BYTES // 10**6} MB.")
    try:
        if file.suffix.lower() == ".npy":
            return from_table(np.load(file, allow_pickle=False, mmap_mode="r"), name=file.stem)
        return _from_text(file.read_text(encoding="utf-8-sig"), file.stem)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{file} is not a table of numbers or names ({error}); save it again.") from error


def _from_text(text: str, name: str) -> Group:
    if lists := re.search(r"\[\s*\[[\d\s,\[\]]*\]\s*\]", text):  # GAP's MultiplicationTable
        return from_table(json.loads(lists[0]), name=name)
    lines = {n: line for n, line in enumerate(text.splitlines(), start=1) if not re.fullmatch(r"[-+=|\s]*", line)}
    readings = [_split(lines, delimiter) for delimiter in (",", ";", "\t", None)]
    rows = min(readings, key=lambda rows: (_width(rows) < 2, abs(len(rows) - _width(rows))))
    if _width(rows) < 2:
        raise InputError("It holds no table; separate the cells with commas, semicolons, tabs or spaces.")
    return _from_rows(rows, name)


def _width(rows: Rows) -> int:
    counts = Counter(map(len, rows.values()))
    return max(counts, key=lambda width: (counts[width] * width, width), default=0)


def _cell(text: str) -> str:
    """Whole numbers in one spelling, since spreadsheets and NumPy write 3 as 3.0 or 3.000e+00."""
    text = text.strip()
    if (
        re.fullmatch(r"\d{1,9}([.,]0*)?|\d(\.\d+)?[eE]\+0\d", text)
        and (value := float(text.replace(",", "."))) % 1 == 0
    ):
        return str(int(value))
    return text


def _split(lines: dict[int, str], delimiter: str | None) -> Rows:
    """The block of cells, without empty rows and columns, or a title above and notes below."""
    rows = {}
    for number, line in lines.items():
        if delimiter is None:
            cells = line.replace("|", " ").split()
        else:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            rows[number] = cells
    width = _width(rows)
    full = [number for number, cells in rows.items() if sum(map(bool, cells)) > max(width / 2, 1)]
    rows = {number: cells for number, cells in rows.items() if full and full[0] <= number <= full[-1]}
    margin = min((next(i for i, cell in enumerate(cells) if cell.strip()) for cells in rows.values()), default=0)
    return {number: cells[margin:] for number, cells in rows.items()}


def _from_rows(rows: Rows, name: str) -> Group:
    spellings = {text: _cell(text) for text in {text for cells in rows.values() for text in cells}}
    numbers, width = list(rows), _width(rows)
    cells = [[spellings[text] for text in row] for row in rows.values()]
    if len(cells[0]) == width - 1:  # a header without a corner
        cells[0].insert(0, "")
    for number, row in zip(numbers, cells, strict=True):
        if len(row) != width:
            raise InputError(f"Line {number} has {len(row)} cells, where the others have {width}.")
    if abs(len(cells) - width) > 1:
        raise InputError(f"It has {len(cells)} rows of {width} cells; a multiplication table is square.")
    # Without headers, the corner's element occurs in every later row and nowhere else in the first column.
    inner, margin = Counter(text for row in cells[1:] for text in row[1:]), {row[0] for row in cells[1:]}
    strays = [count for text, count in inner.items() if text not in margin and text not in cells[0][1:]]
    both = len(cells) == width > 2 and max(strays, default=0) < (width - 1) / 2
    top, left = int(both or len(cells) > width), int(both or len(cells) < width)
    body = [row[left:] for row in cells[top:]]
    columns, heads = cells[0][left:], [row[0] for row in cells[top:]]
    if not top and not left:
        if sum(text.isdecimal() for text in inner) > len(inner) / 2:
            for number, row in zip(numbers, body, strict=True):
                if odd := [text for text in row if not text.isdecimal()]:
                    raise InputError(f"Line {number} holds {odd[0]!r} among the numbers; put the product there.")
            return from_table(np.array(body, dtype=np.int64), name=name)
        if columns != heads and set(columns) >= set(inner):
            raise InputError("A table of names needs headers, or else the identity's row and column first.")
    columns, heads = (heads, heads) if left > top else (columns, columns) if top > left else (columns, heads)
    index = {text: place for place, text in enumerate(heads)}
    for number, row in zip(numbers[top:], body, strict=True):
        if unknown := [text for text in row if text not in index]:
            raise InputError(
                f"Closure fails on line {number}: {unknown[0]!r} is not one of the {len(heads)} elements "
                f"{', '.join(heads[:4])}{', …' * (len(heads) > 4)}. Check for a typo, or a missing row or column."
            )
    if len(index) < len(heads) or sorted(columns) != sorted(heads):
        odd = [*(Counter(columns) - Counter(index.keys())), *(Counter(heads) - Counter(set(columns)))]
        raise InputError(f"The row and column headers must list the same elements once each, but differ at {odd[0]!r}.")
    table = np.array([[index[text] for text in row] for row in body])
    return from_table(table[:, np.argsort([index[text] for text in columns])], heads, name)
