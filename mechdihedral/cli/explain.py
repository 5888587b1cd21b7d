"""`mechdihedral explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import mechdihedral as md
from mechdihedral.cli.options import (
    Activation,
    Device,
    File,
    Force,
    Group,
    Json,
    check_output,
    output,
    show,
)


def explain(
    file: File,
    elements: Annotated[list[str], Argument(metavar="A B", help="The factors, as indices or names such as sr^3.")],
    out: Annotated[Path, output("The page to write.")] = Path("figure7.html"),
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Split one input's logits by cluster (Figure 7)."""
    check_output(out, ".html")
    stored = md.checkpoints.read(file, group, activation=activation)
    stored.task.encode(*elements)
    parts = md.probes.decompose(stored.build(device), *elements, force=force)
    md.viz.decomposition(parts).save(out)
    show({"decomposition": parts}, as_json)
    if not as_json:
        print(f"Wrote {out}")
