"""The spectra of some hooks, by position and by head, from one whole pass over the table at most."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis
from mechdihedral.analysis.moments import summed
from mechdihedral.analysis.signal import Signal
from mechdihedral.core import names
from mechdihedral.core.matmul import linear
from mechdihedral.core.reading import Reader
from mechdihedral.core.shortcut import EVERY
from mechdihedral.core.targets import HookTarget, find_target
from mechdihedral.errors import InputError
from mechdihedral.notes import Note
from mechdihedral.probes import needs
from mechdihedral.probes.spectral.irrep_shares import Parts, Spectrum, spectrum_of

CENTRED = Note("The logits are centred over the classes, where a common shift changes nothing.")


@dataclass(frozen=True, kw_only=True, eq=False)
class HookPlan:
    """One hook to measure.

    Attributes:
        target: The hook.
        counted: The positions that its spectrum adds up.
        every_position: Whether the other positions are measured too, as parts.
        weights: For each head, a matrix that its features pass through first.
    """

    target: HookTarget
    counted: tuple[int, ...]
    every_position: bool = False
    weights: Float[Tensor, "head feature _"] | None = None

    @property
    def measured(self) -> list[int]:
        """The positions that are read."""
        return list(range(self.target.positions) if self.every_position else self.counted)


def readable(analysis: Analysis, name: str) -> HookTarget | None:
    """A hook, if the model has it and any cache holds it."""
    if not analysis.reader.shows(name):
        return None
    try:
        target = find_target(analysis.reader, name)
    except InputError:
        return None
    return target if isinstance(target, HookTarget) else None


def counted_positions(analysis: Analysis, target: HookTarget, position: int | None = None) -> tuple[int, ...]:
    """The position that was asked for, or else all that can reach the answer."""
    if position is None and analysis.options["position"] != -1:
        position = analysis.options["position"]
    if position is None and _only_the_last_matters(analysis, target.name):
        position = -1
    if position is None:
        return tuple(range(target.positions))
    target.require_place(position, None)
    return (position % target.positions,)


def _is_logits(analysis: Analysis, hook: str) -> bool:
    points = analysis.model.hook_dict
    return points[hook] is points[names.LOGITS]  # a bridge has several names for one hook


def _only_the_last_matters(analysis: Analysis, hook: str) -> bool:
    """The answer is read at the last position, and after the last attention nothing else can reach that."""
    model = analysis.model
    blocks = needs.blocks(analysis)
    if blocks == 0:  # a module of the user's may attend without showing it
        of_neurons = [name(layer) for layer in range(model.n_layers) for name in (names.pre, names.post)]
        return _is_logits(analysis, hook) or (hook in of_neurons and not model.earlier_positions_matter)
    points = model.hook_dict
    pattern = names.pattern(blocks - 1)
    later = analysis.shared("after the last attention", lambda: model.places_after(pattern))
    of_the_query = [pattern.replace("hook_pattern", each) for each in ("hook_q", "hook_attn_scores", "hook_pattern")]
    return any(points[hook] is points.get(place) for place in (*of_the_query, *later))


def hook_spectra(analysis: Analysis, plans: Sequence[HookPlan]) -> list[Spectrum]:
    """Measure some hooks in one pass over the table."""
    measured = hook_parts(analysis, plans)
    wholes = [parts.pop((None, None)) for parts in measured]
    return [replace(whole(), parts=parts) for whole, parts in zip(wholes, measured, strict=True)]


def hook_parts(analysis: Analysis, plans: Sequence[HookPlan]) -> list[Parts]:
    """`hook_spectra`, with the test of each part, and of the whole, left until it is called."""
    classes = torch.tensor(analysis.group.basis[:, 1:] / np.sqrt(analysis.group.order), dtype=torch.float32)
    # In the classes' Fourier basis, the logits' features split by irrep. The common shift is left out.
    plans = [replace(plan, weights=classes[None]) if _is_logits(analysis, plan.target.name) else plan for plan in plans]
    signals: dict[HookPlan, Signal] = {}
    streamed = defaultdict(list)  # hooks read at every position come early in the model, so their pass is short
    for plan in plans:
        table = analysis.reader.table(plan.target.name)
        if table is not None:
            signals[plan] = Signal(analysis.group, table.cpu().double().numpy())
        else:
            is_last = plan.measured == [plan.target.positions - 1]
            streamed[-1 if is_last else None].append(plan)
    for position, alike in streamed.items():
        signals |= dict(zip(alike, _in_one_pass(analysis.reader, alike, position), strict=True))
    return [_parts(analysis, plan, signals[plan]) for plan in plans]


def _in_one_pass(reader: Reader, plans: Sequence[HookPlan], position: int | None) -> list[Signal]:
    """Constant features add nothing to a spectrum, so those that are known are not read."""
    wanted = {plan.target.name: reader.varying(plan.target.name, position) for plan in plans}
    for plan in plans:
        if plan.weights is not None or not np.size(wanted[plan.target.name]):  # type: ignore[arg-type]
            wanted[plan.target.name] = EVERY
    read = reader.of_features(wanted, position)

    def features(rows: slice) -> list[Tensor]:
        by_position = [values if position is None else values[:, None] for values in read(rows)]
        return list(map(_features, plans, by_position))

    chunks = ((rows, features(rows)) for rows in reader.pieces())
    return [Signal.of_sums(sums) for sums in summed(reader.task, chunks, "blocks")]


def _features(plan: HookPlan, values: Float[Tensor, "row ..."]) -> Float[Tensor, "row _"]:
    arranged = plan.target.arrange(values)
    if len(plan.measured) < arranged.shape[1]:
        arranged = arranged[:, plan.measured]
    if plan.weights is None:
        return arranged.flatten(1)
    by_head = rearrange(arranged, "row position head old -> head (row position) old")
    written = [linear(*pair) for pair in zip(by_head, plan.weights.to(arranged), strict=True)]
    return torch.cat(written, dim=1).view(len(values), -1)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Part:
    """Some features of a hook. Their test is run only when it is called."""

    signal: Signal
    features: Int[np.ndarray, "..."]
    title: str
    notes: tuple[Note, ...]
    is_logits: bool

    def __call__(self) -> Spectrum:
        return self._spectrum

    @cached_property
    def _spectrum(self) -> Spectrum:
        group = self.signal.group
        by_class = None
        if self.is_logits:
            by_function = self.signal.variance[self.features].reshape(-1, group.order - 1).sum(0)
            by_class = np.bincount(group.owner[1:] - 1, weights=by_function)
        chosen = self.signal.select(self.features.ravel())
        return spectrum_of(chosen, title=self.title, notes=self.notes, by_class=by_class)


def _parts(analysis: Analysis, plan: HookPlan, signal: Signal) -> Parts:
    target = plan.target
    is_logits = _is_logits(analysis, target.name)
    notes = (CENTRED, *analysis.reader.notes) if is_logits else analysis.reader.notes
    features = np.arange(len(signal.variance)).reshape(len(plan.measured), target.heads or 1, -1)

    def part(chosen: Int[np.ndarray, "..."], where: str) -> _Part:
        title = f"Spectrum of {target.name}: {analysis.task}{where}"
        return _Part(signal=signal, features=chosen, title=title, notes=notes, is_logits=is_logits)

    counted = features[[plan.measured.index(position) for position in plan.counted]]
    covered = f", position {plan.counted[0]}" if len(plan.counted) < target.positions else ""
    parts: Parts = {(None, None): part(counted, covered)}
    for head in range(target.heads or 0):
        parts[None, head] = part(counted[:, head], f"{covered}, head {head}")
    if plan.every_position:
        for position, by_head in enumerate(features):
            parts[position, None] = part(by_head, f", position {position}")
            for head in range(target.heads or 0):
                parts[position, head] = part(by_head[head], f", position {position}, head {head}")
    return parts
