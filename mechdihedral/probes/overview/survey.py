"""A whole model at once: the short summary, and everything that the report shows."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch

from mechdihedral.groups import Dihedral, PolygonGroup
from mechdihedral.hooks import names
from mechdihedral.probes.behaviour.ablation import AblationTable, ablation
from mechdihedral.probes.behaviour.algorithm import algorithm
from mechdihedral.probes.behaviour.decompose import Decomposition, decompose_rows
from mechdihedral.probes.behaviour.depth import depth
from mechdihedral.probes.behaviour.performance import Performance, performance
from mechdihedral.probes.behaviour.trajectory import Trajectory, trajectory
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.graphs.cayley import CayleyGraphs, cayley
from mechdihedral.probes.graphs.generators import generators
from mechdihedral.probes.graphs.pca import Embeddings, logit_pca
from mechdihedral.probes.graphs.phases import Phases, phases
from mechdihedral.probes.spectral.active_sets import active_sets
from mechdihedral.probes.spectral.attention import Attention, attention
from mechdihedral.probes.spectral.neuron import Neuron, neurons
from mechdihedral.probes.spectral.sinusoids import sinusoids
from mechdihedral.probes.spectral.subgroups import subgroups
from mechdihedral.results import Result
from mechdihedral.runs import Run
from mechdihedral.tasks import Task, sample

EXPLORER_NUMBERS = 1_500_000  # logits held for the report's explorer: 8 MB of page


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Summary(Result):
    """Its rows are the Cayley graphs of every layer."""

    task: Task
    run: Run | None
    performance: Performance
    layers: tuple[CayleyGraphs, ...]

    def records(self) -> list[dict[str, Any]]:
        return [row for graphs in self.layers for row in graphs.records()]

    def details(self) -> dict[str, Any]:
        run = self.run.details() if self.run else None
        layers = [{"notes": graphs.notes, **graphs.details()} for graphs in self.layers]
        return {"task": self.task.name, **self.performance.scores, "run": run, "layers": layers}

    def __repr__(self) -> str:
        return "\n\n".join([f"{self.title}: {self.performance.brief}", *map(repr, self.layers)])

    def _repr_html_(self) -> str:
        return "".join(each._repr_html_() for each in (self.performance, *self.layers))


def summary(source: Source, **options: Unpack[Options]) -> Summary:
    """The model's accuracy, and the Cayley graphs of each layer."""
    analysis = Analysis.of(source, **options)
    model, task = analysis.model, analysis.task
    return Summary(
        title=model.run.title if model.run else f"{task} {getattr(model, 'architecture', 'model')}",
        notes=analysis.reader.notes,
        task=task,
        run=model.run,
        performance=performance(analysis),
        layers=tuple(cayley(analysis, layer=layer) for layer in range(model.n_layers)),
    )


@dataclass(frozen=True, eq=False)
class LayerSurvey:
    graphs: CayleyGraphs
    tables: tuple[Result, ...]
    phases: Phases | None
    logits: Embeddings | None
    neurons: dict[str, list[Neuron]]  # each cluster's two strongest


@dataclass(frozen=True, eq=False)
class Survey:
    """Every probe that applies to a model."""

    summary: Summary
    layers: tuple[LayerSurvey, ...]
    ablation: AblationTable
    tables: tuple[Result, ...]
    attention: tuple[Attention, ...]
    trajectory: Trajectory | None
    decompositions: tuple[Decomposition, ...]  # of every input whose factors are among a sample of the elements


def _survey_layer(analysis: Analysis, layer: int, graphs: CayleyGraphs) -> LayerSurvey:
    view, pairs, dihedral = analysis.layer(layer), analysis.task.length == 2, isinstance(analysis.group, Dihedral)
    relations = phases(analysis, layer=layer) if dihedral else None
    tables: list[Result | None] = [sinusoids(analysis, layer=layer), graphs.geometry if pairs else None, relations]
    tables.append(generators(analysis, layer=layer) if dihedral and pairs else None)
    tables.append((active_sets if isinstance(analysis.group, PolygonGroup) else subgroups)(analysis, layer=layer))
    strongest = {name: ids[np.argsort(-view.effect[ids])[:2]].tolist() for name, ids in view.members.items() if pairs}
    drawn = iter(neurons(analysis, sum(strongest.values(), []), layer=layer) if strongest else [])
    return LayerSurvey(
        graphs=graphs,
        tables=tuple(table for table in tables if table is not None and table.shown()),
        phases=relations,
        logits=logit_pca(analysis, layer=layer) if view.writes_logits else None,
        neurons={name: [next(drawn) for _ in ids] for name, ids in strongest.items()},
    )


def _decompositions(analysis: Analysis) -> tuple[Decomposition, ...]:
    view, task = analysis.layer(-1), analysis.task
    if not view.writes_logits:
        return ()
    inputs = min(EXPLORER_NUMBERS / (task.order * (len(view.members) + 1)), 5000)
    elements = torch.from_numpy(sample(task.order, max(int(inputs ** (1 / task.length)), 2)))
    return tuple(decompose_rows(view, task.rows(torch.cartesian_prod(*[elements] * task.length))))


def survey(source: Source, **options: Unpack[Options]) -> Survey:
    """What `viz.report` shows."""
    analysis = Analysis.of(source, **options)
    model, brief = analysis.model, summary(analysis)
    tables: list[Any] = [depth(analysis), *([algorithm(analysis)] if analysis.task.length == 2 else [])]
    blocks = [layer for layer in range(model.n_layers) if names.pattern(layer) in model.hook_dict]
    return Survey(
        summary=brief,
        layers=tuple(_survey_layer(analysis, layer, graphs) for layer, graphs in enumerate(brief.layers)),
        ablation=ablation(analysis),
        tables=tuple(table for table in tables if table.rows),
        attention=tuple(attention(analysis, layer=block) for block in blocks),
        trajectory=trajectory(analysis) if model.run and model.run.snapshots else None,
        decompositions=_decompositions(analysis),
    )
