"""How the clusters form over training."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Unpack

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from mechdihedral import checkpoints
from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.core import names
from mechdihedral.core.reading import Cache, Reader
from mechdihedral.core.transforms import basis_of, part_in
from mechdihedral.errors import InputError
from mechdihedral.notes import Claim, Note, listed, percent
from mechdihedral.probes import needs
from mechdihedral.probes.claims import passed
from mechdihedral.probes.dynamics import history
from mechdihedral.probes.dynamics.history import History, Members
from mechdihedral.probes.graphs.phases import cluster_phases
from mechdihedral.probes.logits.performance import logit_pieces
from mechdihedral.probes.registry import Plot, Section, register
from mechdihedral.results.result import Result, Row
from mechdihedral.tasks import TaskLike
from mechdihedral.tasks.masks import TrainMask
from mechdihedral.tasks.scoring import Scores, Tally

MEANINGS = {
    "step": "of training",
    "restricted_loss": "the loss with only the logits' terms in a·b, for the learned irreps",
    "excluded_loss": "the training loss with those terms taken out",
    "structured": "whether the neurons are above chance; until then shares are noise",
}
NO_SPLIT = Note(
    "Warning: the training rows are unknown, so the excluded loss is over the whole table, and cannot show "
    "memorisation. Pass train_mask= (--train-mask).",
    "caution",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Trajectory(Result):
    """A row for each step and irrep. It prints the losses, and the shares of the irreps that last.

    Attributes:
        learned: The final model's clusters.
        losses: For each step: "step", "restricted_loss", "excluded_loss" and, where some rows are known to be held
            out, "train_loss", "test_loss" and "test_accuracy"; otherwise "loss" and "accuracy".
        clusters: For each step, and each irrep that is learned or has neurons then: "step", "irrep", "neurons",
            "share", "r2", "r2_null" and, in a dihedral group, the phases' "concentration".
        structured: For each step, whether the neurons are above chance. Until they are, the shares are of noise.
        lead: Its headline.
    """

    learned: tuple[str, ...]
    losses: tuple[Scores, ...]
    clusters: tuple[Row, ...]
    structured: dict[int, bool]
    lead: str

    def records(self) -> list[Row]:
        """Each irrep at each step, with that step's losses."""
        by_step = {losses["step"]: losses for losses in self.losses}
        return [row | {"structured": self.structured[row["step"]]} | by_step[row["step"]] for row in self.clusters]

    def shown(self) -> list[Row]:
        """One row a step."""
        shares = {(row["step"], row["irrep"]): row["share"] for row in self.clusters}
        rows = []
        for losses in self.losses:
            scores = {name: percent(value) if name.endswith("accuracy") else value for name, value in losses.items()}
            step = int(losses["step"])
            learned = {irrep: shares[step, irrep] for irrep in self.learned}
            rows.append(scores | {"structured": self.structured[step]} | learned)
        return rows

    def headline(self) -> str:
        """What is learned, and from which step the neurons stay above chance."""
        return self.lead

    def meanings(self) -> dict[str, str]:
        """The losses, and the irreps' columns."""
        return MEANINGS | dict.fromkeys(self.learned, "that irrep's part of the variance of the layer's output")

    def details(self) -> Row:
        """The learned irreps and the losses."""
        return {"learned": self.learned, "losses": self.losses}


def trajectory(
    source: Source | Members | checkpoints.Series,
    *,
    train_mask: TrainMask | None = None,
    model: nn.Module | None = None,
    group: TaskLike | None = None,
    layer: int = 0,
    **options: Unpack[Options],
) -> Trajectory:
    """Each irrep's rise over training, with the restricted and excluded losses.

    Every step is analysed with `force`, since early models are at chance; read each R² beside its null.

    The losses are Nanda et al.'s. Their terms are the part of the logits that is a function of the product a·b, and
    lies in the final model's irreps: cos ω(a + b) and sin ω(a + b) in a cyclic group, and the entries of ρ(a·b) in
    any. The restricted loss, over the whole table, keeps only those terms and the constant. The excluded loss, over
    the training rows, removes them.

    Args:
        source: A model that `train` gave snapshots. Or a dict from steps to models, state dicts or paths; a list of
            those; a folder of checkpoints; or a file that holds a list of state dicts. For files that need
            `config=`, pass what `checkpoints.read_series` gives.
        train_mask: The training rows, in the numbering of the elements that the module or the files use. By
            default the final model's.
        model: The attached model whose weights the state dicts or files hold. By default the last model in
            `source`; files alone are read as `load` reads them.
        group: As in `load` or `attach`, if the final model's answers are not enough.
        layer: The layer whose clusters are followed.
        **options: As in `Analysis`, for the final model.

    Returns:
        The losses at each step, and each irrep's neurons, share, R² and phase concentration.

    Raises:
        InputError: If a lone model has no snapshots, or the members are not of one run, or all are the same.

    Example:
        >>> import mechdihedral as md
        >>> trained = md.train("D18", progress=False)
        >>> untrained = md.models.build(trained.task, trained.architecture)
        >>> rise = md.probes.trajectory({0: untrained, 400: trained})
        >>> rise.structured
        {0: False, 400: True}
    """
    if isinstance(source, nn.Module | Analysis | Cache):
        if model is not None or group is not None:
            raise InputError("model= and group= go with a series of state dicts or files, and not with one model.")
        return of_snapshots(source, train_mask=train_mask, layer=layer, **options)
    if isinstance(source, checkpoints.Series):
        steps = history.of_files(source, train_mask)
    elif not isinstance(source, Mapping | Sequence | os.PathLike):
        raise InputError(
            f"trajectory takes a dict from steps to models, a list or a path, not {type(source).__name__}."
        )
    elif model is None and history.are_files(source):
        steps = history.of_files(checkpoints.read_series(source, group), train_mask)
    else:
        steps = history.of_members(source, model, group, train_mask)
    return follow(steps, Analysis.of(steps.final, **options), layer)


@register(
    name="trajectory",
    needs=[needs.neurons, needs.snapshots],
    per_layer=False,
    plots=[Plot(draw="mechdihedral.viz:trajectory")],
    section=Section(
        heading="How the clusters formed",
        method="The same probes, run on snapshots taken during training. The restricted loss keeps only the logits' "
        "terms in a·b for the final clusters' irreps, and the excluded loss removes them. R² is how much of a neuron "
        "its irrep explains, and the concentration is 1 when a cluster's neurons share one mirror. Irreps that do "
        "not last are grey.",
        part="training",
    ),
)
def of_snapshots(
    source: Source, *, train_mask: TrainMask | None = None, layer: int = 0, **options: Unpack[Options]
) -> Trajectory:
    """Each irrep's rise over a run's snapshots, with the restricted and excluded losses."""
    final = Analysis.of(source, **options)
    return follow(history.of_snapshots(final.model, train_mask), final, layer)


def follow(steps: History, final: Analysis, layer: int) -> Trajectory:
    """Measure each model of a history against the clusters of the final one, whose analysis is given."""
    measured = final.layer(layer)
    learned = tuple(measured.members)
    forced = final.options | Options(force=True, min_share=0, order=measured.order)
    losses = []
    clusters = []
    structured = {}
    for step, build in steps.builders.items():
        analysis = Analysis(build(), **forced)
        with analysis.measuring():
            analysis.reader.keep(names.LOGITS)  # so that the layer's pass serves the losses too
            early = analysis.layer(layer)
            losses.append({"step": step, **_losses(analysis.reader, learned, steps.train_mask)})
            clusters += [{"step": step, **row} for row in _irreps(early, learned)]
            structured[step] = early.structured
    notes = [*measured.notes, *steps.notes]
    if len(steps.builders) == 1:
        notes.append(Note("Warning: there is only one checkpoint, so nothing can be seen to rise.", "caution"))
    is_step = hasattr(final.model, "recurrent")  # whose words are fresh, so that it has no split
    if steps.train_mask is None and not is_step:
        notes.append(NO_SPLIT)
    return Trajectory(
        title=measured.title("Over training"),
        notes=tuple(dict.fromkeys(notes)),
        learned=learned,
        losses=tuple(losses),
        clusters=tuple(clusters),
        structured=structured,
        lead=_lead(final, measured, structured),
    )


def _lead(final: Analysis, layer: Layer, structured: dict[int, bool]) -> Claim:
    if not layer.members:
        return Claim("The last model has no clusters.", holds=False)
    if not layer.structured:
        return Claim("The last model's neurons are at chance, so its forced clusters show nothing.", holds=False)
    lasting = list(takewhile(structured.get, reversed(structured)))
    since = f" Its neurons stay above chance from step {lasting[-1]}." if lasting else ""
    return passed(final, f"The last model has {listed(layer.members)}.{since}")


def _irreps(measured: Layer, learned: tuple[str, ...]) -> list[Row]:
    concentrations = {name: each.concentration for name, each in cluster_phases(measured).items()}
    rows: list[Row] = []
    for name in map(str, measured.irrep_names):
        neurons = measured.members.get(name, np.arange(0))
        if not len(neurons) and name not in learned:
            continue
        row = {
            "irrep": name,
            "neurons": len(neurons),
            "share": measured.shares.get(name, 0.0),
            "r2": float(measured.r2[neurons].mean()) if len(neurons) else None,
            "r2_null": float(measured.r2_null[neurons].mean()) if len(neurons) else None,
            "concentration": concentrations.get(name),
        }
        rows.append(row)
    return rows


def _answer_terms(
    reader: Reader, learned: tuple[str, ...]
) -> tuple[Float[Tensor, " logit"], Float[Tensor, "answer logit"]]:
    """The logits' constant and, for each right answer, their part that is a function of it in the learned irreps."""
    task = reader.task
    sums = torch.zeros(task.order, task.order, dtype=torch.float64)
    for rows, logits in logit_pieces(reader):
        sums.index_add_(0, task.labels[rows], logits.cpu().double())
    by_answer = sums / torch.bincount(task.labels, minlength=task.order).clamp(min=1)[:, None]
    terms = part_in(basis_of(task.group, learned), by_answer, axis=0)
    return sums.sum(dim=0) / task.size, terms


def _losses(reader: Reader, learned: tuple[str, ...], train_mask: Bool[np.ndarray, " row"] | None) -> Scores:
    task = reader.task
    constant, terms = _answer_terms(reader, learned)
    whole = Tally(task, train_mask)
    restricted = Tally(task)
    excluded = Tally(task, train_mask)
    for rows, logits in logit_pieces(reader):
        in_answer = terms[task.labels[rows]].to(logits)
        whole.add(rows, logits)
        restricted.add(rows, in_answer + constant.to(logits), overwrite=True)
        excluded.add(rows, logits - in_answer, overwrite=True)
    holds_rows_out = train_mask is not None and not train_mask.all()
    shown = ("train_loss", "test_loss", "test_accuracy") if holds_rows_out else ("loss", "accuracy")
    scores = {name: whole.means()[name] for name in shown}
    scores["restricted_loss"] = restricted.means()["loss"]
    scores["excluded_loss"] = excluded.means()["loss" if train_mask is None else "train_loss"]
    return scores
