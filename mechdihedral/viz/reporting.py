"""The report: one page with everything known about a model."""

from dataclasses import replace
from typing import Any

from mechdihedral import probes
from mechdihedral.notes import percent
from mechdihedral.probes import CayleyGraph, LayerSurvey, Survey
from mechdihedral.results import Result
from mechdihedral.viz import charts, neurons
from mechdihedral.viz.abstract import abstract_cayley
from mechdihedral.viz.canvas import cautions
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
    scores, summary = survey.ablation.scores, survey.summary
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


def _cluster(layer: LayerSurvey, graph: CayleyGraph, drawn: bool) -> dict[str, Any]:
    name, entry = graph.irrep, {"graph": graph, "description": _describe(graph), "figures": [], "scenes": {}}
    if not drawn:
        return entry
    figures = {each.title: neurons.neuron(each) for each in layer.neurons.get(name, [])}
    if layer.phases and name in layer.phases:
        figures[f"Phases of {name}"] = neurons.phases(layer.phases[name])
    if graph.step is not None:
        figures[f"Abstract Cayley graph of {name}"] = abstract_cayley(graph)
    spaces = [graph.embedding, *([layer.logits[name]] if layer.logits else [])]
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

    figures = {"ablation": charts.ablation(survey.ablation)}
    figures |= {"training": charts.training(summary.run)} if summary.run else {}
    figures |= {"trajectory": charts.trajectory(survey.trajectory)} if survey.trajectory else {}
    figures |= {each.title: neurons.attention(each) for each in survey.attention if summary.task.length == 2}
    return render(
        "report.html",
        900,
        title=summary.title,
        cautions=[],
        survey=survey,
        findings=_findings(survey),
        layers=[[_cluster(each, g, g in every[:MAX_CLUSTERS]) for g in each.graphs.values()] for each in survey.layers],
        figures={name: figure.data_url() for name, figure in figures.items()},
        explorer=explorer_data(survey.decompositions) if survey.decompositions else None,
        elements=summary.task.group.names,
        max_clusters=MAX_CLUSTERS,
        table=table,
    )
