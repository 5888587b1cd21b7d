"""`mechdihedral probe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import mechdihedral as md
from mechdihedral.cli.opening import File, Opening, with_opening
from mechdihedral.cli.options import Json, Layer, Over, keywords_for, show
from mechdihedral.cli.samples import LabelsFile, TogetherFile, open_source
from mechdihedral.errors import InputError, require_choice

if TYPE_CHECKING:
    from mechdihedral.probes.registry import Probe


def _offered() -> dict[str, "Probe"]:
    """The probes that need nothing but a model, and `compare`, which takes --other."""
    return {name: probe for name, probe in md.probes.registered().items() if probe.stands_alone or name == "compare"}


def _list_probes(wanted: bool) -> None:
    if wanted:
        for name, probe in sorted(_offered().items()):
            print(f"{name:<18} {probe.summary}")
        raise Exit


@with_opening
def probe(
    file: File,
    names: Annotated[
        list[str] | None,
        Option("--probe", "-p", help="Such as cayley or sinusoids; may be repeated. Default: summary."),
    ] = None,
    of: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Print the spectrum of this hook or weight, such as hook_embed; may be repeated."),
    ] = None,
    other: Annotated[Path | None, Option(metavar="FILE", help="The second checkpoint, for -p compare.")] = None,
    length: Annotated[int | None, Option(min=1, help="Of the words, for -p tracking and counterexample.")] = None,
    layer: Layer = None,
    over: Over = None,
    labels: LabelsFile = None,
    together: TogetherFile = None,
    as_json: Json = False,
    listed: Annotated[bool, Option("--list", callback=_list_probes, is_eager=True, help="List the probes.")] = False,
    *,
    opening: Opening,
) -> None:
    """Print a model's Cayley graphs, or any other probe."""
    default = ["summary" if layer is None and over is None else "cayley"]
    if labels is not None:
        default = ["spectrum"]
    chosen = [name.replace("_", "-") for name in names or ([] if of else default)]
    offered = _offered()
    for name in chosen:
        require_choice("probe", name, offered)
    if of and "spectrum" in chosen:  # the places named take the place of the overview
        chosen.remove("spectrum")
    if ("compare" in chosen) != (other is not None):
        raise InputError("-p compare and --other FILE go together: the file is the model to compare with.")
    keywords = {name: keywords_for(offered[name], over=over, length=length) for name in chosen}
    source = open_source(file, labels, together, opening, of=of, other=other, layer=layer, over=over)
    further = {} if other is None else {"compare": [opening.open(other)]}
    results = {
        name: offered[name].run(source, *further.get(name, []), layer=layer, **keywords[name]) for name in chosen
    }
    spectrum = offered["spectrum"]
    for place in of or []:
        results[f"spectrum of {place}"] = spectrum.run(source, place, **keywords_for(spectrum, over=over))
    show(results, as_json)
