"""What the model scores with its neurons replaced by fits, and with some removed or kept alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Unpack, get_args

import numpy as np

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.core import names
from mechdihedral.core.shortcut import Edit
from mechdihedral.errors import require_choice
from mechdihedral.hooks import Neurons
from mechdihedral.hooks.interventions import Mode, resampled_rows
from mechdihedral.hooks.selection import layer_of
from mechdihedral.notes import Claim, Note, percent
from mechdihedral.probes.causal.choice import Choice, choose, each_cluster, editable, position_notes
from mechdihedral.probes.causal.patcher import Filling, patcher
from mechdihedral.probes.claims import has_learned, passed
from mechdihedral.probes.logits.performance import SCORES, baseline, readable, tally_for
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.probes.spectral.sinusoids import SCOPES, Scope, Sinusoids, sinusoids
from mechdihedral.results.result import Row, Table
from mechdihedral.tasks.scoring import Scores

Kind = Literal["baseline", "fits", "control", "without", "only"]

FITS = "fits"
CONTROL = "wrong frequencies"
CONTROL_BELOW = 0.5  # of the fits' accuracy; a control that scores more shows that the irreps do not matter
MEANINGS = {
    "intervention": "what is done to the model before it is scored",
    "baseline": "the model as it is",
    FITS: "neurons are replaced by their fits",
    CONTROL: "the control: the same fits, moved to other irreps",
    "without": "these neurons are removed",
    "only": "the other neurons of their layer are removed",
}


@dataclass(frozen=True, kw_only=True)
class Intervention:
    """One row of the ablation table.

    Attributes:
        name: As it is printed, such as "without 2D_6".
        kind: "baseline" is the model as it is. "fits" substitutes the fits, and "control" the same fits at the wrong
            frequencies. "without" removes some neurons, and "only" all the others of their layer.
        layer: The layer that is edited; None if it is none, or several.
        cluster: The neurons' cluster, if they are exactly one.
        scores: Those of `probes.performance`.
    """

    name: str
    kind: Kind
    layer: int | None = None
    cluster: str | None = None
    scores: Scores


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AblationTable(Table[Intervention]):
    """The model's scores under each intervention."""

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """By name: "baseline", "fits", "wrong frequencies", "without 2D_6", "only 2D_6" and so on."""
        return {row.name: row.scores for row in self.rows}

    def records(self) -> list[Row]:
        """Each intervention's name, and every score."""
        return [{"intervention": row.name, **row.scores} for row in self.rows]

    def shown(self) -> list[Row]:
        """Accuracies as percentages."""
        return [{"intervention": row.name, **readable(row.scores)} for row in self.rows]

    def meanings(self) -> dict[str, str]:
        """The kinds of intervention."""
        return MEANINGS


def _substituted(analysis: Analysis, variants: list[list[Sinusoids]], choice: Choice | None = None) -> list[Scores]:
    """The scores under `hooks.substitute`, with each list of fits in turn."""

    def edit_for(fits: Sinusoids) -> Edit:
        neurons = np.flatnonzero(analysis.layer(fits.layer).pre.variance > 0)  # a constant is its own fit
        if choice is not None:
            neurons = np.intersect1d(neurons, choice.neurons)
        return Edit(names.pre(fits.layer), neurons, fits.expansion.select(neurons).evaluate)

    reader = analysis.reader
    logits = reader.edited([list(map(edit_for, fits)) for fits in variants], analysis.options["position"])
    tallies = [tally_for(reader) for _ in variants]
    for rows in reader.pieces(small=True):
        for tally, edited in zip(tallies, logits(rows), strict=True):
            tally.add(rows, edited, overwrite=True)
    return [tally.means() for tally in tallies]


def _removal_rows(
    analysis: Analysis, layer: Layer, without: list[Choice], only: list[Choice], mode: Mode, seed: int
) -> list[Intervention]:
    """The scores under `hooks.ablate`, and then under `hooks.keep_only`."""
    removals: list[tuple[Kind, Choice]] = [*(("without", each) for each in without), *(("only", each) for each in only)]
    if not removals:
        return []
    filling: Filling = resampled_rows(layer.task, seed) if mode == "resample" else mode
    logits = patcher(layer, filling, [each.neurons for each in without], [each.neurons for each in only])
    unedited, *tallies = (tally_for(layer.reader) for _ in range(1 + len(removals)))
    for rows in layer.reader.pieces(small=True):
        for tally, found in zip((unedited, *tallies), logits(rows), strict=True):
            tally.add(rows, found, overwrite=tally is not unedited)
    analysis.shared(SCORES, unedited.means)  # which spares the baseline a pass of its own
    return [
        Intervention(
            name=f"{kind} {each.label}", kind=kind, layer=layer.index, cluster=each.cluster, scores=tally.means()
        )
        for (kind, each), tally in zip(removals, tallies, strict=True)
    ]


def _substitution_rows(analysis: Analysis, fits: list[Sinusoids], choice: Choice | None = None) -> list[Intervention]:
    """The fits and their control, for the chosen neurons or else all."""
    layer = fits[0].layer if len(fits) == 1 else None
    cluster = None if choice is None else choice.cluster
    whose = "" if choice is None else f" for {choice.label}"
    fitted, mistuned = _substituted(analysis, [fits, [each.mistuned() for each in fits]], choice)
    return [
        Intervention(name=FITS + whose, kind="fits", layer=layer, cluster=cluster, scores=fitted),
        Intervention(name=CONTROL + whose, kind="control", layer=layer, cluster=cluster, scores=mistuned),
    ]


def _layer_rows(analysis: Analysis, fits: Sinusoids, removal_rows: list[Intervention]) -> list[Intervention]:
    """One layer's rows, in a table of several layers."""
    fitted = Intervention(name=FITS, kind="fits", layer=fits.layer, scores=_substituted(analysis, [[fits]])[0])
    return [replace(row, name=f"layer {fits.layer}: {row.name}") for row in (fitted, *removal_rows)]


def _fit_notes(fits: list[Sinusoids]) -> list[Note]:
    return [
        Note(f"Layer {each.layer}: every neuron is fitted by {SCOPES[each.irreps]}, to order {each.order}.")
        for each in fits
    ]


def _removal_note(mode: Mode, seed: int) -> Note:
    left = {"zero": "zero", "mean": "their mean", "resample": f"their values on another input (seed {seed})"}
    return Note(f"Removed neurons are set to {left[mode]}.")


def _substitution_lead(analysis: Analysis, layers: list[Layer], accuracy: dict[str, float]) -> Claim:
    """Substitution holds if the fits lose no accuracy, the control loses half, and some layer is above chance."""
    fitted = accuracy[FITS]
    own = accuracy["baseline"]
    figures = (
        f"with every neuron replaced by its fit, the model gets {percent(fitted)} of the table right "
        f"({percent(own)} as it is, {percent(accuracy[CONTROL])} at the wrong frequencies)."
    )
    if not any(layer.structured for layer in layers):
        return Claim(f"Substitution shows nothing, since the neurons are at chance: {figures}", holds=False)
    if fitted < own:
        return Claim(f"Substitution does not hold, since it loses accuracy: {figures}", holds=False)
    if accuracy[CONTROL] > CONTROL_BELOW * fitted:
        return Claim(f"Substitution shows nothing, since its control keeps over half as much: {figures}", holds=False)
    verdict = "holds, since it loses" if has_learned(baseline(analysis)) else "loses"
    return passed(analysis, f"Substitution {verdict} no accuracy: {figures}")


def _lead(analysis: Analysis, layers: list[Layer], rows: Sequence[Intervention]) -> str:
    """The verdict on substitution, or else the accuracy under the interventions that were chosen."""
    accuracy = {row.name: row.scores["accuracy"] for row in rows}
    if FITS in accuracy:
        return _substitution_lead(analysis, layers, accuracy)
    unedited = percent(accuracy.pop("baseline"))
    edited = "; ".join(f"{name}, {percent(value)}" for name, value in accuracy.items())
    return f"The model gets {unedited} of the table right; {edited}."


def _table(
    analysis: Analysis, title: str, layers: list[Layer], rows: list[Intervention], notes: list[Note]
) -> AblationTable:
    unedited = Intervention(name="baseline", kind="baseline", scores=baseline(analysis))
    inherited = dict.fromkeys(note for layer in layers for note in layer.notes)
    every_row = (unedited, *rows)
    return AblationTable(
        title=title,
        notes=(*notes, *position_notes(layers[0]), *inherited),
        rows=every_row,
        lead=_lead(analysis, layers, every_row),
    )


def _whole_table(
    analysis: Analysis, *, layer: int | None, mode: Mode, seed: int, irreps: Scope | None, clusters: bool
) -> AblationTable:
    indices = range(analysis.model.n_layers) if layer is None else [layer]
    layers = [analysis.layer(index) for index in indices]
    fits = [sinusoids(analysis, layer=measured.index, irreps=irreps) for measured in layers]
    rows = _substitution_rows(analysis, fits)
    for measured, layer_fits in zip(layers, fits, strict=True):
        choices = each_cluster(measured) if clusters and not editable(analysis, measured.index) else []
        removal_rows = _removal_rows(analysis, measured, choices, choices, mode, seed)
        rows += _layer_rows(analysis, layer_fits, removal_rows) if len(layers) > 1 else removal_rows
    notes = _fit_notes(fits)
    if clusters:
        notes.append(_removal_note(mode, seed))
    return _table(analysis, f"Ablation: {analysis.task}", layers, rows, notes)


def _wider_fits(analysis: Analysis) -> Row:
    """The accuracy under fits with more terms than the paper's, which tells what those leave out."""

    def accuracy(irreps: Scope, order: int) -> float:
        fits = sinusoids(analysis, irreps=irreps, order=order)
        return _substituted(analysis, [[fits]])[0]["accuracy"]

    return {
        "fits_accuracy_learned": accuracy("learned", order=1),
        "fits_accuracy_second_order": accuracy("own", order=2),
        "fits_accuracy_learned_second_order": accuracy("learned", order=2),
    }


def _columns(analysis: Analysis, layer: int) -> Columns:
    scores = ablation(analysis, clusters=False).scores
    run: Row = {"fits_accuracy": scores[FITS]["accuracy"], "control_accuracy": scores[CONTROL]["accuracy"]}
    loses_rows = scores["baseline"]["accuracy"] == 1 and scores[FITS]["accuracy"] < 1
    if loses_rows and analysis.model.n_layers == 1:
        run |= _wider_fits(analysis)
    return Columns(run=run)


@register(
    per_layer=False,
    plots=[Plot(draw="mechdihedral.viz:ablation")],
    columns=_columns,
    section=Section(
        heading="Are the clusters all that matters?",
        method="The model is run with its neurons replaced by their fits, then without each cluster, then with each "
        "alone. The margin is how far the right answer's score lies above the next highest.",
        part="tests",
    ),
)
def ablation(
    source: Source,
    *,
    remove: Neurons | None = None,
    keep: Neurons | None = None,
    substitute: Neurons | None = None,
    layer: int | None = None,
    mode: Mode = "zero",
    seed: int = 0,
    irreps: Scope | None = None,
    clusters: bool = True,
    **options: Unpack[Options],
) -> AblationTable:
    """The model's scores with neurons replaced by their fits, removed, or kept alone.

    By default every neuron is substituted, and then each cluster in turn is removed and kept alone. With `remove`,
    `keep` or `substitute`, the table holds the baseline and those interventions only, each made by itself.

    Substitution holds if the fits score at least what the model itself does, and the same fits at the wrong
    frequencies at most half of that. The neurons must be above chance, and the model must have learned the product.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        remove: Neurons to remove together: indices, a mask, clusters or their names.
        keep: Neurons to keep, while the rest of their layer is removed.
        substitute: Neurons to replace with their fits, while the rest stay as they are.
        layer: By default every layer. For chosen neurons, that of the cluster given, or else 0.
        mode: What a removed neuron is set to; see `hooks.ablate`.
        seed: Decides the other inputs of mode="resample".
        irreps: What the fits use; see `probes.sinusoids`.
        clusters: Whether the default table has rows for the clusters.
        **options: See `Options`.

    Returns:
        A row for each intervention, which `viz.ablation` draws.

    Raises:
        Stale: If a cache or a cluster is not of the model as it is now.
        InputError: If the neurons do not fit the layer.

    Example:
        >>> import mechdihedral as md
        >>> table = md.probes.ablation(md.train("D18", progress=False), remove=[3, 4])
        >>> list(table.scores)
        ['baseline', 'without neurons 3, 4']
    """
    require_choice("mode", mode, get_args(Mode))
    analysis = Analysis.of(source, **options)
    analysis.reader.require_model("ablation")
    analysis.reader.keep(names.LOGITS, again=False)
    if remove is None and keep is None and substitute is None:
        return _whole_table(analysis, layer=layer, mode=mode, seed=seed, irreps=irreps, clusters=clusters)

    given = [neurons for neurons in (remove, keep, substitute) if neurons is not None]
    measured = analysis.layer(max(map(layer_of, given)) if layer is None else layer)
    rows: list[Intervention] = []
    notes = []
    if substitute is not None:
        fits = [sinusoids(analysis, layer=measured.index, irreps=irreps)]
        rows += _substitution_rows(analysis, fits, choose(measured, substitute))
        notes += _fit_notes(fits)
    without, only = ([] if neurons is None else [choose(measured, neurons)] for neurons in (remove, keep))
    if without or only:
        rows += _removal_rows(analysis, measured, without, only, mode, seed)
        notes.append(_removal_note(mode, seed))
    return _table(analysis, measured.title("Ablation"), [measured], rows, notes)
