"""The sentences that open the report."""

from dataclasses import dataclass

from mechdihedral.notes import Note, cautions, percent
from mechdihedral.probes import CayleyGraph, Survey


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a reader should know before any figure.

    Attributes:
        scores: The accuracy, and whether substitution holds.
        cautions: About the model or a layer.
        remarks: On each dihedral cluster that is not a full graph.
        all_full: Whether there are dihedral graphs, and every one is full.
        provenance: How the model was read.
    """

    scores: list[str]
    cautions: list[Note]
    remarks: list[str]
    all_full: bool
    provenance: list[Note]


def findings(survey: Survey) -> Findings:
    """Put a survey's main results into words."""
    summary = survey.summary
    graphs = [graph for layer in summary.layers for graph in layer.values()]
    tested = [graph for graph in graphs if graph.concentration is not None]
    remarks = []
    for graph in tested:
        where = f"Layer {graph.layer}, " if len(summary.layers) > 1 else ""
        remarks += [where + remark for remark in graph.remarks if graph.odd]
    return Findings(
        scores=[f"Accuracy: {summary.performance.brief}.", *_substitution(survey, has_clusters=bool(graphs))],
        cautions=cautions([*summary.notes, *(note for layer in summary.layers for note in layer.notes)]),
        remarks=remarks,
        all_full=bool(tested) and not remarks,
        provenance=[note for note in summary.notes if not cautions([note])],
    )


def _substitution(survey: Survey, *, has_clusters: bool) -> list[str]:
    if survey.ablation is None:
        return []
    fitted = survey.ablation.scores["fits"]["accuracy"]
    control = survey.ablation.scores["wrong frequencies"]["accuracy"]
    verdict = "holds" if fitted == 1 and has_clusters else "does not hold"
    return [
        f"Substitution {verdict}: with every neuron replaced by its fit the model scores {percent(fitted)}, "
        f"and with the wrong frequencies {percent(control)}."
    ]


def describe(graph: CayleyGraph) -> str:
    """One cluster in a line."""
    names = graph.embedding.task.group.names
    facts = [f"{len(graph.neurons)} neurons", f"{graph.share:.0%} of the output variance", f"R² {graph.r2:.3f}"]
    if graph.status != "general" or graph.kind == "coset":
        facts.append(f"{graph.cosets} {graph.kind}s")
    if graph.step is not None:
        facts.append(f"rotation {names[graph.step]}")
    if graph.reflection is not None:
        facts.append(f"reflection {names[len(names) // 2 + graph.reflection]}")
    return ", ".join(facts)
