"""`mechdihedral probe`."""

from typing import Annotated, Any

from typer import Option

import mechdihedral as md
from mechdihedral.cli.options import (
    Activation,
    Device,
    File,
    Force,
    Group,
    Json,
    Layer,
    Order,
    given,
    open_analysis,
    show,
)
from mechdihedral.errors import require_choice

BY_LAYER = (
    "cayley",
    "geometry",
    "gft",
    "clusters",
    "sinusoids",
    "phases",
    "generators",
    "pca",
    "logit-pca",
    "active-sets",
    "subgroups",
    "algorithm",
    "attention",
    "trajectory",
)


WHOLE_MODEL = ("summary", "performance", "depth")


def probe(
    file: File,
    names: Annotated[
        list[str] | None,
        Option("--probe", "-p", help=f"May be repeated: {', '.join(WHOLE_MODEL + BY_LAYER)}. Default: summary."),
    ] = None,
    layer: Layer = None,
    position: Annotated[int, Option(help="The token position to read.")] = -1,
    order: Order = None,
    min_share: Annotated[float | None, Option(help="The least share of a cluster. Default: 0.005.")] = None,
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Print a model's Cayley graphs, or any other probe."""
    names = [name.replace("_", "-") for name in names or ["summary" if layer is None else "cayley"]]
    for name in names:
        require_choice("probe", name, WHOLE_MODEL + BY_LAYER)
    options = given(position=position, order=order, min_share=min_share, force=force)
    analysis = open_analysis(file, group, activation, device, **options)

    def run(name: str) -> Any:
        function = getattr(md.probes, "cayley" if name == "geometry" else name.replace("-", "_"))
        result = function(analysis, **(given(layer=layer) if name in BY_LAYER else {}))
        return result.geometry if name == "geometry" else result

    show({name: run(name) for name in names}, as_json)
