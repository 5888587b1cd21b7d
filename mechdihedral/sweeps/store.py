"""A sweep folder: one JSON file a finished run, and the tables made from them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mechdihedral import files
from mechdihedral.errors import InputError
from mechdihedral.results import Result
from mechdihedral.sweeps.grid import Setting

FORMAT = 1
STATUSES = ("ok", "unconverged", "unsolved", "diverged", "failed")
IDENTITY = ("key", "setting", "seed", "group", "length", "arch", "layers", "mlp_layers", "recipe")

Record = dict[str, Any]


def write_csv(frame: pd.DataFrame, path: Path) -> Path:
    """Lists become space-separated, and text that a spreadsheet would run as a formula gets a leading quote."""

    def safe(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return " ".join(map(str, value))
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    text = {name: frame[name].map(safe) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])}
    return files.write(path, frame.assign(**text).convert_dtypes().to_csv(index=False, lineterminator="\n"))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sweep(Result):
    """Its rows are the runs. It prints how many of each setting ended how."""

    stored: tuple[Record, ...]

    def records(self) -> list[dict[str, Any]]:
        return [record["config"] | record["run"] for record in self.stored]

    @property
    def runs(self) -> pd.DataFrame:
        return self.to_frame()

    @property
    def clusters(self) -> pd.DataFrame:
        rows = [{k: each["config"][k] for k in IDENTITY} | row for each in self.stored for row in each["clusters"]]
        return pd.DataFrame(rows, columns=None if rows else [*IDENTITY, "irrep", "layer"])

    @property
    def counts(self) -> dict[str, int]:
        return {status: sum(each["run"]["status"] == status for each in self.stored) for status in STATUSES}

    def shown(self) -> list[dict[str, Any]]:
        if not self.stored:
            return []
        runs = self.runs
        settings = [name for name in self.stored[0]["config"] if name not in ("key", "setting", "seed")]
        varying = [name for name in settings if name in ("group", "arch") or runs[name].nunique() > 1][:7]
        return [
            {name: part[name].iloc[0] for name in varying}
            | {"runs": len(part), **{status: (part["status"] == status).sum() for status in STATUSES}}
            for _, part in runs.groupby("setting", sort=False)
        ]

    def details(self) -> dict[str, Any]:
        return {"counts": self.counts}


class Store:
    def __init__(self, folder: files.PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self.records = {path.stem: self._read(path) for path in self.folder.glob("runs/*.json")}
        if not (self.folder / "runs").is_dir() and any(
            (self.folder / n).exists() for n in ("runs.csv", "clusters.csv")
        ):
            raise InputError(f"{self.folder} has tables but no runs/ folder, so a sweep would lose them; use another.")

    @staticmethod
    def _read(path: Path) -> Record:
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            newer, _ = record["format"] > FORMAT, (record["run"]["status"], record["config"], record["clusters"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged or is not a run; delete it, and the sweep will redo it.") from error
        if newer:
            raise InputError(f"{path} has format {record['format']}, newer than this release's {FORMAT}; upgrade.")
        return record

    def check_writable(self) -> None:
        files.check_writable(self.folder / "runs" / "any.json")

    def _weights(self, key: str) -> Path:
        return self.folder / "weights" / f"{key}.safetensors"

    def has(self, key: str, weights: bool) -> bool:
        """A run that failed with an error is tried again, since the cause may have been the machine."""
        status = self.records[key]["run"]["status"] if key in self.records else "failed"
        return status != "failed" and (not weights or status == "diverged" or self._weights(key).exists())

    def add(self, setting: Setting, seed: int, outcome: Record) -> None:
        key = setting.run_key(seed)
        if outcome["run"]["status"] == "failed" and self.has(key, weights=False):
            return
        if "weights" in outcome:  # first, since the record is what marks the run as finished
            files.write(self._weights(key), outcome.pop("weights"))
        config = {"key": key, "setting": setting.key, "seed": seed, **setting.columns}
        record = {"format": FORMAT, "config": config, **outcome}
        files.write(self.folder / "runs" / f"{key}.json", json.dumps(record, allow_nan=False))
        self.records[key] = record

    def select(self, keys: Iterable[str] | None = None) -> Sweep:
        def order(record: Record) -> tuple:
            return tuple(record["config"][name] for name in ("order", "group", "arch", "setting", "seed"))

        chosen = sorted((self.records[key] for key in (self.records if keys is None else set(keys))), key=order)
        errors = dict.fromkeys(f"Failed: {each['run']['error']}" for each in chosen if "error" in each["run"])
        return Sweep(title=f"{len(chosen)} runs in {self.folder}", notes=tuple(errors)[:5], stored=tuple(chosen))

    def write_tables(self) -> None:
        if self.records:
            everything = self.select()
            write_csv(everything.runs, self.folder / "runs.csv")
            write_csv(everything.clusters, self.folder / "clusters.csv")


def open_sweep(folder: files.PathLike) -> Sweep:
    """Everything that a sweep folder holds."""
    if not (Path(folder).expanduser() / "runs").is_dir():
        raise InputError(f"{folder} is not a sweep folder: it has no runs/ inside.")
    return Store(folder).select()
