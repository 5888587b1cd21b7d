"""`mechdihedral ablate`."""

from typing import Annotated

from typer import Option

import mechdihedral as md
from mechdihedral.cli.options import (
    Activation,
    Device,
    File,
    Force,
    Group,
    Json,
    Order,
    open_analysis,
    show,
)
from mechdihedral.errors import require_choice


def ablate(
    file: File,
    layer: Annotated[int | None, Option(help="Counted from 0. Default: every layer.")] = None,
    mode: Annotated[str, Option(help="What a removed neuron is set to: zero or mean.")] = "zero",
    irreps: Annotated[str | None, Option(help="What the fits use: own, learned or all.")] = None,
    order: Order = None,
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Replace neurons with their sinusoid fits, and remove or keep each cluster."""
    require_choice("mode", mode, ("zero", "mean"))
    analysis = open_analysis(file, group, activation, device, order=order, force=force)
    show({"ablation": md.probes.ablation(analysis, layer=layer, mode=mode, irreps=irreps)}, as_json)
