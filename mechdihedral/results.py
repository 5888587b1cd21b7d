"""What every result can do: print as a table, and convert to a DataFrame or JSON."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from html import escape
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from mechdihedral.errors import InputError
from mechdihedral.notes import Note

PRINTED_ROWS = 60
ROUNDING = 1e-9  # a smaller number is printed as zero

Item = TypeVar("Item")
Row = dict[str, Any]  # column name -> any value that `plain` can convert


def plain(value: object) -> Any:  # noqa: ANN401
    """Convert a value to JSON's types.

    Args:
        value: A result, dataclass, array, mapping, sequence or scalar. Fields with `repr=False` are left out.

    Returns:
        Dicts, lists and scalars, with None for NaN and the infinities.
    """
    if isinstance(value, Result):
        return value.to_dict()
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value) if field.repr}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Note):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def cell(value: object) -> str:
    """One value as a table shows it: four decimals, "yes" or "no", and "-" for nothing."""
    value = plain(value)
    if value is None or value == []:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, float):
        needs_exponent = ROUNDING < abs(value) < 1e-4 or abs(value) >= 1e5
        return f"{value:.1e}" if needs_exponent else f"{value:z.4f}"
    return str(value)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """A titled table with notes. Subclasses give `records`, and pass `repr=False, eq=False` to `dataclass`.

    Attributes:
        title: What was measured, and on what.
        notes: Printed under the table.
    """

    title: str
    notes: tuple[Note, ...] = ()

    def records(self) -> list[Row]:
        """One dict a row, with every column."""
        raise NotImplementedError

    def shown(self) -> list[Row]:
        """The rows as printed; a wide result narrows them."""
        return self.records()

    def details(self) -> Row:
        """What JSON holds beside the rows."""
        return {}

    def to_frame(self) -> pd.DataFrame:
        """Every row and column, as a DataFrame."""
        return pd.DataFrame(self.records())

    def to_dict(self) -> Row:
        """The title, details, rows and notes, in JSON's types."""
        return plain({"title": self.title, **self.details(), "rows": self.records(), "notes": self.notes})

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as strict JSON, in which a missing number is null."""
        return json.dumps(self.to_dict(), indent=indent, allow_nan=False)

    def _display(self) -> tuple[pd.DataFrame, list[str]]:
        """The table as text, and the lines that go under it."""
        rows = self.shown()
        texts = [{column: cell(value) for column, value in row.items()} for row in rows[:PRINTED_ROWS]]
        lines: list[str] = list(self.notes)
        if len(rows) > PRINTED_ROWS:
            lines.insert(0, f"{len(rows) - PRINTED_ROWS} more rows are in .to_frame() and --json.")
        return pd.DataFrame(texts).fillna("-"), lines

    def __repr__(self) -> str:
        frame, lines = self._display()
        table = [] if frame.empty else [frame.to_string(index=False)]
        return "\n".join([self.title, *table, *lines])

    def _repr_html_(self) -> str:
        frame, lines = self._display()
        table = "" if frame.empty else frame.to_html(index=False, border=0)
        remarks = "".join(f'<p class="note">{escape(line)}</p>' for line in lines)
        return f'<div class="result"><p><b>{escape(self.title)}</b></p>{table}{remarks}</div>'


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Table(Result, Generic[Item]):
    """A result whose rows are dataclasses."""

    rows: tuple[Item, ...]

    def records(self) -> list[Row]:
        """Each row's fields."""
        return [plain(row) for row in self.rows]


class MissingCluster(InputError, KeyError):
    """A lookup of an irrep that the layer has no cluster for."""

    def __str__(self) -> str:
        return str(self.args[0])  # a KeyError would quote it


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ByCluster(Result, Mapping[str, Item], Generic[Item]):
    """A result that maps each cluster's irrep name to an item."""

    by_name: dict[str, Item]

    def __getitem__(self, name: str) -> Item:
        if name not in self.by_name:
            listed = ", ".join(self.by_name) or "none"
            raise MissingCluster(f"No cluster {name!r}; there are: {listed}.")
        return self.by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)
