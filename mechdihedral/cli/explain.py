"""`mechdihedral explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.destination import STILLS, Destination
from mechdihedral.cli.opening import File, Opening, with_opening
from mechdihedral.cli.options import By, Json, output, show

if TYPE_CHECKING:
    from mechdihedral.probes.logits import splits


@with_opening
def explain(
    file: File,
    elements: Annotated[list[str], Argument(metavar="A B", help="The factors, as indices or names such as sr^3.")],
    out: Annotated[Path | None, output("A .html page, or a .pdf, .svg or .png. Default: figure7.html.")] = None,
    by: By = None,
    steps: Annotated[bool, Option("--steps", help="Draw each row in its own order of steps.")] = False,
    as_json: Json = False,
    *,
    opening: Opening,
) -> None:
    """Split one input's logits by cluster or by irrep (Figure 7)."""
    page = Destination(out, Path("figure7.html"), ".html", *STILLS)
    stored = opening.read(file)
    opening.task(stored).encode(*elements)  # a wrong element is refused before TransformerLens loads
    a, b, *more = elements
    parts = md.probes.decompose(opening.analyse(stored), a, b, *more, by=cast("splits.By | None", by))
    path = page.write(md.viz.decomposition(parts, order="steps" if steps else "index"))
    show({"decomposition": parts}, as_json, f"Wrote {path}")
