"""`mechdihedral plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.options import (
    Activation,
    Device,
    File,
    Force,
    Group,
    Layer,
    check_output,
    given,
    open_analysis,
    output,
)
from mechdihedral.errors import InputError, require_choice

CLUSTER_FIGURES = ("cayley", "logits", "abstract", "phases")


FIGURES = (*CLUSTER_FIGURES, "neuron", "ablation", "training", "trajectory", "attention")


def plot(
    file: File,
    figure: Annotated[str, Argument(metavar="FIGURE", help=f"{', '.join(FIGURES)}.")],
    out: Annotated[Path, output("A .png, .svg or .pdf file; for cayley and logits also .html, which rotates.")],
    which: Annotated[
        str | None, Argument(metavar="[WHICH]", help="A cluster such as 2D_6, or a neuron's index.")
    ] = None,
    color: Annotated[str | None, Option(help="Colour by the coset of a, b or answer.")] = None,
    layer: Layer = None,
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
) -> None:
    """Save one figure."""
    require_choice("figure", figure, FIGURES)
    check_output(out, ".png", ".svg", ".pdf", *[".html"] * (figure in ("cayley", "logits")))
    if figure == "neuron" and not (which or "").isdecimal():
        raise InputError("Give the neuron's index, as in: plot FILE neuron 12.")
    if figure in CLUSTER_FIGURES and which is None:
        raise InputError(f"Give the cluster, as in: plot FILE {figure} 2D_6. `probe FILE` lists them.")
    source, probes, viz = open_analysis(file, group, activation, device, force=force), md.probes, md.viz
    at = given(layer=-1 if layer is None and figure == "logits" else layer)
    draw = {
        "cayley": lambda: viz.cayley(probes.cayley(source, **at)[which], color=color or "a"),
        "logits": lambda: viz.cayley(
            probes.cayley(source, **at)[which], probes.logit_pca(source, **at)[which], color=color or "answer"
        ),
        "abstract": lambda: viz.abstract_cayley(probes.cayley(source, **at)[which]),
        "phases": lambda: viz.phases(probes.phases(source, **at)[which]),
        "neuron": lambda: viz.neuron(probes.neuron(source, int(which or 0), **at)),
        "ablation": lambda: viz.ablation(probes.ablation(source, **at)),
        "training": lambda: viz.training(source.model.run),
        "trajectory": lambda: viz.trajectory(probes.trajectory(source, **at)),
        "attention": lambda: viz.attention(probes.attention(source, **at)),
    }
    print(f"Wrote {draw[figure]().save(out)}")
