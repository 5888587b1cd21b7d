"""`mechdihedral reproduce`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.flags import Settings, read_flags, split_settings
from mechdihedral.cli.options import Device, Json, Patience, Scheduler, Workers, output, show
from mechdihedral.options import OPTIONS
from mechdihedral.paper.names import NAMES, chosen_names

NAMES_HELP = f"Any of {', '.join(NAMES)}. Default: all."


def reproduce(
    names: Annotated[list[str] | None, Argument(help=NAMES_HELP)] = None,
    out: Annotated[Path, output("The folder for the runs, figures and tables.")] = Path("reproduction"),
    seeds: Annotated[int | None, Option(min=1, help="Seeds for each setting. Default: a reduced number.")] = None,
    transformer_seeds: Annotated[int | None, Option(min=1, help="The same, for transformers alone.")] = None,
    recipe: Annotated[str, Option(help="fast or paper.")] = "fast",
    max_n: Annotated[int | None, Option(min=2, help="The largest D_n for figure6's MLPs. Default: 64.")] = None,
    transformer_max_n: Annotated[int | None, Option(min=2, help="The same for its transformers. Default: 32.")] = None,
    settings: Settings = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    patience: Patience = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Redo the paper's figures and tables, with its values beside ours."""
    chosen = chosen_names(names)  # before the slow imports
    options: dict[str, Any] = read_flags(dict(split_settings(settings, OPTIONS)))
    options["recipe"] = recipe
    results = md.reproduce(
        chosen,
        out,
        seeds=seeds,
        transformer_seeds=transformer_seeds,
        max_n=max_n,
        transformer_max_n=transformer_max_n,
        device=device,
        scheduler=scheduler,
        workers=workers,
        patience=patience,
        **options,
    )
    show(results, as_json, f"Figures and tables are in {out}")
