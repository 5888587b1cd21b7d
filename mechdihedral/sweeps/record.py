"""One run as a sweep folder stores it: a JSON file, which never changes once the run has finished."""

import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from mechdihedral.errors import InputError
from mechdihedral.results.result import Row
from mechdihedral.sweeps.provenance import CODE_COLUMNS, provenance
from mechdihedral.sweeps.setting import NEUTRAL, RUN_NAMES, Setting, key_of

FORMAT = 2

Status = Literal["ok", "unconverged", "unsolved", "diverged", "failed"]
STATUSES: tuple[Status, ...] = get_args(Status)

# The columns that reading, sorting and the tables rely on.
REQUIRED_CONFIG = {
    "key": str,
    "setting": str,
    "seed": int,
    "group": str,
    "order": int,
    "length": int,
    "arch": str,
    "layers": int,
    "mlp_layers": int,
    "recipe": str,
}


class NotARun(InputError):
    """A file is damaged, or never was a run."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a worker sends back for one seed.

    Attributes:
        run: The run's row, without its configuration.
        clusters: A row for each cluster of each layer.
        fingerprint: A digest of the trained weights.
        checkpoint: The model as a file, where it was asked for.
    """

    run: Row
    clusters: list[Row] = field(default_factory=list)
    fingerprint: str | None = None
    checkpoint: bytes | None = None


def failure(reason: str) -> Outcome:
    """The outcome of a run that ended in an error."""
    return Outcome(run={"status": "failed", "error": reason, **provenance()})


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """A stored run.

    Attributes:
        config: Its key, setting and seed, and every option as it was used.
        run: Its status, scores and versions.
        clusters: A row for each cluster of each layer.
        table: A digest of the task's table. Format 1 has none.
        asked: The options that the user gave. Format 1 does not say.
        fingerprint: A digest of the trained weights. Format 1 has none.
    """

    config: Row
    run: Row
    clusters: list[Row]
    table: str | None = None
    asked: Row | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, setting: Setting, seed: int, outcome: Outcome) -> "Record":
        """The record of a run that has just ended."""
        return cls(
            config={"key": setting.run_key(seed), "setting": setting.key, "seed": seed, **setting.columns},
            run=outcome.run,
            clusters=outcome.clusters,
            table=setting.task.digest,
            asked=setting.asked,
            fingerprint=outcome.fingerprint,
        )

    @property
    def key(self) -> str:
        """The run's name in its folder."""
        return self.config["key"]

    @property
    def setting(self) -> str:
        """Its setting's name in the folder."""
        return self.config["setting"]

    @property
    def status(self) -> Status:
        """How the run ended."""
        return self.run["status"]

    @property
    def is_finished(self) -> bool:
        """A run that ended in an error is not, since the cause may have been the machine."""
        return self.status != "failed"

    @property
    def stored_settings(self) -> Row:
        """The columns that decided the run, as its file has them."""
        return {name: value for name, value in self.config.items() if name not in RUN_NAMES}

    @cached_property
    def settings(self) -> Row:
        """The same, with the options that did not yet exist at their defaults."""
        missing = {name: value for name, value in NEUTRAL.items() if name not in self.config}
        return self.stored_settings | missing

    @property
    def row(self) -> Row:
        """Its row in runs.csv."""
        return self.config | self.settings | self.run

    @property
    def origin(self) -> Row:
        """The columns that its clusters may repeat: its configuration, and the code that made it."""
        return self.config | self.settings | {name: self.run.get(name) for name in CODE_COLUMNS}

    def has_table(self, table: str) -> bool:
        """Whether the run learned the table with this digest."""
        if self.table is not None:
            return self.table == table
        # Format 1 keeps the table only inside the key, so the key is made again from the stored config.
        return key_of(table, self.stored_settings) == self.setting

    def to_json(self) -> str:
        """The file's text."""
        return json.dumps({"format": FORMAT} | asdict(self), allow_nan=False)


def read_record(path: Path) -> Record:
    """Read a run's file, of any format up to this release's.

    Raises:
        NotARun: The file is damaged, or is something else.
        InputError: Its format is newer than this release.
    """
    try:
        content = json.loads(path.read_bytes())
        flaw = _flaw(content)
    except ValueError:
        flaw = "it is not JSON"
    if flaw:
        raise NotARun(f"{path} is damaged ({flaw}); delete it, and the sweep will redo the run.")
    if content["format"] > FORMAT:
        raise InputError(f"{path} has format {content['format']}, newer than this release's {FORMAT}; upgrade.")
    return Record(**{part.name: content.get(part.name) for part in fields(Record)})


def _flaw(content: object) -> str | None:
    """What keeps some JSON from being a run, if anything."""
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        return "it has no format"
    if content["format"] > FORMAT:  # its layout is not for this release to judge
        return None
    for name, kind in (("config", dict), ("run", dict), ("clusters", list)):
        if not isinstance(content.get(name), kind):
            return f"it has no {name}"
    for name, column_kind in REQUIRED_CONFIG.items():
        if not isinstance(content["config"].get(name), column_kind):
            return f"it has no config.{name}"
    if content["run"].get("status") not in STATUSES:
        return "it has no run.status"
    if not all(isinstance(row, dict) and {"irrep", "layer"} <= row.keys() for row in content["clusters"]):
        return "a cluster has no irrep or layer"
    if not isinstance(content.get("asked"), dict | None):
        return "its asked options are not a table"
    return None
