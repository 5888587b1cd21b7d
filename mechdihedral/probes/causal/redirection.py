"""Showing some neurons other inputs, and testing what follows. Steering, patching and interchange all do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Layer
from mechdihedral.core import reading
from mechdihedral.hooks import Neurons
from mechdihedral.hooks.interventions import resampled_rows
from mechdihedral.notes import Claim, Note, percent, spread
from mechdihedral.probes.causal.choice import Choice, choose, each_cluster, position_notes
from mechdihedral.probes.causal.patcher import Logits, Sources, patcher
from mechdihedral.probes.claims import passed
from mechdihedral.probes.logits.terms import cluster_terms, gaps
from mechdihedral.results.result import ByCluster, Row, plain
from mechdihedral.tasks.scoring import margins

MOST_INPUTS = 4096  # the whole table up to 64 elements; beyond, a share's standard error stays under 0.01
MOSTLY = 0.5  # the share of the logits' change that must be predicted
EVERY_CLUSTER = "every cluster"
MEANINGS = {
    "edited": "the neurons that are shown another input",
    "r2": "the part of the logits' change that Algorithm 1 predicts",
    "r2_null": "the same when it is predicted from the wrong input",
    "follows": "how often the model answers the product of what they see",
    "null": "how often it does so without the edit",
    "stays": "how often it answers the real product",
}
TRIVIAL = Note("Editing every cluster amounts to running the other input, so a memoriser follows that edit too.")


def share_answering(logits: Logits, answers: Int[Tensor, " row"]) -> float:
    """The share of rows on which the logits give these answers. A tie does not count."""
    right = margins(logits, answers) > 0
    return float(right.double().mean())


def r2_of(real: Logits, predicted: Logits) -> float:
    """The share of a change that is predicted. Where nothing changes, nothing is explained."""
    total = real.square().sum()
    return float(1 - (real - predicted).square_().sum() / total) if total else 0.0


@dataclass(frozen=True, kw_only=True)
class Fit:
    """How well Algorithm 1 predicts the change that one edit makes to the logits.

    Attributes:
        r2: The share of the change that is predicted.
        null: The same when the prediction is made for an unrelated source.
        size: The mean square of the change.
    """

    r2: float
    null: float
    size: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """The change that one edit makes to the logits, beside the one that Algorithm 1 predicts.

    Attributes:
        real: Centred over the classes.
        predicted: The clusters' terms move from the input to its source, and nothing else changes.
        control: The same for an unrelated source.
    """

    real: Logits
    predicted: Logits
    control: Logits

    def fit(self) -> Fit:
        """The scores of the prediction and of its control."""
        size = float(self.real.square().mean())
        return Fit(r2=r2_of(self.real, self.predicted), null=r2_of(self.real, self.control), size=size)


class Trial:
    """Some sets of neurons, each given its activations from other inputs, on the whole table or a fixed sample.

    Args:
        analysis: Of the model.
        layer: The neurons' layer.
        choices: The sets, each of which is edited by itself.
        sources: The row that each row of the table borrows from.
        seed: Decides the control's sources.

    Attributes:
        rows: Those of the table that are tried.
        sources: The row that each of them borrows from.
        unedited: The logits as the model was analysed.
        logits: Those under each edit.
    """

    def __init__(
        self, analysis: Analysis, layer: Layer, choices: Sequence[Choice], sources: Sources, seed: int
    ) -> None:
        self._analysis = analysis
        self._layer = layer
        self._seed = seed
        self.rows = torch.from_numpy(layer.task.some_rows(MOST_INPUTS))
        self.sources = sources[self.rows]
        logits = patcher(layer, sources, [choice.neurons for choice in choices])
        pieces = [[each.cpu() for each in logits(rows)] for rows in self.rows.split(reading.CHUNK_ROWS)]
        self.unedited, *edited = (torch.cat(each) for each in zip(*pieces, strict=True))
        self.logits = dict(zip(choices, edited, strict=True))

    @property
    def notes(self) -> tuple[Note, ...]:
        """Which inputs were tried, and at which position."""
        size = self._layer.task.size
        tried = f"all {size}" if len(self.rows) == size else f"a fixed sample of {len(self.rows)} of the {size}"
        return Note(f"Measured on {tried} inputs."), *position_notes(self._layer)

    def can_predict(self, choice: Choice) -> bool:
        """Whether Algorithm 1 predicts a change: for whole clusters, in a product of two, that see a difference."""
        task = self._layer.task
        if task.length != 2:
            return False
        inputs = task.tokens[self.rows].numpy()
        sources = task.tokens[self.sources].numpy()
        cosets = (task.group.classes(name) for name in choice.clusters)
        return any((coset[inputs] != coset[sources]).any() for coset in cosets)

    @cached_property
    def _gaps(self) -> list[Int[np.ndarray, "row answer"]]:
        """The g of each class: for the inputs, their sources and the control's."""
        task = self._layer.task
        unrelated = resampled_rows(task, self._seed)[self.sources]
        inputs = (task.tokens[rows].numpy() for rows in (self.rows, self.sources, unrelated))
        return [gaps(task.group, pairs).astype(np.intp) for pairs in inputs]

    def predict(self, choice: Choice) -> Prediction:
        """What editing some whole clusters does, and what it should do. Nothing is fitted to the change."""
        terms = cluster_terms(self._analysis, self._layer)
        kernel = np.sum([terms[name].kernel for name in choice.clusters], axis=0, dtype=np.float32)
        own, borrowed, unrelated = (torch.from_numpy(kernel.take(each)) for each in self._gaps)
        real = self.logits[choice] - self.unedited
        real -= real.mean(dim=1, keepdim=True)
        return Prediction(real=real, predicted=borrowed.sub_(own), control=unrelated.sub_(own))


def verdict(analysis: Analysis, edit: str, fits: Collection[Fit]) -> Claim:
    """The test holds if most of the change is predicted, over all the edits together.

    Args:
        analysis: Of the model.
        edit: What was done, in words that can follow "When".
        fits: One for each edit.
    """
    sizes = [fit.size for fit in fits]
    weights = sizes if any(sizes) else None
    r2 = np.average([fit.r2 for fit in fits], weights=weights)
    null = np.average([fit.null for fit in fits], weights=weights)
    by_cluster = f"{spread(fit.r2 for fit in fits)} by cluster, " if len(fits) > 1 else ""
    figures = f"R² {r2:z.2f} ({by_cluster}{null:z.2f} by chance)"
    if r2 < MOSTLY:
        return Claim(f"When {edit}, Algorithm 1 fails to predict most of the logits' change: {figures}.", holds=False)
    return passed(analysis, f"When {edit}, the logits change as Algorithm 1 predicts, with {figures}.")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What happens when some neurons are shown other inputs.

    Attributes:
        neurons: How many are shown them.
        r2: The share of the change in the logits that Algorithm 1 predicts. None where it predicts none: unless the
            neurons are whole clusters that can tell the inputs apart, in a product of two.
        r2_null: The same when the prediction is made for an unrelated input.
        follows: The share of inputs on which the answer is the product of what they were shown.
        null: The same without the intervention.
        stays: The share on which the answer is the product of the real input.
    """

    neurons: int
    r2: float | None
    r2_null: float | None
    follows: float
    null: float
    stays: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Redirection(ByCluster[Outcome]):
    """Maps each cluster's name and "every cluster", or else the chosen neurons' label, to an `Outcome`.

    Attributes:
        lead: Its headline.
    """

    lead: str

    def records(self) -> list[Row]:
        """A row for each set of neurons."""
        return [{"edited": label, **plain(outcome)} for label, outcome in self.items()]

    def shown(self) -> list[Row]:
        """Shares of the inputs as percentages."""
        shares = ("follows", "null", "stays")
        return [row | {name: percent(row[name]) for name in shares} for row in self.records()]

    def headline(self) -> str:
        """Whether the logits change as predicted."""
        return self.lead

    def meanings(self) -> dict[str, str]:
        """The columns."""
        return MEANINGS


def _choices(layer: Layer, neurons: Neurons | None) -> list[Choice]:
    if neurons is not None:
        return [choose(layer, neurons)]
    if not layer.members:
        return []
    together = np.concatenate(list(layer.members.values()))
    return [*each_cluster(layer), Choice(label=EVERY_CLUSTER, neurons=together, clusters=tuple(layer.members))]


def _lead(analysis: Analysis, verb: str, outcomes: dict[str, Outcome], fits: dict[str, Fit]) -> str:
    if not outcomes:
        return ""
    *_, (label, last) = outcomes.items()
    if not fits:
        return Claim(
            f"Algorithm 1 predicts no change here, so this does not test it. With {label} {verb}, the answer follows "
            f"the edit on {percent(last.follows)} of the inputs ({percent(last.null)} without it).",
            holds=False,
        )
    if label != EVERY_CLUSTER:
        return verdict(analysis, f"{label} is {verb}", fits.values())
    each_alone = [fit for name, fit in fits.items() if name != EVERY_CLUSTER]
    return verdict(analysis, f"one cluster at a time is {verb}", each_alone)


def redirect(
    analysis: Analysis,
    layer: Layer,
    neurons: Neurons | None,
    sources: Sources,
    *,
    seed: int,
    title: str,
    verb: str,
    seen: str,
) -> Redirection:
    """Show some neurons other inputs, test the change in the logits, and count the model's answers.

    Args:
        analysis: Of the model.
        layer: The neurons' layer.
        neurons: Edited together. With None, each cluster in turn and then all of them.
        sources: What they are shown.
        seed: Decides the control's sources.
        title: The result's, such as "Steering".
        verb: Such as "steered".
        seen: What they are shown, in words.

    Returns:
        An outcome for each set of neurons.
    """
    labels = layer.task.labels
    choices = _choices(layer, neurons)
    trial = Trial(analysis, layer, choices, sources, seed)
    fits = {choice.label: trial.predict(choice).fit() for choice in choices if trial.can_predict(choice)}
    null = share_answering(trial.unedited, labels[trial.sources])
    outcomes = {}
    for choice, logits in trial.logits.items():
        fit = fits.get(choice.label)
        outcomes[choice.label] = Outcome(
            neurons=len(choice.neurons),
            r2=None if fit is None else fit.r2,
            r2_null=None if fit is None else fit.null,
            follows=share_answering(logits, labels[trial.sources]),
            null=null,
            stays=share_answering(logits, labels[trial.rows]),
        )
    notes = [Note(f"The edited neurons see {seen}."), *trial.notes]
    if any(choice.clusters and len(choice.clusters) == len(layer.members) for choice in choices):
        notes.append(TRIVIAL)
    lead = _lead(analysis, verb, outcomes, fits)
    return Redirection(title=layer.title(title), notes=(*notes, *layer.notes), by_name=outcomes, lead=lead)
