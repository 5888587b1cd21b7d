"""`mechdihedral ablate`."""

from typing import Annotated, Literal, cast

from typer import Option

import mechdihedral as md
from mechdihedral.cli.opening import File, Opening, with_opening
from mechdihedral.cli.options import Json, show
from mechdihedral.errors import require_choice


@with_opening
def ablate(
    file: File,
    layer: Annotated[int | None, Option(help="Counted from 0. Default: every layer.")] = None,
    mode: Annotated[str, Option(help="What a removed neuron is set to: zero or mean.")] = "zero",
    irreps: Annotated[str | None, Option(help="What the fits use: own, learned or all.")] = None,
    as_json: Json = False,
    *,
    opening: Opening,
) -> None:
    """Replace neurons with their sinusoid fits, and remove or keep each cluster."""
    require_choice("mode", mode, ("zero", "mean"))
    table = md.probes.ablation(opening.open(file), layer=layer, mode=cast(Literal["zero", "mean"], mode), irreps=irreps)
    show({"ablation": table}, as_json)
