"""The arguments and options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mechdihedral as md
from mechdihedral import files
from mechdihedral.errors import InputError

GROUP_HELP = "D18, C113, S5, A5, Dic6, Q8, C3xS3, random36, or a table as a .csv or .npy file."

File = Annotated[Path, Argument(metavar="FILE", help="A checkpoint: this project's, or someone else's with --group.")]
Group = Annotated[str | None, Option(help=f"The group of someone else's checkpoint: {GROUP_HELP}")]
Activation = Annotated[str | None, Option(help="Of someone else's checkpoint: relu, gelu or quadratic.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Layer = Annotated[int | None, Option(help="Counted from 0.")]
Force = Annotated[bool, Option("--force", help="Analyse a model even if it shows no structure.")]
Order = Annotated[int | None, Option(min=1, help="Of the fits: 1, or 2 to add the (ρ, ρ) blocks. Default: as needed.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A dask scheduler. Default: a local cluster.")]
Workers = Annotated[int | None, Option(min=1, help="Local worker processes. Default: one a core.")]


def output(help: str) -> Any:
    return Option("--output", "-o", help=help)


def check_output(path: Path, *suffixes: str) -> None:
    """Before the work starts. Insisting on the suffix also keeps a page from replacing a model."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}; end the name with {' or '.join(suffixes)}.")
    files.check_writable(path)


def show(results: dict[str, Any], as_json: bool) -> None:
    """One result, or several by name."""
    if as_json:
        data = {name: result.to_dict() for name, result in results.items()}
        print(json.dumps(data if len(data) > 1 else next(iter(data.values())), allow_nan=False))
    else:
        print(*results.values(), sep="\n\n")


def open_analysis(file: Path, group: str | None, activation: str | None, device: str, **options: Any) -> Any:
    model = md.load(file, group, activation=activation, device=device)
    return md.probes.Analysis(model, **options)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
