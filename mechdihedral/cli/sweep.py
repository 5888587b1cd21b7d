"""`mechdihedral sweep`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import mechdihedral as md
from mechdihedral.cli.flags import Settings, split_settings, with_flags
from mechdihedral.cli.options import (
    ARCH_HELP,
    GROUP_HELP,
    LENGTH_HELP,
    Device,
    Json,
    Patience,
    Scheduler,
    Workers,
    output,
    show,
)
from mechdihedral.errors import InputError
from mechdihedral.options import OPTIONS
from mechdihedral.sweeps.seeds import parse_seeds

Texts = list[str] | None
BETWEEN_GROUPS = re.compile(r",(?![^()]*\))")  # any comma but those of D6:running(r,s)


@with_flags(repeatable=True)
def sweep(
    out: Annotated[Path, output("The sweep folder. Runs that it already holds are skipped.")],
    groups: Annotated[Texts, Argument(help=f"{GROUP_HELP} Or a .toml file of the whole grid.")] = None,
    seeds: Annotated[str | None, Option(help="Such as 0-999 or 0-9,20-29. Default: 0.")] = None,
    arch: Annotated[Texts, Option(metavar="NAME", help=ARCH_HELP)] = None,
    recipe: Annotated[Texts, Option(metavar="NAME", help="fast (the default) or paper.")] = None,
    length: Annotated[Texts, Option(metavar="INTEGER", help=LENGTH_HELP)] = None,
    operation: Annotated[Texts, Option(metavar="NAME", help="a*b (the default), a/b, a-b or a\\b.")] = None,
    settings: Settings = None,
    config: Annotated[Path | None, Option(help="A TOML file of the grid. Flags override it.")] = None,
    keep_weights: Annotated[bool, Option("--keep-weights", help="Store each run's checkpoint too.")] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    patience: Patience = None,
    device: Device = "cpu",
    as_json: Json = False,
    *,
    flags: dict[str, Texts | bool],
) -> None:
    """Train and probe a grid of models, into runs.csv and clusters.csv.

    To try several values of an option, separate them with commas: --layers 1,2 or --set equals_token=true,false.
    """
    if groups and len(groups) == 1 and groups[0].lower().endswith(".toml"):
        if config is not None:
            raise InputError(f"Give one sweep file, not both {groups[0]} and {config}.")
        config = Path(groups[0])
        groups = None
    chosen_seeds = None if seeds is None else parse_seeds(seeds)  # before the slow imports
    from mechdihedral.sweeps.grid import read_grid

    grid = read_grid(config) if config else {}
    grid |= _axes(flags | {"arch": arch, "recipe": recipe, "length": length, "operation": operation}, settings)
    if groups:
        grid["groups"] = [group.strip() for text in groups for group in BETWEEN_GROUPS.split(text)]
    if chosen_seeds is not None:
        grid["seeds"] = chosen_seeds

    result = md.sweep(
        grid.pop("groups", []),
        out,
        scheduler=scheduler,
        workers=workers,
        patience=patience,
        keep_weights=keep_weights,
        device=device,
        **grid,
    )
    show({"sweep": result}, as_json)
    if result.counts["failed"]:
        raise Exit(1)


def _axes(flags: Mapping[str, Texts | bool], settings: Texts) -> dict[str, Any]:
    """The grid's keywords. A flag may be repeated, and may list values with commas."""
    from mechdihedral.sweeps.axes import AXES, read_value  # it needs torch, which --help must not load

    texts: dict[str, list[str]] = defaultdict(list)
    for name, given in flags.items():
        if given is not None:
            texts[name] += [str(given)] if isinstance(given, bool) else given
    for name, text in split_settings(settings, AXES):
        texts[name].append(text)

    axes: dict[str, Any] = {}
    for name, typed in texts.items():
        text = ",".join(typed)
        if name in OPTIONS and not OPTIONS[name].is_axis:
            axes[name] = read_value(name, text)
        else:
            axes[name] = [read_value(name, piece) for piece in text.split(",")]
    return axes
