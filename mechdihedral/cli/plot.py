"""`mechdihedral plot`."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Exit, Option

import mechdihedral as md
from mechdihedral.cli.destination import STILLS, Destination, check_output
from mechdihedral.cli.opening import Opening, with_opening
from mechdihedral.cli.options import By, Layer, Over, keywords_for, output
from mechdihedral.cli.samples import LabelsFile, TogetherFile, open_source
from mechdihedral.errors import InputError, require_choice

if TYPE_CHECKING:
    from mechdihedral.probes import Plot
    from mechdihedral.viz.sweeps.sweep import Part

SUBJECTS = {"result": "", "cluster": "CLUSTER", "neuron": "INDEX", "input": "A B"}  # what follows a figure's name
SWEEP_FIGURES = {"irreps": "Which irreps the runs learn.", "scores": "Their scores against each axis that varied."}
SWEEP_FILE = "sweep.png"  # in the folder, unless -o names another


def _list_figures(wanted: bool) -> None:
    if wanted:
        for name, (probe, plot) in sorted(md.probes.registry.plots().items()):
            usage = f"{name} {SUBJECTS[plot.of]}"
            print(f"{usage:<18} {probe.summary}")
        print("\nOf a sweep's folder, where both are drawn unless one is named:")
        for name, summary in SWEEP_FIGURES.items():
            print(f"{name:<18} {summary}")
        raise Exit


def _check_subject(figure: str, plot: "Plot", which: list[str]) -> None:
    if plot.of == "neuron" and not (len(which) == 1 and which[0].isdecimal()):
        raise InputError(f"Give the neuron's index, as in: plot FILE {figure} 12.")
    if plot.of == "cluster" and len(which) != 1:
        raise InputError(f"Give the cluster, as in: plot FILE {figure} 2D_6. `probe FILE` lists them.")
    if plot.of == "input" and len(which) < 2:
        raise InputError(f"Give the factors, as in: plot FILE {figure} r^5 sr^3.")
    if plot.of == "result" and which:
        raise InputError(f"The figure {figure} shows the whole model; leave out {' '.join(which)!r}.")


@with_opening
def plot(
    file: Annotated[Path, Argument(metavar="FILE|FOLDER", help="A checkpoint, or a sweep's folder.")],
    figure: Annotated[
        str | None, Argument(metavar="[FIGURE]", help="Such as cayley, neuron or ablation; see --list.")
    ] = None,
    which: Annotated[
        list[str] | None,
        Argument(metavar="[WHICH]...", help="A cluster such as 2D_6, a neuron's index, or an input's factors."),
    ] = None,
    out: Annotated[
        Path | None, output(f"A .png, .svg or .pdf file, or .html for a 3-D view. For a folder: its {SWEEP_FILE}.")
    ] = None,
    score: Annotated[
        list[str] | None, Option(help="For a folder: a column of runs.csv or clusters.csv; may be repeated.")
    ] = None,
    against: Annotated[
        list[str] | None, Option(help="For a folder: a setting that varied, or seed; may be repeated.")
    ] = None,
    color: Annotated[str | None, Option(help="Colour by the coset of a, b or answer.")] = None,
    by: By = None,
    layer: Layer = None,
    over: Over = None,
    labels: LabelsFile = None,
    together: TogetherFile = None,
    listed: Annotated[bool, Option("--list", callback=_list_figures, is_eager=True, help="List the figures.")] = False,
    *,
    opening: Opening,
) -> None:
    """Save one figure of a model, or the figure of a sweep."""
    which = which or []
    if file.expanduser().is_dir():
        if which or color is not None or by is not None or over is not None or labels or together:
            raise InputError("A sweep's figure has no cluster, split, labels or colouring to choose.")
        destination = Destination(out, file / SWEEP_FILE, *STILLS)
        runs = md.sweeps.open_sweep(file)
        part = cast("Part | None", figure)
        drawn = md.viz.sweep(runs, part, score=score, against=against, group=opening.group, layer=layer or 0)
        print(f"Wrote {destination.write(drawn)}")
        return
    if figure is None or out is None:
        missing = "" if file.expanduser().exists() else f"There is no folder {file}. "
        raise InputError(f"{missing}For a model, name the figure and its file, as in: plot FILE ablation -o out.png.")
    if score or against:
        raise InputError("--score and --against are for a sweep's folder.")

    figures = md.probes.registry.plots()
    require_choice("figure", figure, figures)
    probe, chosen = figures[figure]
    if which or (over != "answer" and labels is None):  # over the answer or labels, one picture can hold every graph
        _check_subject(figure, chosen, which)
    check_output(out, *chosen.formats)
    if color is not None and "color" not in inspect.signature(chosen.function).parameters:
        raise InputError(f"The figure {figure} has no colouring to choose; leave out --color.")
    keywords = keywords_for(probe, by=by, over=over)

    source = open_source(file, labels, together, opening, layer=layer, over=over)
    if layer is None and chosen.after:  # so that the probes agree on the layer
        layer = probe.default_layer
    arguments: list[str] | list[int] = which if chosen.of == "input" else []
    if chosen.of == "neuron":
        arguments = [int(which[0])]
    earlier = [md.probes.registered()[name].run(source, layer=layer) for name in chosen.after]
    results = [*earlier, probe.run(source, *arguments, layer=layer, **keywords)]
    is_of_one = chosen.of == "cluster" and bool(which)
    shown = [result[which[0]] if is_of_one and isinstance(result, Mapping) else result for result in results]
    style = {} if color is None else {"color": color}
    print(f"Wrote {chosen.function(*shown, **style).save(out)}")
