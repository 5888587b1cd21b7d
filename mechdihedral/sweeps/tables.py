"""Tables as CSV, and knowing a sweep's own tables by their content."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mechdihedral._util.outputs import Origin
from mechdihedral.sweeps.record import Record
from mechdihedral.sweeps.setting import RUN_NAMES

RUNS_TABLE = "runs.csv"
CLUSTERS_TABLE = "clusters.csv"

FORMULA_STARTS = tuple("=+-@\t\r")


def to_csv(frame: pd.DataFrame) -> str:
    """A table as text. Lists become space-separated, and text that a spreadsheet would run gets a leading quote."""
    texts = {name: frame[name].map(_cell) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    return frame.assign(**texts).convert_dtypes().to_csv(index=False, lineterminator="\n")


def recognise_table(path: Path, records: Iterable[Record]) -> Origin:
    """A table is ours if it holds nothing but what the runs give. Format 1 kept no other sign of that."""
    if path.name == RUNS_TABLE:
        rows = [record.row for record in records]
    else:
        rows = [record.origin | cluster for record in records for cluster in record.clusters]
    try:
        header, *found = csv.reader(io.StringIO(path.read_text(encoding="utf-8")))
    except (ValueError, csv.Error):  # empty, or not text
        return "theirs"
    if tuple(header[: len(RUN_NAMES)]) != RUN_NAMES:
        return "theirs"
    _, *expected = csv.reader(io.StringIO(to_csv(pd.DataFrame(rows).reindex(columns=header))))
    return "ours" if _comparable(found) <= _comparable(expected) else "theirs"


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        return " ".join(str(_cell(item)) for item in value)
    if isinstance(value, dict):
        return json.dumps(value)
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    return value


def _comparable(rows: Iterable[list[str]]) -> set[tuple[str, ...]]:
    """A whole number is written 1 or 1.0, as the rest of its column decides."""
    return {tuple(text.removesuffix(".0") for text in row) for row in rows}
