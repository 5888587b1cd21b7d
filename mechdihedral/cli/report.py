"""`mechdihedral report`."""

from pathlib import Path
from typing import Annotated

import mechdihedral as md
from mechdihedral.cli.destination import Destination
from mechdihedral.cli.opening import File, Opening, with_opening
from mechdihedral.cli.options import output


@with_opening
def report(
    file: File,
    out: Annotated[Path | None, output("The page to write. Default: report.html.")] = None,
    *,
    opening: Opening,
) -> None:
    """Write one self-contained page with every analysis and figure."""
    page = Destination(out, Path("report.html"), ".html")
    analysis = opening.open(file)
    path = page.write(md.viz.report(analysis))
    print(*analysis.reader.notes, f"Wrote {path}", sep="\n")
