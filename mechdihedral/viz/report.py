"""The report: one page with everything known about a model."""

from dataclasses import dataclass, field, replace
from typing import Unpack

from mechdihedral import probes
from mechdihedral.probes import CayleyGraph, Embeddings, Finding, Options, Phases, Source, Survey
from mechdihedral.results import Result
from mechdihedral.viz.abstract_cayley import abstract_cayley
from mechdihedral.viz.canvas import Figure
from mechdihedral.viz.explorer import explorer_data
from mechdihedral.viz.findings import describe, findings
from mechdihedral.viz.neuron import neuron
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.phases import phases
from mechdihedral.viz.scenes.joint import joint_scenes, menu_data

MAX_CLUSTERS = 16  # that get figures, over all layers
# These probes make up the summary and the clusters' own sections. Any other is shown as its figures and its table.
LAID_OUT = ("summary", "cayley", "logit-pca")


@dataclass(frozen=True)
class Image:
    """A figure inside the page."""

    description: str
    url: str
    wide: bool = True  # otherwise two fit side by side


@dataclass(frozen=True, kw_only=True)
class ClusterSection:
    """One cluster. Its scenes are by space and then by colouring, and a small cluster may have none."""

    graph: CayleyGraph
    description: str
    images: list[Image] = field(default_factory=list)
    scenes: dict[str, dict[str, object]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ProbeSection:
    """One result of one probe."""

    name: str
    layer: int | None
    images: list[Image]
    table: str


def _image(description: str, figure: Figure, *, wide: bool = True) -> Image:
    return Image(description, figure.data_url(), wide)


def _table(survey: Survey, result: Result) -> str:
    """Without the notes that the summary has already given."""
    own = tuple(note for note in result.notes if note not in survey.summary.notes)
    return replace(result, notes=own)._repr_html_()


def _cluster_section(survey: Survey, graph: CayleyGraph) -> ClusterSection:
    name = graph.irrep
    images = [_image(each.title, neuron(each)) for each in survey.neurons[graph.layer].get(name, [])]
    relations = survey.find("phases", Phases, graph.layer)
    if relations is not None and name in relations:
        images.append(_image(f"Phases of {name}", phases(relations[name]), wide=False))
    if graph.step is not None:
        images.append(_image(f"Abstract Cayley graph of {name}", abstract_cayley(graph), wide=False))

    embeddings = [graph.embedding]
    logits = survey.find("logit-pca", Embeddings, graph.layer)
    if logits is not None:
        embeddings.append(logits[name])
    scenes = {embedding.space: menu_data(joint_scenes(graph, embedding, "a"), "a") for embedding in embeddings}
    return ClusterSection(graph=graph, description=describe(graph), images=images, scenes=scenes)


def _cluster_sections(survey: Survey) -> list[list[ClusterSection]]:
    """For each layer, its clusters. Only the largest are drawn."""
    every = [graph for layer in survey.summary.layers for graph in layer.values()]
    drawn = sorted(every, key=lambda graph: graph.share, reverse=True)[:MAX_CLUSTERS]

    def section(graph: CayleyGraph) -> ClusterSection:
        if graph in drawn:
            return _cluster_section(survey, graph)
        return ClusterSection(graph=graph, description=describe(graph))

    return [[section(graph) for graph in layer.values()] for layer in survey.summary.layers]


def _probe_section(survey: Survey, finding: Finding) -> ProbeSection:
    plots = [plot for plot in finding.probe.plots if plot.of == "result" and not plot.after]
    if survey.summary.task.length > 2:
        plots = [plot for plot in plots if not plot.pairs_only]
    return ProbeSection(
        name=finding.probe.name,
        layer=finding.layer,
        images=[_image(finding.result.title, plot.function(finding.result)) for plot in plots],
        table=_table(survey, finding.result),
    )


def report(source: Source | Survey, **options: Unpack[Options]) -> Page:
    """Gather every probe that applies, with its figures and an explorer for Figure 7, in one page.

    Args:
        source: A cache of the whole table, a model, an `Analysis`, or the result of `probes.survey`.
        **options: See `probes.Options`.

    Returns:
        A page that needs no network.

    Raises:
        InputError: If the source cannot be read.
        Stale: If a cache was made under other weights or hooks than its model has now.
    """
    survey = source if isinstance(source, Survey) else probes.survey(source, **options)
    summary = survey.summary
    others = [each for each in survey.findings if each.probe.name not in LAID_OUT and each.result.shown()]
    sections = [_probe_section(survey, finding) for finding in others]
    folded = [section for section in sections if section.layer is not None and not section.images]
    return render(
        "report.html",
        height=900,
        title=summary.title,
        cautions=[],
        findings=findings(survey),
        layers=_cluster_sections(survey),
        layer_tables=[_table(survey, graphs) for graphs in summary.layers],
        folded=folded,
        sections=[section for section in sections if section not in folded],
        explorer=explorer_data(survey.contributions) if survey.contributions else None,
        elements=summary.task.group.names,
        max_clusters=MAX_CLUSTERS,
    )
