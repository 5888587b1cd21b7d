"""Every probe that applies to a model: all that the report shows."""

from dataclasses import dataclass, field
from typing import TypeVar, Unpack

import numpy as np
import torch

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.core import names
from mechdihedral.errors import InputError
from mechdihedral.probes import needs
from mechdihedral.probes.causal.ablation import AblationTable
from mechdihedral.probes.logits.contributions import Contributions, contributions
from mechdihedral.probes.logits.splits import By
from mechdihedral.probes.logits.usage import is_structured
from mechdihedral.probes.overview.summary import Summary
from mechdihedral.probes.registry import Probe, registered
from mechdihedral.probes.spectral.neuron import Neuron, neurons
from mechdihedral.results.result import Result
from mechdihedral.tasks import Mixture, Running
from mechdihedral.tasks.randomness import sample

EXPLORER_LOGITS = 128**3  # inputs times classes in the report's explorer: every input of D64
SAMPLE_OF_THAT = 0.25  # in a larger table, where no sample would hold most of the inputs
EXAMPLES = 2  # neurons of each cluster, the strongest

Wanted = TypeVar("Wanted", bound=Result)


@dataclass(frozen=True, eq=False)
class Finding:
    """One probe's result.

    Attributes:
        probe: Its declaration.
        layer: The layer, or None for a probe of the whole model.
        result: What it returned.
    """

    probe: Probe
    layer: int | None
    result: Result


@dataclass(frozen=True, eq=False)
class Survey:
    """Everything that was found in one model.

    Attributes:
        findings: The result of each probe that applies, for each layer.
        neurons: For each layer, each cluster's strongest neurons.
        contributions: Figure 7 for every input whose factors are among a sample of the elements; None for a
            mixture, for running products, and for a model with neither structure nor a known readout.
        views: For each group of a mixture, the survey of its view. The findings above are then those of the whole.
            For a recurrent model of running products, that of its step, under "One step".
    """

    findings: tuple[Finding, ...]
    neurons: tuple[dict[str, list[Neuron]], ...]
    contributions: Contributions | None
    views: dict[str, "Survey"] = field(default_factory=dict)

    def find(self, name: str, kind: type[Wanted], layer: int | None = None) -> Wanted | None:
        """The result of the probe `name`, whose type is `kind`; None if it did not apply."""
        for finding in self.findings:
            if (finding.probe.name, finding.layer) == (name, layer) and isinstance(finding.result, kind):
                return finding.result
        return None

    @property
    def summary(self) -> Summary:
        """The accuracy, and each layer's graphs."""
        found = self.find("summary", Summary)
        assert found is not None  # it applies to every model
        return found

    @property
    def ablation(self) -> AblationTable | None:
        """The ablation table, for a model that has neurons."""
        return self.find("ablation", AblationTable)


def survey(source: Source, **options: Unpack[Options]) -> Survey:
    """Run every probe that applies to a model, on each of its layers.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        **options: See `Options`.

    Returns:
        What `viz.report` shows.

    Raises:
        InputError: If the source cannot be read.
        Stale: If a cache was made under other hooks than the model has now, since some probes run the model.
    """
    with Analysis.opened(source, **options) as analysis:
        analysis.reader.require_model("A survey or report")
        analysis.reader.keep(names.LOGITS)
        findings = tuple(finding for probe in registered().values() for finding in _findings(analysis, probe))
        if isinstance(analysis.task, Mixture):
            views = {name: survey(view) for name, view in analysis.views().items()}
            return Survey(findings=findings, neurons=(), contributions=None, views=views)
        if isinstance(analysis.task, Running):
            return Survey(findings=findings, neurons=(), contributions=None, views=_of_step(analysis, analysis.task))
        return Survey(
            findings=findings,
            neurons=tuple(_strongest_neurons(analysis, layer) for layer in range(analysis.model.n_layers)),
            contributions=_contributions(analysis),
        )


def _of_step(analysis: Analysis, task: Running) -> dict[str, Survey]:
    if task.generators is not None:  # most of the step's table would be of tokens that it never saw
        return {}
    try:
        step = analysis.model.step()
    except InputError:  # a transformer has none, and nor has a model under hooks
        return {}
    return {"One step": survey(step, **analysis.options)}


def _findings(analysis: Analysis, probe: Probe) -> list[Finding]:
    if isinstance(analysis.task, Mixture) and not probe.mixtures:
        return []
    wanted = probe.surveyed(analysis) if callable(probe.surveyed) else probe.surveyed
    if not wanted or not probe.stands_alone:
        return []
    layers = [layer if probe.per_layer else None for layer in probe.layers(analysis)]
    return [Finding(probe, layer, probe.run(analysis, layer=layer)) for layer in layers]


def _strongest_neurons(analysis: Analysis, layer: int) -> dict[str, list[Neuron]]:
    measured = analysis.layer(layer)
    if not measured.members or registered()["neuron"].obstacle(analysis, layer):
        return {}
    strongest = {}
    for name, members in measured.members.items():
        by_effect = members[np.argsort(-measured.effect[members])]
        strongest[name] = by_effect[:EXAMPLES].tolist()
    indices = [index for chosen in strongest.values() for index in chosen]
    by_index = dict(zip(indices, neurons(analysis, indices, layer=layer), strict=True))  # one pass for them all
    return {name: [by_index[index] for index in chosen] for name, chosen in strongest.items()}


def _contributions(analysis: Analysis) -> Contributions | None:
    by: By | None = None
    if not (analysis.options["force"] or is_structured(analysis)):  # every irrep would have a row, and say nothing
        if needs.logits(analysis, -1):
            return None
        by = "cluster"
    task = analysis.task
    inputs = EXPLORER_LOGITS / task.order
    if inputs < task.size:
        inputs *= SAMPLE_OF_THAT
    per_factor = max(int(inputs ** (1 / task.length)), 2)
    elements = torch.from_numpy(sample(task.order, per_factor))
    tokens = torch.cartesian_prod(*[elements] * task.length)
    return contributions(analysis, task.rows(tokens), by=by)
