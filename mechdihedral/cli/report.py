"""`mechdihedral report`."""

from pathlib import Path
from typing import Annotated

import mechdihedral as md
from mechdihedral.cli.options import (
    Activation,
    Device,
    File,
    Force,
    Group,
    Order,
    check_output,
    open_analysis,
    output,
)


def report(
    file: File,
    out: Annotated[Path, output("The page to write.")] = Path("report.html"),
    order: Order = None,
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
) -> None:
    """Write one self-contained page with every analysis and figure."""
    check_output(out, ".html")
    analysis = open_analysis(file, group, activation, device, order=order, force=force)
    print(*analysis.reader.notes, f"Wrote {md.viz.report(analysis).save(out)}", sep="\n")
