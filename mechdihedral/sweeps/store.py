"""A sweep folder: one JSON file for each run, their checkpoints, and the tables made from them."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from toolz import groupby

from mechdihedral._util import files
from mechdihedral._util.outputs import Outputs
from mechdihedral.errors import InputError
from mechdihedral.notes import Note
from mechdihedral.sweeps.record import NotARun, Outcome, Record, read_record
from mechdihedral.sweeps.result import Sweep, at_most
from mechdihedral.sweeps.setting import KEY_LENGTH, Setting, key_of
from mechdihedral.sweeps.tables import CLUSTERS_TABLE, RUNS_TABLE, recognise_table, to_csv

TABLES = (RUNS_TABLE, CLUSTERS_TABLE)
RUN_KEY = re.compile(rf"[0-9a-f]{{{KEY_LENGTH}}}-\d+")

# Format 1 has no fingerprint. Training is chaotic, so losses as close as this come from the same weights.
SAME_LOSS = 1e-6


class Store:
    """A sweep folder, which other processes may be writing too.

    Attributes:
        folder: Where it is. Nothing is made there before `prepare`.
        records: Its runs by key, as of the last `refresh`.
    """

    def __init__(self, folder: files.PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self.records: dict[str, Record] = {}
        self._files: dict[Path, Record] = {}
        self._outputs = Outputs(self.folder, lambda path: recognise_table(path, self._files.values()))
        self.refresh()

    def refresh(self) -> None:
        """Read the runs that are new on the disk. A copy of a run, such as a sync tool leaves, counts once."""
        known = self._files
        self._files = {}
        for path in sorted(self.folder.glob("runs/*.json")):
            record = known.get(path)
            if record is None or not record.is_finished:  # a finished run never changes
                record = _read_if_run(path)
            if record is not None:
                self._files[path] = record

        def preference(path: Path) -> tuple[bool, bool]:
            record = self._files[path]
            return record.is_finished, path.stem == record.key

        ranked = [self._files[path] for path in sorted(self._files, key=preference)]
        self.records = {record.key: record for record in ranked}  # the last of a key stays

    def adopt(self, settings: Iterable[Setting]) -> dict[Setting, Setting]:
        """Each setting, under the name that this folder has for it.

        A stored setting is known by its config, since its key may predate an option that today's key counts.
        """
        examples = {record.setting: record for record in self.records.values()}
        by_config = groupby(lambda record: key_of("", record.settings), examples.values())
        adopted = {}
        for setting in settings:
            alike = by_config.get(key_of("", setting.columns), [])
            names = [record.setting for record in alike if record.has_table(setting.task.digest)]
            is_renamed = names and setting.key not in names
            adopted[setting] = replace(setting, stored_as=min(names)) if is_renamed else setting
        return adopted

    def prepare(self) -> None:
        """Make sure, before any work starts, that a sweep can write here and would destroy nothing.

        Raises:
            InputError: It cannot, or it would.
        """
        self._outputs.check(TABLES)
        has_tables = any((self.folder / name).exists() for name in TABLES)
        if has_tables and not (self.folder / "runs").is_dir():
            raise InputError(f"{self.folder} has tables but no runs/ folder, so a sweep would lose them; use another.")
        files.check_writable(self._record_path("any"))

    def is_finished(self, key: str) -> bool:
        """Whether the folder holds this run, and not just an error in its place."""
        return key in self.records and self.records[key].is_finished

    def lacks_weights(self, key: str) -> bool:
        """Whether this run finished with weights that the folder does not hold."""
        if not self.is_finished(key) or self.records[key].status == "diverged":
            return False
        return not self._weights_path(key).exists()

    def add(self, setting: Setting, seed: int, outcome: Outcome) -> None:
        """Store a run, unless the folder holds it by now. Its weights are kept only if they are the stored run's."""
        record = Record.of(setting, seed, outcome)
        path = self._record_path(record.key)
        weights = self._weights_path(record.key)
        with self._outputs.locked():
            if not self.is_finished(record.key) and path.exists():  # another sweep may have stored it
                self.records[record.key] = read_record(path)
            if not self.is_finished(record.key):
                if weights.exists():  # their own record was deleted, so they need not be this run's
                    self._outputs.set_aside(weights)
                files.write(path, record.to_json())
                self._files[path] = record
                self.records[record.key] = record
            is_stored_run = _same_weights(self.records[record.key], record)
            if outcome.checkpoint is not None and is_stored_run and not weights.exists():
                files.write(weights, outcome.checkpoint)

    def select(self, keys: Iterable[str] | None = None, notes: Iterable[Note] = ()) -> Sweep:
        """The runs with these keys, or all of them, with any `notes` that should go with them."""
        chosen = set(self.records if keys is None else keys)
        copies = [
            Note(f"{path} is a copy of run {record.key}, and is not counted.", "provenance")
            for path, record in self._files.items()
            if record.key in chosen and record is not self.records[record.key] and path.stem != record.key
        ]
        return Sweep.of([self.records[key] for key in chosen], self.folder, [*notes, *at_most(copies)])

    def write_tables(self) -> None:
        """Rebuild the tables from every run on the disk, whichever process stored it.

        Raises:
            InputError: The user has changed a table.
        """
        with self._outputs.locked():
            self.refresh()
            if self.records:
                everything = self.select()
                self._outputs.write({RUNS_TABLE: to_csv(everything.runs), CLUSTERS_TABLE: to_csv(everything.clusters)})

    def _record_path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"

    def _weights_path(self, key: str) -> Path:
        return self.folder / "weights" / f"{key}.safetensors"


def open_sweep(folder: files.PathLike) -> Sweep:
    """Everything that a sweep folder holds. Nothing in the folder changes.

    Args:
        folder: The output of `sweep` or `reproduce`, from this release or an earlier one.

    Returns:
        The runs, with their tables as `.runs` and `.clusters`.

    Raises:
        InputError: It is not a sweep folder, or a run's file is damaged or from a later release.
    """
    if not (Path(folder).expanduser() / "runs").is_dir():
        raise InputError(f"{folder} is not a sweep folder: it has no runs/ inside.")
    return Store(folder).select()


def _read_if_run(path: Path) -> Record | None:
    """Other programs use a folder called runs too, so a stranger there is a fault only under a run's name."""
    try:
        return read_record(path)
    except (NotARun, OSError):
        if RUN_KEY.fullmatch(path.stem):
            raise
        return None


def _same_weights(stored: Record, new: Record) -> bool:
    if stored.fingerprint is not None:
        return stored.fingerprint == new.fingerprint
    pairs = [(stored.run.get(name), new.run.get(name)) for name in ("steps_run", "train_loss", "test_loss")]
    return all(old is not None and now is not None and math.isclose(old, now, rel_tol=SAME_LOSS) for old, now in pairs)
