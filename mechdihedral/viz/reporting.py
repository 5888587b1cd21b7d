"""The report: one page with everything known about a model."""

from dataclasses import replace
from typing import Any

from mechdihedral import probes
from mechdihedral.notes import cautions, percent
from mechdihedral.probes import CayleyGraph, Embeddings, Finding, Phases, Survey
from mechdihedral.results import Result
from mechdihedral.viz import neurons
from mechdihedral.viz.abstract import abstract_cayley
from mechdihedral.viz.logits import explorer_data
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.scene import COLOURINGS, scene

MAX_CLUSTERS = 16  # that get figures, over all layers


def _describe(graph: CayleyGraph) -> str:
    names = graph.embedding.task.group.names
    facts = [f"{len(graph.neurons)} neurons", f"{graph.share:.0%} of the output variance", f"R² {graph.r2:.3f}"]
    if graph.status != "general" or graph.kind == "coset":
        facts.append(f"{graph.cosets} {graph.kind}s")
    if graph.step is not None:
        facts.append(f"rotation {names[graph.step]}")
    if graph.reflection is not None:
        facts.append(f"reflection {names[len(names) // 2 + graph.reflection]}")
    return ", ".join(facts)


def _findings(survey: Survey) -> dict[str, Any]:
    summary = survey.summary
    if survey.ablation is None:
        return {
            "accuracy": f"Accuracy: {summary.performance.brief}.",
            "substitution": "",
            "odd": cautions(summary.notes),
            "provenance": [],
        }
    scores = survey.ablation.scores
    fitted, control = (scores[name]["accuracy"] for name in ("fits", "wrong frequencies"))
    holds = fitted == 1 and any(summary.layers)
    odd = [remark for graphs in summary.layers for graph in graphs.values() for remark in graph.remarks if graph.odd]
    return {
        "accuracy": f"Accuracy: {summary.performance.brief}.",
        "substitution": f"Substitution {'holds' if holds else 'does not hold'}: with every neuron replaced by its fit "
        f"the model scores {percent(fitted)}, and with the wrong frequencies {percent(control)}.",
        "odd": [*dict.fromkeys([*cautions(note for graphs in summary.layers for note in graphs.notes), *odd])],
        "provenance": [note for note in summary.notes if not cautions([note])],
    }


def _cluster(survey: Survey, graph: CayleyGraph, drawn: bool) -> dict[str, Any]:
    name, entry = graph.irrep, {"graph": graph, "description": _describe(graph), "figures": [], "scenes": {}}
    if not drawn:
        return entry
    figures = {each.title: neurons.neuron(each) for each in survey.neurons[graph.layer].get(name, [])}
    phases, logits = survey.find("phases", Phases, graph.layer), survey.find("logit-pca", Embeddings, graph.layer)
    if phases and name in phases:
        figures[f"Phases of {name}"] = neurons.phases(phases[name])
    if graph.step is not None:
        figures[f"Abstract Cayley graph of {name}"] = abstract_cayley(graph)
    spaces = [graph.embedding, *([logits[name]] if logits else [])]
    scenes = {each.space: {by: scene(graph, each, by, (0, 1, 2)).to_data() for by in COLOURINGS} for each in spaces}
    return entry | {"figures": [(title, figure.data_url()) for title, figure in figures.items()], "scenes": scenes}


def report(source: Any, **options: Any) -> Page:
    """The page for `probes.survey(model)`. Given a model or a cache, it runs the survey first."""
    survey = source if isinstance(source, Survey) else probes.survey(source, **options)
    summary = survey.summary
    every = sorted((graph for graphs in summary.layers for graph in graphs.values()), key=lambda graph: -graph.share)

    def table(result: Result) -> str:
        """Without the notes that the summary has already given."""
        own = tuple(note for note in result.notes if note not in summary.notes)
        return replace(result, notes=own)._repr_html_()

    def section(finding: Finding) -> dict[str, Any]:
        plots = [plot for plot in finding.probe.plots if plot.of == "result" and summary.task.length == 2]
        figures = [plot.function(finding.result).data_url() for plot in plots]
        return {"name": finding.probe.name, "layer": finding.layer, "result": finding.result, "figures": figures}

    own = ("summary", "cayley", "logit-pca")
    sections = [section(each) for each in survey.findings if each.probe.name not in own and each.result.shown()]
    return render(
        "report.html",
        900,
        title=summary.title,
        cautions=[],
        survey=survey,
        findings=_findings(survey),
        layers=[[_cluster(survey, g, g in every[:MAX_CLUSTERS]) for g in graphs.values()] for graphs in summary.layers],
        folded=[each for each in sections if each["layer"] is not None and not each["figures"]],
        sections=[each for each in sections if each["layer"] is None or each["figures"]],
        explorer=explorer_data(survey.decompositions) if survey.decompositions else None,
        elements=summary.task.group.names,
        max_clusters=MAX_CLUSTERS,
        table=table,
    )
