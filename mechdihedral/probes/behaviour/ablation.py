"""What the model scores with its neurons replaced by fits, and with each cluster removed or kept alone."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Unpack

import torch

from mechdihedral import hooks
from mechdihedral.errors import require_choice
from mechdihedral.hooks import Reader, names
from mechdihedral.hooks.interventions import Mode
from mechdihedral.notes import Note
from mechdihedral.probes.behaviour.performance import baseline, readable, score, tally_for
from mechdihedral.probes.core.analysis import Analysis, Layer, Options, Source
from mechdihedral.probes.registry import Columns, Plot, register
from mechdihedral.probes.spectral.sinusoids import SCOPES, sinusoids
from mechdihedral.results import Result

Scores = dict[str, float]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AblationTable(Result):
    """`scores` maps "baseline", "fits", "wrong frequencies", "without 2D_6", "only 2D_6" and so on to scores."""

    scores: dict[str, Scores]

    def records(self) -> list[dict[str, Any]]:
        return [{"intervention": name, **scores} for name, scores in self.scores.items()]

    def shown(self) -> list[dict[str, Any]]:
        return [{"intervention": name, **readable(scores)} for name, scores in self.scores.items()]


def _under(intervention: AbstractContextManager) -> Scores:
    with intervention as model:
        return score(Reader(model))


def _by_hooks(view: Layer, mode: Mode) -> dict[str, Scores]:
    return {
        f"{label} {name}": _under(edit(view.reader.model, neurons, layer=view.index, mode=mode, position=view.position))
        for label, edit in (("without", hooks.ablate), ("only", hooks.keep_only))
        for name, neurons in view.members.items()
    }


def _by_linearity(view: Layer, mode: Mode) -> dict[str, Scores]:
    """The same as `_by_hooks` in a single pass, for neurons that reach the logits linearly."""
    tallies = {f"{label} {name}": tally_for(view.reader) for label in ("without", "only") for name in view.members}
    for rows, (post, logits) in view.reader.chunks([names.post(view.index), names.LOGITS]):
        weights = view.require_logits("ablation").weights.to(post)
        post = post - post.new_tensor(view.post.mean) if mode == "mean" else post
        silent = logits - post @ weights
        for name, neurons in view.members.items():
            members = torch.from_numpy(neurons).to(post.device)
            contribution = post.index_select(1, members) @ weights[members]
            tallies[f"without {name}"].add(rows, logits - contribution)
            tallies[f"only {name}"].add(rows, contribution.add_(silent))
    return {name: tally.means() for name, tally in tallies.items()}


def _columns(analysis: Analysis, layer: int) -> Columns:
    scores = ablation(analysis, clusters=False).scores
    return Columns(
        run={"fits_accuracy": scores["fits"]["accuracy"], "control_accuracy": scores["wrong frequencies"]["accuracy"]}
    )


@register(per_layer=False, plots=[Plot(draw="mechdihedral.viz:ablation")], columns=_columns)
def ablation(
    source: Source,
    *,
    layer: int | None = None,
    mode: Mode = "zero",
    irreps: str | None = None,
    clusters: bool = True,
    **options: Unpack[Options],
) -> AblationTable:
    """The ablation table, for one layer or by default all. `clusters=False` leaves only the substitutions."""
    require_choice("mode", mode, ("zero", "mean"))
    analysis = Analysis.of(source, **options)
    analysis.reader.require_model("ablation")
    model = analysis.model
    views = [analysis.layer(each) for each in (range(model.n_layers) if layer is None else [layer])]
    fits = [sinusoids(analysis, layer=view.index, irreps=irreps) for view in views]
    scores = {"baseline": baseline(analysis), "fits": _under(hooks.substitute(model, fits))}
    scores["wrong frequencies"] = _under(hooks.substitute(model, [each.mistuned() for each in fits]))
    for view, layer_fits in zip(views, fits, strict=True):
        found = {"fits": _under(hooks.substitute(model, layer_fits))} if len(views) > 1 else {}
        if clusters and view.members and names.post(view.index) in model.hook_dict:
            linear = view.writes_logits and view.readout and not view.readout.scale
            found |= (_by_linearity if linear else _by_hooks)(view, mode)
        scores |= {f"layer {view.index}: " * (len(views) > 1) + name: each for name, each in found.items()}
    notes = [
        f"Layer {each.layer}: every neuron is fitted by {SCOPES[each.irreps]}, to order {each.order}." for each in fits
    ]
    if clusters:
        notes.append(f"Removed neurons are set to {'zero' if mode == 'zero' else 'their mean'}.")
    if model.earlier_positions_matter:
        where = "the last position" if views[0].position == -1 else f"position {views[0].position}"
        notes.append(f"Only {where} is edited; the neurons at the other positions are left as they are.")
    inherited = dict.fromkeys(note for view in views for note in view.notes)
    return AblationTable(title=f"Ablation: {analysis.task}", notes=(*map(Note, notes), *inherited), scores=scores)
