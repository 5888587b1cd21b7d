"""Telling when a folder holds the same command's runs under other defaults.

A recipe's defaults may change between releases. The same command then means another setting, and its seeds are
trained again beside the stored ones. That must never pass in silence, and the two must never be pooled.
"""

import json
from collections.abc import Iterable
from dataclasses import fields
from itertools import chain

from toolz import groupby

from mechdihedral.errors import InputError
from mechdihedral.notes import Note
from mechdihedral.results.result import Row
from mechdihedral.sweeps.record import Record
from mechdihedral.sweeps.setting import Setting, differences, setting
from mechdihedral.training import Recipe

RECIPE_OPTIONS = frozenset(each.name for each in fields(Recipe))

Runs = list[Record]  # the finished runs of one setting that one command made
Commands = dict[str, list[Runs]]  # by `_command`


def _by_command(records: Iterable[Record]) -> Commands:
    finished = [record for record in records if record.is_finished]
    alike = groupby(lambda record: (record.setting, _text(record.asked)), finished)
    return groupby(lambda runs: _command(runs[0].settings, runs[0].asked), alike.values())


def _nearest(commands: Commands, table: str, settings: Row, asked: Row) -> Runs:
    """Any runs that the options `asked` gave under other defaults, where they now give `settings`."""

    def distance(runs: Runs) -> int:
        return len(differences(runs[0].settings, settings))

    candidates = commands.get(_command(settings, asked), [])
    # Format 1 does not say what was asked, so any of its settings that agrees with the options may be the one.
    unknown = commands.get(_command(settings, None), [])
    if all(map(distance, unknown)):
        candidates = candidates + [runs for runs in unknown if _agrees(runs[0].settings, settings, asked)]
    others = [runs for runs in candidates if runs[0].has_table(table) and distance(runs)]
    return min(others, key=lambda runs: (distance(runs), -len(runs)), default=[])


def earlier_default_notes(records: Iterable[Record], to_do: dict[Setting, list[int]]) -> list[Note]:
    """What to say before training some seeds of each setting, where `records` hold it under earlier defaults."""
    commands = _by_command(records)
    notes = []
    for wanted, seeds in to_do.items():
        runs = _nearest(commands, wanted.task.digest, wanted.columns, wanted.asked)
        if runs:
            repeated = {record.config["seed"] for record in runs}.intersection(seeds)
            notes.append(_earlier_default_note(runs[0], wanted, len(repeated)))
    return list(dict.fromkeys(notes))


def _earlier_default_note(earlier: Record, wanted: Setting, repeated: int) -> Note:
    held = f"{repeated} of these seeds" if repeated else "other seeds"
    changes = _changes(earlier.settings, wanted.columns)
    options = _restoring_options(wanted, earlier)
    if options is None:
        remedy = "This release has no options that extend them."
    else:
        flags = " ".join(f"--set {name}={_flag_value(value)}" for name, value in options.items())
        keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
        remedy = f"To extend them instead, add {flags} (in Python: {keywords})."
    return Note(
        f"The folder holds {held} of {wanted.task} {wanted.architecture} under earlier defaults or other options "
        f"({changes}). Those runs stay as setting {earlier.setting}; these are trained anew as {wanted.key}. {remedy}",
        "caution",
    )


def mixed_default_notes(records: Iterable[Record]) -> list[Note]:
    """A caution for each pair of settings among `records` that one command gave under different defaults."""
    commands = _by_command(records)
    notes: dict[frozenset[str], Note] = {}
    for record, *_ in chain.from_iterable(commands.values()):
        if record.table is None or record.asked is None:
            continue
        runs = _nearest(commands, record.table, record.settings, record.asked)
        if runs:
            other = runs[0]
            changed = ", ".join(differences(other.settings, record.settings))
            text = (
                f"Settings {other.setting} and {record.setting} of {record.config['group']} {record.config['arch']} "
                f"differ in {changed}. Group by `setting`, so as not to pool them."
            )
            notes.setdefault(frozenset({other.setting, record.setting}), Note(text, "caution"))
    return list(notes.values())


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _command(settings: Row, asked: Row | None) -> str:
    """What the user chose: the task, the model, the recipe's name and the recipe's options that they gave."""
    fixed = {name: value for name, value in settings.items() if name not in RECIPE_OPTIONS}
    if asked is None:
        return _text([fixed, None])
    return _text([fixed, {name: value for name, value in asked.items() if name not in fixed}])


def _agrees(stored: Row, wanted: Row, asked: Row) -> bool:
    """Whether a stored setting could have come from the options `asked`."""
    changed = differences(stored, wanted)
    if "epochs" in asked and "steps" in changed and "batch_size" not in changed:  # so the epochs differ
        return False
    return not any(name in asked for name in changed)


def _restoring_options(wanted: Setting, earlier: Record) -> Row | None:
    """The options to add for the command to give the earlier setting, found by trying them."""
    command = {"arch": wanted.architecture, "recipe": wanted.recipe.name, **wanted.given}
    added: Row = {}
    planned = wanted
    # One option can move another, as `steps` moves `rounds`, so it may take more than one pass.
    while differences(planned.columns, earlier.settings):
        missing = [name for name in differences(planned.columns, earlier.settings) if name not in added]
        if "epochs" in command and "steps" in missing:  # the steps follow from the epochs
            missing.remove("steps")
        if not missing:
            return None
        added |= {name: earlier.settings.get(name) for name in missing}
        try:
            planned = setting(wanted.task, command | added, wanted.device)
        except InputError:
            return None
    return added


def _changes(earlier: Row, now: Row) -> str:
    names = differences(earlier, now)
    return "; ".join(f"{name} {_short(earlier.get(name))}, now {_short(now.get(name))}" for name in names)


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _flag_value(value: object) -> str:
    """With every digit, since a rounded number would be yet another setting."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
