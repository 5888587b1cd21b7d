"""The runs of a sweep, as tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from toolz import groupby

from mechdihedral.core.runs import SELECTING_GOALS, TINY_TABLE, WHOLE_TABLE
from mechdihedral.notes import Note, listed
from mechdihedral.results.result import Result, Row
from mechdihedral.sweeps.defaults import mixed_default_notes
from mechdihedral.sweeps.provenance import CODE_COLUMNS
from mechdihedral.sweeps.record import STATUSES, Record, Status
from mechdihedral.sweeps.setting import RUN_NAMES, differences

# The columns of a run that each of its clusters repeats, beside any others in which the runs differ.
IDENTITY = (*RUN_NAMES, "group", "length", "arch", "layers", "mlp_layers", "recipe", "goal")
FIRST_AXES = ("group", "length", "arch", "recipe")  # these decide other settings, and follow from none
PRINTED_SETTINGS = 7  # columns; more would not fit a terminal beside the counts
MOST_NOTES = 5  # of one kind
ENDINGS = {
    "ok": "100% of the table, and the recipe's goal is met",
    "unconverged": "100%, but the recipe's goal is not met",
    "unsolved": "under 100%",
    "diverged": "the weights became NaN",
    "failed": "ended in an error; the same command tries these again",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sweep(Result):
    """The runs of a sweep. It prints how many of each setting ended how.

    Attributes:
        stored: The runs, as their files have them.
    """

    stored: tuple[Record, ...]

    @classmethod
    def of(cls, records: Iterable[Record], folder: Path, notes: Iterable[Note] = ()) -> "Sweep":
        """Some runs of a folder, in order, with a caution wherever pooling them could mislead."""
        ordered = sorted(records, key=_place)
        own_notes = [
            *_selection_notes(ordered),
            *_tiny_table_notes(ordered),
            *at_most(mixed_default_notes(ordered)),
            *at_most(_mixed_code_notes(ordered)),
            *at_most(_failure_notes(ordered)),
        ]
        return cls(title=f"{len(ordered)} runs in {folder}", notes=(*notes, *own_notes), stored=tuple(ordered))

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run: its configuration, status, scores and the code that made it."""
        return self.to_frame()

    @property
    def clusters(self) -> pd.DataFrame:
        """A row for each cluster of each layer of each run. It joins `runs` on `key`."""
        repeated = list(dict.fromkeys([*IDENTITY, *self._varying, *CODE_COLUMNS]))
        rows = []
        for record in self.stored:
            origin = record.origin
            identity = {name: origin.get(name) for name in repeated}
            rows += [identity | cluster for cluster in record.clusters]
        return pd.DataFrame(rows, columns=None if rows else [*repeated, "irrep", "layer"])

    @property
    def counts(self) -> dict[Status, int]:
        """How many runs ended in each way."""
        return _counts(self.stored)

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The settings that were varied, without those that only follow from them, as a group's batch size does."""
        examples = [records[0] for records in _by_setting(self.stored).values()]

        def kinds(names: Iterable[str]) -> int:
            return len({repr([(record.config | record.settings).get(name) for name in names]) for record in examples})

        # Format 1 does not say what was asked for. There a setting is an axis if it tells more runs apart.
        asked = [name for name in self._varying if len({repr((each.asked or {}).get(name)) for each in examples}) > 1]
        axes = [name for name in self._varying if name in asked and all(each.asked is not None for each in examples)]
        axes = list(dict.fromkeys([*(name for name in FIRST_AXES if name in self._varying), *axes]))
        for name in [*asked, "goal", *self._varying, "setting"]:
            if kinds([*axes, name]) > kinds(axes):
                axes.append(name)
        return tuple(axes)

    def records(self) -> list[Row]:
        """The rows of `runs`."""
        return [record.row for record in self.stored]

    def shown(self) -> list[Row]:
        """A row for each setting, with what sets it apart and how its runs ended."""
        names = list(dict.fromkeys(["group", "arch", *self.axes]))
        if len(names) > PRINTED_SETTINGS:  # the rest may be all that tells two rows apart
            names = [*names[: PRINTED_SETTINGS - 1], "setting"]
        endings = [status for status, count in self.counts.items() if count or status == "ok"]
        rows = []
        for records in _by_setting(self.stored).values():
            first = records[0].row
            row = {name: first.get(name) for name in names}
            counts = _counts(records)
            rows.append(row | {"runs": len(records)} | {status: counts[status] for status in endings})
        return sorted(rows, key=lambda row: [_sortable(row[name]) for name in names])

    def headline(self) -> str:
        """How many runs ended in each way."""
        endings = [f"{count} {status}" for status, count in self.counts.items() if count]
        return f"{listed(endings).capitalize()}." if endings else ""

    def meanings(self) -> dict[str, str]:
        """The settings, and the ways to end."""
        settings = dict.fromkeys(["group", "arch", *self._varying], "what was trained, and how")
        return settings | {"setting": "the start of its runs' keys", "runs": "one for each seed"} | ENDINGS

    def details(self) -> Row:
        """The counts, for JSON."""
        return {"counts": self.counts}

    @cached_property
    def _varying(self) -> list[str]:
        """The settings in which the runs differ."""
        settings = [records[0].settings for records in _by_setting(self.stored).values()]
        names = [name for each in settings for name in differences(settings[0], each)]
        return list(dict.fromkeys(names))


def at_most(notes: Sequence[Note]) -> list[Note]:
    """The first few of some notes of one kind, and a count of the rest."""
    hidden = len(notes) - MOST_NOTES
    if hidden <= 0:
        return list(notes)
    return [*notes[:MOST_NOTES], Note(f"... and {hidden} more like that.", notes[0].kind)]


def _place(record: Record) -> tuple[int, str, str, str, int]:
    config = record.config
    return config["order"], config["group"], config["arch"], config["setting"], config["seed"]


def _sortable(value: object) -> tuple[int, float, str]:
    """Numbers by size, and then words, the shorter first so that D8 comes before D18."""
    return (0, value, "") if isinstance(value, int | float) else (1, len(str(value)), str(value))


def _counts(records: Sequence[Record]) -> dict[Status, int]:
    statuses = [record.status for record in records]
    return {status: statuses.count(status) for status in STATUSES}


def _by_setting(records: Iterable[Record]) -> dict[str, list[Record]]:
    return groupby(lambda record: record.setting, records)


def _selection_notes(records: Iterable[Record]) -> list[Note]:
    goals = {record.settings.get("goal") for record in records if record.settings.get("rounds", 1) > 1}
    return [
        Note(f"Warning: goal={goal} selects a run, so {consequence}.", "caution")
        for goal, consequence in SELECTING_GOALS.items()
        if goal in goals
    ]


def _tiny_table_notes(records: Iterable[Record]) -> list[Note]:
    groups = [record.config["group"] for record in records if _lacks_rows(record)]
    if not groups:
        return []
    return [Note(f"Some runs on {listed(list(dict.fromkeys(groups)))} miss only test rows. {WHOLE_TABLE}", "caution")]


def _lacks_rows(record: Record) -> bool:
    is_tiny = record.config["order"] ** record.config["length"] <= TINY_TABLE
    return is_tiny and record.status == "unsolved" and record.run.get("train_accuracy") == 1


def _mixed_code_notes(records: Iterable[Record]) -> list[Note]:
    notes = []
    for key, own in _by_setting(records).items():
        codes = sorted({_code_name(record) for record in own if record.is_finished})
        if len(codes) > 1:
            text = f"The runs of setting {key} come from different code: {', '.join(codes)}. Each row names its own."
            notes.append(Note(text, "caution"))
    return notes


def _code_name(record: Record) -> str:
    return " ".join(str(record.run[name]) for name in CODE_COLUMNS if record.run.get(name))


def _failure_notes(records: Iterable[Record]) -> list[Note]:
    errors = dict.fromkeys(str(record.run.get("error")) for record in records if not record.is_finished)
    return [Note(f"Failed: {error}", "caution") for error in errors]
