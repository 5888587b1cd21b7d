"""`mechdihedral plot`."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import mechdihedral as md
from mechdihedral.cli.opening import File, Opening, with_opening
from mechdihedral.cli.options import Layer, check_output, output
from mechdihedral.errors import InputError, require_choice

if TYPE_CHECKING:
    from mechdihedral.probes import Plot

SUBJECTS = {"result": "", "cluster": "CLUSTER", "neuron": "INDEX"}  # what follows a figure's name


def _list_figures(wanted: bool) -> None:
    if wanted:
        for name, (probe, plot) in sorted(md.probes.plots().items()):
            usage = f"{name} {SUBJECTS[plot.of]}"
            print(f"{usage:<18} {probe.summary}")
        raise Exit


def _check_subject(figure: str, plot: "Plot", which: str | None) -> None:
    if plot.of == "neuron" and not (which or "").isdecimal():
        raise InputError(f"Give the neuron's index, as in: plot FILE {figure} 12.")
    if plot.of == "cluster" and which is None:
        raise InputError(f"Give the cluster, as in: plot FILE {figure} 2D_6. `probe FILE` lists them.")
    if plot.of == "result" and which is not None:
        raise InputError(f"The figure {figure} shows the whole model; leave out {which!r}.")


@with_opening
def plot(
    file: File,
    figure: Annotated[str, Argument(metavar="FIGURE", help="Such as cayley, neuron or ablation.")],
    out: Annotated[Path, output("A .png, .svg or .pdf file; for cayley and logits also .html, which rotates.")],
    which: Annotated[
        str | None, Argument(metavar="[WHICH]", help="A cluster such as 2D_6, or a neuron's index.")
    ] = None,
    color: Annotated[str | None, Option(help="Colour by the coset of a, b or answer.")] = None,
    layer: Layer = None,
    listed: Annotated[bool, Option("--list", callback=_list_figures, is_eager=True, help="List the figures.")] = False,
    *,
    opening: Opening,
) -> None:
    """Save one figure."""
    figures = md.probes.plots()
    require_choice("figure", figure, figures)
    probe, chosen = figures[figure]
    _check_subject(figure, chosen, which)
    check_output(out, *chosen.formats)
    if color is not None and "color" not in inspect.signature(chosen.function).parameters:
        raise InputError(f"The figure {figure} has no colouring to choose; leave out --color.")

    analysis = opening.open(file)
    if layer is None and chosen.after:  # so that the probes agree on the layer
        layer = probe.default_layer
    arguments = [int(which)] if chosen.of == "neuron" and which else []
    earlier = [md.probes.registered()[name].run(analysis, layer=layer) for name in chosen.after]
    results = [*earlier, probe.run(analysis, *arguments, layer=layer)]
    shown = [result[which] if chosen.of == "cluster" and isinstance(result, Mapping) else result for result in results]
    style = {} if color is None else {"color": color}
    print(f"Wrote {chosen.function(*shown, **style).save(out)}")
