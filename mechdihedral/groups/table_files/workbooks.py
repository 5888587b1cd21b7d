"""The cells of an Excel workbook."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from mechdihedral.errors import InputError
from mechdihedral.groups.table_files.cells import Rows, check_count, modal_width, without_trailing_blanks

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet


def read_rows(file: Path) -> Rows:
    """The rows of the one sheet that holds a table. A formula counts as its value."""
    import openpyxl  # slow to import, and needed only here

    try:
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
            sheets = {sheet.title: _sheet_rows(sheet) for sheet in workbook.worksheets}
    except (BadZipFile, KeyError, OSError, SyntaxError) as error:  # an XML error is a SyntaxError
        raise InputError("It is damaged, or no workbook. Save it again, as .xlsx or as 'CSV UTF-8'.") from error
    tables = {title: rows for title, rows in sheets.items() if len(rows) > 1 and modal_width(rows) > 1}
    if not tables:
        raise InputError("None of its sheets holds a table.")
    if len(tables) > 1:
        raise InputError(f"It holds more than one table, on the sheets {', '.join(tables)}. Keep one in a file.")
    (rows,) = tables.values()
    return rows


def _sheet_rows(sheet: "Worksheet") -> Rows:
    rows = {}
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        row = without_trailing_blanks(["" if value is None else str(value) for value in values])
        if row:
            rows[number] = row
        check_count(max(len(rows), len(row)))
    return rows
