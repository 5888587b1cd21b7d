"""The probes of Cayley graphs: over a layer's inputs, over its answer, or over the labels of any activations."""

from typing import Literal, Unpack, get_args, overload

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.analysis.labelled import Labelled, Labels
from mechdihedral.errors import require_choice
from mechdihedral.groups import Group
from mechdihedral.probes import needs
from mechdihedral.probes.graphs import graph, label_graphs
from mechdihedral.probes.graphs.clustering import cluster_graphs
from mechdihedral.probes.graphs.display import mixing_notes
from mechdihedral.probes.graphs.label_graphs import LabelGraphs, follows_answer, of_labelled, over_answer
from mechdihedral.probes.graphs.tables import CayleyGraphs, GeometryTable
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.result import Row

Over = Literal["inputs", "answer"]

ANSWER_COLUMNS = ("shape", "share", "p", "form", "dimensions", "cosets", "generators")


def _over_inputs(layer: Layer) -> CayleyGraphs:
    graphs = cluster_graphs(layer)
    own_notes = []
    for name, each in graphs.items():
        own_notes += each._verdict.remarks(name)
        own_notes += [note for note in each.notes if note not in layer.notes]
    return CayleyGraphs(
        title=layer.title("Cayley graphs"),
        notes=(layer.census, *own_notes, *mixing_notes(layer), *layer.notes),
        by_name=graphs,
        structured=layer.structured,
        follows_answer=follows_answer(layer),
        order=layer.order,
    )


def layer_graphs(analysis: Analysis, layer: int) -> CayleyGraphs | LabelGraphs:
    """A layer's graphs over the answer if it follows that, and otherwise over the inputs."""
    if follows_answer(analysis.layer(layer)):
        return cayley(analysis, layer=layer, over="answer")
    return cayley(analysis, layer=layer)


def _columns(analysis: Analysis, layer: int) -> Columns:
    by_inputs = cayley(analysis, layer=layer)
    clusters = {name: graph.scores(each) | {"parts": len(each.parts)} for name, each in by_inputs.items()}
    if not by_inputs.follows_answer:
        return Columns(clusters=clusters)
    by_answer = cayley(analysis, layer=layer, over="answer")
    for name in clusters.keys() & by_answer.keys():
        scores = label_graphs.scores(by_answer[name])
        clusters[name] |= {f"answer_{column}": scores[column] for column in ANSWER_COLUMNS}
    run: Row = {
        f"layer{layer}_answer_explained": by_answer.explained,
        f"layer{layer}_answer_irreps": list(by_answer),
        f"layer{layer}_answer_graphs": [name for name, each in by_answer.items() if each.shape.is_graph],
    }
    return Columns(run=run, clusters=clusters)


@overload
def cayley(
    source: Source, *, layer: int = 0, over: Literal["inputs"] = "inputs", **options: Unpack[Options]
) -> CayleyGraphs: ...
@overload
def cayley(source: Source, *, layer: int = 0, over: Literal["answer"], **options: Unpack[Options]) -> LabelGraphs: ...
@overload
def cayley(source: Labelled, *, of: str | None = None, force: bool = False) -> LabelGraphs: ...
@overload
def cayley(
    source: Tensor | np.ndarray,
    *,
    labels: Labels,
    group: Group | str,
    together: ArrayLike | Tensor | None = None,
    force: bool = False,
) -> LabelGraphs: ...
@register(  # type: ignore[misc]  # it hands the last two forms to `of_labelled`
    plots=[
        Plot(draw="mechdihedral.viz:cayley", of="cluster", formats=(".png", ".svg", ".pdf", ".html")),
        Plot(draw="mechdihedral.viz:joint_pca", name="joint", of="cluster", formats=(".png", ".svg", ".pdf", ".html")),
        Plot(draw="mechdihedral.viz:abstract_cayley", name="abstract", of="cluster"),
    ],
    columns=_columns,
    section=None,
    labelled=of_labelled,
)
def cayley(
    source: Source, *, layer: int = 0, over: Over = "inputs", **options: Unpack[Options]
) -> CayleyGraphs | LabelGraphs:
    """The Cayley graph of each cluster, or of any labelled activations, in any group.

    The neurons that share a hinge q form a graph on the vertices ρ(x)q, whose edges join x to x·g along a, and y to
    g·y along b, for each generator g. A cluster with several hinges has a graph for each in `.parts`.

    Any activations [sample, feature] are given with `labels=` and `group=`, and optionally `together=`, as for
    `spectrum`. Prompts are given with `of=`, a hook's name. The samples are then averaged by label, and each irrep
    that stands out in those means gets a graph.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`; or labelled activations.
        layer: The layer of neurons.
        over: "answer" labels each input by its product, for a deep layer: step 3 of the paper's Algorithm 1.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `CayleyGraph`, or to `LabelGraph` over the answer or over labels. It is empty where
        nothing stands out from chance.

    Raises:
        InputError: If the source or the labels cannot be read.

    Example:
        >>> import mechdihedral as md
        >>> graph = md.probes.cayley(md.train("S4", progress=False))["standard"]
        >>> len(graph.generators), graph.geometry.closure
        (3, 1.0)
    """
    require_choice("over", over, get_args(Over))
    analysis = Analysis.of(source, **options)
    if over == "answer":
        return over_answer(analysis, analysis.layer(layer))
    return _over_inputs(analysis.layer(layer))


@register(
    needs=[needs.neurons, needs.pairs],
    section=Section(heading="Geometry", method="Whether each cluster's points have the shape of its graph."),
)
def geometry(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> GeometryTable:
    """Every geometric test of each graph, beside its control.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer of neurons.
        **options: See `Options`.

    Returns:
        The graphs of `cayley`, printed by their `Geometry`.

    Raises:
        InputError: If the task is a product of more than two elements.
    """
    return _over_inputs(Analysis.of(source, **options).layer(layer)).geometry
