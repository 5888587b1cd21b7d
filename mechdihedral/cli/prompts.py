"""`mechdihedral prompts`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.destination import STILLS, check_output
from mechdihedral.cli.options import Device, Json, output, show
from mechdihedral.errors import InputError

if TYPE_CHECKING:
    from mechdihedral.results.result import Result

MODEL_HELP = "A Hugging Face causal language model's name, such as openai-community/gpt2, or its folder."
WORDS_HELP = "One for each element, in order: apart, or as one list with commas."


def prompts(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)],
    words: Annotated[list[str], Argument(metavar="WORD...", help=WORDS_HELP)],
    templates: Annotated[
        list[str], Option("--template", "-t", help='A text with one {}, such as "It was on {}"; may be repeated.')
    ],
    group: Annotated[str | None, Option(help="Default: the cyclic group with an element for each word.")] = None,
    of: Annotated[
        str | None, Option(metavar="HOOK", help="Print one hook's spectrum and graphs, as blocks.7.hook_resid_post.")
    ] = None,
    remove: Annotated[str | None, Option(metavar="IRREPS", help="Project these out at --at, as 2D_1,2D_2.")] = None,
    keep: Annotated[str | None, Option(metavar="IRREPS", help="Project all others out at --at.")] = None,
    at: Annotated[str | None, Option(metavar="HOOK", help="Where --remove or --keep edits the words.")] = None,
    out: Annotated[
        Path | None, output("Also write the report as .html, or the last table's figure as .png, .svg or .pdf.")
    ] = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Print how a language model holds some words, such as the weekdays, layer by layer."""
    if (at is not None) != ((remove is None) != (keep is None)) or (remove and keep):
        raise InputError(
            "--at HOOK goes with either --remove or --keep, as in --remove 2D_1 --at blocks.3.hook_resid_post."
        )
    check_output(out, ".html", *STILLS)
    place = md.models.find_device(device)
    source = md.hooks.prompts(model, templates, words if words[1:] else _split(words[0]), group)
    source.model.to(place)

    with ExitStack() as edits:
        if at is not None:
            removed, kept = (None if names is None else _split(names) for names in (remove, keep))
            edits.enter_context(md.hooks.project(source, at, remove=removed, keep=kept))
        source = source.remembering()
        spectrum = md.probes.spectrum(source) if of is None else md.probes.spectrum(source, of=of)
        graphs = None if of is None else md.probes.cayley(source, of=of)
        results: dict[str, Result] = {"spectrum": spectrum} | ({} if graphs is None else {"cayley": graphs})
        if out is not None and out.suffix.lower() == ".html":
            md.viz.report(source).save(out)
        elif out is not None:
            (md.viz.cayley(graphs) if graphs else md.viz.spectrum(spectrum)).save(out)
    show(results, as_json, "" if out is None else f"Wrote {out}")


def _split(listed: str) -> list[str]:
    return [each.strip() for each in listed.split(",")]
