"""`mechdihedral probe`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import mechdihedral as md
from mechdihedral.cli.opening import File, Opening, with_opening
from mechdihedral.cli.options import Json, Layer, show
from mechdihedral.errors import require_choice

if TYPE_CHECKING:
    from mechdihedral.probes import Probe


def _offered() -> dict[str, "Probe"]:
    """The probes that need nothing but a model."""
    return {name: probe for name, probe in md.probes.registered().items() if probe.stands_alone}


def _list_probes(wanted: bool) -> None:
    if wanted:
        for name, probe in sorted(_offered().items()):
            print(f"{name:<13} {probe.summary}")
        raise Exit


@with_opening
def probe(
    file: File,
    names: Annotated[
        list[str] | None,
        Option("--probe", "-p", help="Such as cayley or sinusoids; may be repeated. Default: summary."),
    ] = None,
    layer: Layer = None,
    as_json: Json = False,
    listed: Annotated[bool, Option("--list", callback=_list_probes, is_eager=True, help="List the probes.")] = False,
    *,
    opening: Opening,
) -> None:
    """Print a model's Cayley graphs, or any other probe."""
    default = "summary" if layer is None else "cayley"
    chosen = [name.replace("_", "-") for name in names or [default]]
    offered = _offered()
    for name in chosen:
        require_choice("probe", name, offered)
    analysis = opening.open(file)
    show({name: offered[name].run(analysis, layer=layer) for name in chosen}, as_json)
