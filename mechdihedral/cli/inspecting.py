"""Commands that read a checkpoint."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mechdihedral as md
from mechdihedral.cli.options import (
    Activation,
    Device,
    File,
    Force,
    Group,
    Json,
    Layer,
    Order,
    check_output,
    output,
    show,
)
from mechdihedral.errors import InputError, require_choice

BY_LAYER = (
    "cayley", "geometry", "gft", "clusters", "sinusoids", "phases", "generators", "pca", "logit-pca", "active-sets",
    "subgroups", "algorithm", "attention", "trajectory",
)  # fmt: skip
WHOLE_MODEL = ("summary", "performance", "depth")
CLUSTER_FIGURES = ("cayley", "logits", "abstract", "phases")
FIGURES = (*CLUSTER_FIGURES, "neuron", "ablation", "training", "trajectory", "attention")


def _open(file: Path, group: str | None, activation: str | None, device: str, **options: Any) -> Any:
    model = md.load(file, group, activation=activation, device=device)
    return md.probes.Analysis(model, **options)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def probe(
    file: File,
    names: Annotated[
        list[str] | None,
        Option("--probe", "-p", help=f"May be repeated: {', '.join(WHOLE_MODEL + BY_LAYER)}. Default: summary."),
    ] = None,
    layer: Layer = None,
    position: Annotated[int, Option(help="The token position to read.")] = -1,
    order: Order = None,
    min_share: Annotated[float | None, Option(help="The least share of a cluster. Default: 0.005.")] = None,
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Print a model's Cayley graphs, or any other probe."""
    names = [name.replace("_", "-") for name in names or ["summary" if layer is None else "cayley"]]
    for name in names:
        require_choice("probe", name, WHOLE_MODEL + BY_LAYER)
    options = _given(position=position, order=order, min_share=min_share, force=force)
    analysis = _open(file, group, activation, device, **options)

    def run(name: str) -> Any:
        function = getattr(md.probes, "cayley" if name == "geometry" else name.replace("-", "_"))
        result = function(analysis, **(_given(layer=layer) if name in BY_LAYER else {}))
        return result.geometry if name == "geometry" else result

    show({name: run(name) for name in names}, as_json)


def ablate(
    file: File,
    layer: Annotated[int | None, Option(help="Counted from 0. Default: every layer.")] = None,
    mode: Annotated[str, Option(help="What a removed neuron is set to: zero or mean.")] = "zero",
    irreps: Annotated[str | None, Option(help="What the fits use: own, learned or all.")] = None,
    order: Order = None,
    force: Force = False,
    group: Group = None,
    activation: Activation = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Replace neurons with their sinusoid fits, and remove or keep each cluster."""
    require_choice("mode", mode, ("zero", "mean"))
    analysis = _open(file, group, activation, device, order=order, force=force)
    show({"ablation": md.probes.ablation(analysis, layer=layer, mode=mode, irreps=irreps)}, as_json)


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
    analysis = _open(file, group, activation, device, order=order, force=force)
    print(*analysis.reader.notes, f"Wrote {md.viz.report(analysis).save(out)}", sep="\n")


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
    source, probes, viz = _open(file, group, activation, device, force=force), md.probes, md.viz
    at = _given(layer=-1 if layer is None and figure == "logits" else layer)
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
