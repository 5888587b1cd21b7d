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

PRINTED_ROWS = 60
Item = TypeVar("Item")


def plain(value: Any) -> Any:
    """Turn arrays and dataclasses into JSON's types; NaN and infinities become None."""
    if isinstance(value, Result):
        return value.to_dict()
    if is_dataclass(value) and not isinstance(value, type):
        return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.repr}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def cell(value: Any) -> str:
    """One value as a table shows it."""
    value = plain(value)
    if value is None or value == []:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, float):
        return f"{value:.1e}" if 1e-9 < abs(value) < 1e-4 or abs(value) >= 1e5 else f"{value:z.4f}"
    return str(value)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """A titled table with notes. Subclasses give `records`, and pass `repr=False, eq=False` to `dataclass`."""

    title: str
    notes: tuple[str, ...] = ()

    def records(self) -> list[dict[str, Any]]:
        """One dict a row, with every column."""
        raise NotImplementedError

    def shown(self) -> list[dict[str, Any]]:
        """The rows as printed; a wide result narrows them."""
        return self.records()

    def details(self) -> dict[str, Any]:
        """What JSON holds beside the rows."""
        return {}

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.records())

    def to_dict(self) -> dict[str, Any]:
        return plain({"title": self.title, **self.details(), "rows": self.records(), "notes": self.notes})

    def to_json(self, indent: int | None = None) -> str:
        return json.dumps(self.to_dict(), indent=indent, allow_nan=False)

    def _display(self) -> tuple[pd.DataFrame, list[str]]:
        rows = self.shown()
        frame = pd.DataFrame([{key: cell(value) for key, value in row.items()} for row in rows[:PRINTED_ROWS]])
        hidden = len(rows) - PRINTED_ROWS
        more = [f"{hidden} more rows are in .to_frame() and --json."] if hidden > 0 else []
        return frame.fillna("-"), [*more, *self.notes]

    def __repr__(self) -> str:
        frame, notes = self._display()
        table = [] if frame.empty else [frame.to_string(index=False)]
        return "\n".join([self.title, *table, *notes])

    def _repr_html_(self) -> str:
        frame, notes = self._display()
        table = "" if frame.empty else frame.to_html(index=False, border=0)
        remarks = "".join(f'<p class="note">{escape(note)}</p>' for note in notes)
        return f'<div class="result"><p><b>{escape(self.title)}</b></p>{table}{remarks}</div>'


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Table(Result, Generic[Item]):
    """A result whose rows are dataclasses."""

    rows: tuple[Item, ...]

    def records(self) -> list[dict[str, Any]]:
        return [plain(row) for row in self.rows]


class MissingCluster(InputError, KeyError):
    """A lookup of an irrep that the layer has no cluster for."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ByCluster(Result, Mapping[str, Item], Generic[Item]):
    """A result that maps each cluster's irrep name to an item."""

    by_name: dict[str, Item]

    def __getitem__(self, name: str) -> Item:
        if name not in self.by_name:
            raise MissingCluster(f"No cluster {name!r}; there are: {', '.join(self.by_name) or 'none'}.")
        return self.by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)
