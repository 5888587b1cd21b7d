"""`mechdihedral sweep`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import mechdihedral as md
from mechdihedral.cli.options import GROUP_HELP, Device, Json, Scheduler, Workers, output, show
from mechdihedral.cli.settings import Patience, Settings, read_value, split_settings
from mechdihedral.errors import InputError, require_choice

Axis = Annotated[list[str] | None, Option(metavar="A,B,...")]


def _values(texts: list[str] | None, kind: type = str) -> list[Any] | None:
    """A flag may be repeated, and may list values with commas."""
    try:
        return [kind(piece.strip()) for text in texts for piece in text.split(",")] if texts else None
    except ValueError as error:
        raise InputError(
            f"{' '.join(texts or [])!r} is not a list of {kind.__name__}s; write it like 1,2,3."
        ) from error


def sweep(
    out: Annotated[Path, output("The sweep folder. Runs that it already holds are skipped.")],
    groups: Annotated[list[str] | None, Argument(help=f"{GROUP_HELP} Or a .toml file of the whole grid.")] = None,
    seeds: Annotated[str | None, Option(help="Such as 0-999 or 0-9,20-29. Default: 0.")] = None,
    arch: Axis = None,
    recipe: Axis = None,
    layers: Axis = None,
    mlp_layers: Axis = None,
    width: Axis = None,
    d_model: Axis = None,
    activation: Axis = None,
    length: Axis = None,
    learning_rate: Annotated[list[str] | None, Option("--learning-rate", "--lr", metavar="A,B,...")] = None,
    penalty: Axis = None,
    epochs: Axis = None,
    goal: Axis = None,
    settings: Settings = None,
    config: Annotated[Path | None, Option(help="A TOML file of the grid. Flags override it.")] = None,
    keep_weights: Annotated[bool, Option("--keep-weights", help="Store each run's checkpoint too.")] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    patience: Patience = 300,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train and probe a grid of models, into runs.csv and clusters.csv."""
    counts = {"layers": layers, "mlp_layers": mlp_layers, "width": width, "d_model": d_model, "length": length}
    flags: dict[str, Any] = {name: _values(texts, int) for name, texts in (counts | {"epochs": epochs}).items()}
    flags |= {"learning_rate": _values(learning_rate, float), "penalty": _values(penalty, float), "seeds": seeds}
    flags |= {"arch": _values(arch), "recipe": _values(recipe), "activation": _values(activation)}
    flags["goal"] = _values(goal)
    for name, text in split_settings(settings):
        require_choice("option", name, md.sweeps.grid.AXES)
        flags[name] = [*(flags.get(name) or []), *(read_value(piece.strip()) for piece in text.split(","))]
    if groups and len(groups) == 1 and groups[0].lower().endswith(".toml"):
        config, groups = Path(groups[0]), None
    grid = md.sweeps.read_grid(config) if config else {}
    grid |= {name: value for name, value in (flags | {"groups": _values(groups)}).items() if value is not None}
    options = {"scheduler": scheduler, "workers": workers, "keep_weights": keep_weights, "device": device}
    result = md.sweep(grid.pop("groups", None), out, patience=patience, **options, **grid)
    show({"sweep": result}, as_json)
    if result.counts["failed"]:
        raise Exit(1)
