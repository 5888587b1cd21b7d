"""Showing some neurons other inputs, and testing what follows. Steering, patching and interchange all do."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Layer
from mechdihedral.core import reading
from mechdihedral.hooks import Neurons
from mechdihedral.hooks.interventions import resampled_rows
from mechdihedral.notes import Claim, Note, percent, spread
from mechdihedral.probes.causal.choice import Choice, choose, each_cluster, position_notes
from mechdihedral.probes.causal.patcher import Logits, Sources, patcher
from mechdihedral.probes.claims import passed
from mechdihedral.probes.logits.terms import IrrepTerms, cluster_terms
from mechdihedral.results.result import ByCluster, Row, plain
from mechdihedral.tasks.scoring import margins

MOST_INPUTS = 4096  # the whole table up to 64 elements; beyond, a share's standard error stays under 0.01
MOSTLY = 0.5  # the share of the logits' change that must be predicted
EVERY_CLUSTER = "every cluster"
NO_ANSWER = -1
MEANINGS = {
    "edited": "the neurons that are shown another input",
    "r2": "the part of the logits' change that Algorithm 1 predicts",
    "r2_null": "the same when it is predicted from the wrong input",
    "follows": "how often the model answers the product of what they see",
    "null": "how often it does so without the edit",
    "stays": "how often it answers the real product",
}
TRIVIAL = Note("Editing every cluster amounts to running the other input, so a memoriser follows that edit too.")

Inputs = Int[Tensor, "row factor"]


def _squares(values: Logits) -> Tensor:
    return torch.linalg.vector_norm(values, dim=1).square().sum()


def clear_answers(logits: Logits, lead: float = 0) -> Int[Tensor, " row"]:
    """The class whose logit exceeds every other by more than `lead`. Where none does, as in a tie, `NO_ANSWER`."""
    best = torch.from_numpy(logits.numpy().argmax(axis=1))  # several times quicker than torch's
    return best.where(margins(logits, best) > lead, NO_ANSWER)


@dataclass(frozen=True, kw_only=True, eq=False)
class Change:
    """What one edit does to the logits of some inputs, beside what Algorithm 1 predicts. Nothing is fitted to it.

    Attributes:
        choice: The neurons that are edited.
        answers: Each input's product.
        source_answers: That of the input that it borrows from.
        before: The logits as the model was analysed.
        real: What the edit adds to them, centred over the classes.
        said_before: The model's `clear_answers` as it was analysed.
        said: Those under the edit.
        predicted: The clusters' terms move from the input to its source, and nothing else changes. It is zero where
            Algorithm 1 predicts nothing.
        control: The same for an unrelated source.
    """

    choice: Choice
    answers: Int[Tensor, " row"]
    source_answers: Int[Tensor, " row"]
    before: Logits
    real: Logits
    said_before: Int[Tensor, " row"]
    said: Int[Tensor, " row"]
    predicted: Logits
    control: Logits

    def missed_by(self, prediction: Logits) -> Tensor:
        """The sum of the squares of what a prediction leaves of the real change."""
        return _squares(self.real - prediction)


@dataclass(frozen=True, kw_only=True)
class Fit:
    """How well Algorithm 1 predicts the change that one edit makes to the logits.

    Attributes:
        size: The sum of the squares of the change.
        missed: That of what the prediction leaves of it.
        missed_by_control: The same when the prediction is made for an unrelated source.
        counts: The sums of what else the probe counted.
        is_predicted: Whether it predicts any change: for whole clusters, in a product of two, that see a difference.
    """

    size: float
    missed: float
    missed_by_control: float
    counts: list[float]
    is_predicted: bool

    def share(self, missed: float) -> float:
        """The part of the change that a prediction explains. Where nothing changes, nothing is explained."""
        return 1 - missed / self.size if self.size else 0.0

    @property
    def r2(self) -> float:
        """The `share` of Algorithm 1's prediction."""
        return self.share(self.missed)

    @property
    def null(self) -> float:
        """That of the control."""
        return self.share(self.missed_by_control)


class Trial:
    """Giving neurons their activations from other inputs, on the whole table or a fixed sample.

    Args:
        analysis: Of the model.
        layer: The neurons' layer.
        sources: The row that each row of the table borrows from.
        seed: Decides the control's sources.

    Attributes:
        rows: Those of the table that are tried.
    """

    def __init__(self, analysis: Analysis, layer: Layer, sources: Sources, seed: int) -> None:
        self._analysis = analysis
        self._layer = layer
        self._sources = sources
        self._seed = seed
        self.rows = torch.from_numpy(layer.task.some_rows(MOST_INPUTS))

    @property
    def notes(self) -> tuple[Note, ...]:
        """Which inputs were tried, and at which position."""
        size = self._layer.task.size
        tried = f"all {size}" if len(self.rows) == size else f"a fixed sample of {len(self.rows)} of the {size}"
        return Note(f"Measured on {tried} inputs."), *position_notes(self._layer)

    def run(self, choices: Sequence[Choice], count: Callable[[Change], Sequence[Tensor]]) -> dict[Choice, Fit]:
        """Edit each set of neurons by itself. What `count` gives for a few inputs at a time is added up."""
        task = self._layer.task
        logits = patcher(self._layer, self._sources, [choice.neurons for choice in choices])
        terms = {choice: self._terms(choice) for choice in choices}
        unrelated = resampled_rows(task, self._seed)[self._sources]
        sums = defaultdict(list)
        for rows in self.rows.split(reading.CHUNK_ROWS):
            own, borrowed, other = (task.tokens[each] for each in (rows, self._sources[rows], unrelated[rows]))
            found = (each.cpu() for each in logits(rows))
            before = next(found)
            said_before = clear_answers(before)
            for choice, after in zip(choices, found, strict=True):
                said = clear_answers(after)
                real = after.sub_(before)
                real -= real.mean(dim=1, keepdim=True)
                change = Change(
                    choice=choice,
                    answers=task.labels[rows],
                    source_answers=task.labels[self._sources[rows]],
                    before=before,
                    real=real,
                    said_before=said_before,
                    said=said,
                    predicted=_moved(terms[choice], own, borrowed).expand_as(real),
                    control=_moved(terms[choice], own, other).expand_as(real),
                )
                squares = [_squares(real), change.missed_by(change.predicted), change.missed_by(change.control)]
                sums[choice].append([float(each.sum()) for each in (*squares, *count(change))])
        fits = {}
        for choice, by_piece in sums.items():
            size, missed, by_control, *counts = np.sum(by_piece, axis=0).tolist()
            fits[choice] = Fit(
                size=size, missed=missed, missed_by_control=by_control, counts=counts, is_predicted=bool(terms[choice])
            )
        return fits

    def _terms(self, choice: Choice) -> list[IrrepTerms]:
        """Those of its clusters, or none where Algorithm 1 predicts no change."""
        task = self._layer.task
        inputs = task.tokens[self.rows].numpy()
        sources = task.tokens[self._sources[self.rows]].numpy()
        cosets = (task.group.classes(name) for name in choice.clusters)
        if task.length != 2 or not any((coset[inputs] != coset[sources]).any() for coset in cosets):
            return []
        return [cluster_terms(self._analysis, self._layer)[name] for name in choice.clusters]


def _moved(terms: list[IrrepTerms], inputs: Inputs, sources: Inputs) -> Float[Tensor, "..."]:
    """The change in the logits when some terms move from each input to its source.

    A term is tr(K·ρ(a⁻¹·c·b⁻¹)), which is the inner product of ρ(a)·Kᵀ·ρ(b) with ρ(c).
    """
    if not terms:
        return torch.zeros(())
    changes = []
    of_classes = []
    for term in terms:
        matrices = torch.tensor(term.irrep.matrices, dtype=torch.float32)
        weights = torch.tensor(term.kernel * term.irrep.weight / len(matrices), dtype=torch.float32)
        with_kernel = matrices @ torch.tensordot(weights, matrices, dims=1)
        old, new = (with_kernel[pairs[:, 0]] @ matrices[pairs[:, 1]] for pairs in (inputs, sources))
        changes.append((new - old).flatten(1))
        of_classes.append(matrices.flatten(1))
    return torch.cat(changes, dim=1) @ torch.cat(of_classes, dim=1).T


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


def _answers_given(change: Change) -> list[Tensor]:
    """For `follows`, `null` and `stays`."""
    wanted = change.source_answers
    return [change.said == wanted, change.said_before == wanted, change.said == change.answers]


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
    choices = _choices(layer, neurons)
    trial = Trial(analysis, layer, sources, seed)
    fits = {}
    outcomes = {}
    for choice, fit in trial.run(choices, _answers_given).items():
        follows, null, stays = (count / len(trial.rows) for count in fit.counts)
        if fit.is_predicted:
            fits[choice.label] = fit
        outcomes[choice.label] = Outcome(
            neurons=len(choice.neurons),
            r2=fit.r2 if fit.is_predicted else None,
            r2_null=fit.null if fit.is_predicted else None,
            follows=follows,
            null=null,
            stays=stays,
        )
    notes = [Note(f"The edited neurons see {seen}."), *trial.notes]
    if any(choice.clusters and len(choice.clusters) == len(layer.members) for choice in choices):
        notes.append(TRIVIAL)
    lead = _lead(analysis, verb, outcomes, fits)
    return Redirection(title=layer.title(title), notes=(*notes, *layer.notes), by_name=outcomes, lead=lead)
