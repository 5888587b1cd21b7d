"""`mechdihedral compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.opening import Opening, with_opening
from mechdihedral.cli.options import Json, show


@with_opening
def compare(
    first: Annotated[Path, Argument(metavar="FIRST", help="A checkpoint: this project's, or someone else's.")],
    second: Annotated[Path, Argument(metavar="SECOND", help="Another of the same group, of any architecture.")],
    layer: Annotated[int, Option(help="Of neurons, in both models. Counted from 0.")] = 0,
    as_json: Json = False,
    *,
    opening: Opening,
) -> None:
    """Compare two models' irreps, hinges and activations, up to the group's symmetries."""
    stored = [opening.read(file) for file in (first, second)]  # a bad second file is refused before any model is built
    analysis, other = map(opening.analyse, stored)
    show({"compare": md.probes.compare(analysis, other, layer=layer)}, as_json)
