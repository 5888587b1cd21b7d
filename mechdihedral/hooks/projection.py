"""Keeping or removing irreps in a hook or a weight."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.fingerprint import HALF_ROUNDING
from mechdihedral.core.passes import at
from mechdihedral.core.reading import Reader
from mechdihedral.core.state import exclusive
from mechdihedral.core.targets import HookTarget, WeightTarget, find_target
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.transforms import FactorPart, basis_of, part_in
from mechdihedral.errors import InputError, Stale, require_choice
from mechdihedral.groups import Group
from mechdihedral.hooks.editing import HookFunction, editing, require_editable, require_table
from mechdihedral.hooks.prompting import Prompts
from mechdihedral.hooks.word_projection import projected_words
from mechdihedral.notes import listed
from mechdihedral.tasks import seeded

SAME_VALUES = 1e-3  # of the largest fingerprint: far more than another batch size changes by rounding

Irreps = str | Iterable[str]
Edited = TypeVar("Edited", bound=TaskModel | Prompts)


@contextmanager
def project(
    model: Edited,
    name: str,
    *,
    remove: Irreps | None = None,
    keep: Irreps | None = None,
    position: int | None = None,
    head: int | None = None,
    axis: int | None = None,
) -> Iterator[Edited]:
    """Remove some irreps from a hook or a weight, or keep only those, for the length of a `with` block.

    A hook's value is a function of (a, b), and so a sum of blocks (ρ, σ). A block stays only if both of its irreps
    do, so one that mixes a removed irrep with a kept one goes, and keeping some irreps equals removing the others.
    The constant always stays, unless `remove` names "triv", which subtracts the mean and nothing else.

    A hook is measured over the whole table when the block begins, and the edit then works on any batch. A weight is
    changed in place along its element axis, and is restored exactly however the block ends. Meanwhile the model has
    other weights, so caches, clusters and fits from outside the block are refused inside it, and the reverse.

    Given `hooks.prompts`, it edits their language model. Each word loses its class mean's part in the irreps, at its
    last token, in the prompts and in any other text. What does not follow the word stays.

    Args:
        model: The model to edit, or prompts.
        name: A hook or a weight, as for `probes.spectrum`.
        remove: The names of the irreps to remove.
        keep: Or those of the irreps to keep.
        position: The one token position of a hook to edit. By default all.
        head: The one head of a hook to edit. By default all.
        axis: A weight's element axis, where neither its name nor its shape tells.

    Yields:
        The model.

    Raises:
        InputError: If the name or an irrep is unknown, or not exactly one of `remove` and `keep` is given.
        Stale: From a forward pass, if something before the hook has changed since the block began.

    Example:
        >>> import mechdihedral as md
        >>> model = md.models.build(md.tasks.dihedral(5))
        >>> with md.hooks.project(model, "hook_embed", keep=["2D_2"]):
        ...     md.probes.spectrum(model, "hook_embed").leading
        ('2D_2',)
    """
    if isinstance(model, Prompts):
        if (position, head, axis) != (None, None, None):
            raise InputError("Prompts are edited at their words; leave out position=, head= and axis=.")
        choice = _choose(model.group, remove, keep)
        with projected_words(model, name, choice.removed, without_mean=choice.without_mean, what=choice.description):
            yield model
        return
    require_editable(model)
    reader = Reader(model).of_product()
    choice = _choose(reader.task.group, remove, keep)
    target = find_target(reader, name, axis)
    if isinstance(target, WeightTarget):
        if position is not None or head is not None:
            raise InputError(f"position= and head= are for hooks, and {target.name} is a weight.")
        with editing(model, []), _projected_weight(reader, target, choice):
            yield model
        return
    require_table(model, "Projecting a hook")
    target.require_place(position, head)
    edit = _HookProjection(reader, target, choice, position, head)
    with editing(reader.model, [(model.tokens_hook, edit.remember_tokens), *_placed(model, target.name, edit.apply)]):
        yield model


def _placed(model: TaskModel, name: str, edit: Callable[..., Tensor]) -> list[tuple[str, HookFunction]]:
    """The hooks that make an edit take effect.

    In TransformerLens 4, `hook_resid_mid` is only the MLP's copy of the residual stream, and an edit there would miss
    the stream itself. The stream is then edited through what the attention adds to it.
    """
    block, _, leaf = name.rpartition(".")
    if leaf != "hook_resid_mid" or f"{block}.ln2.hook_in" not in model.hook_dict:
        return [(name, edit)]
    seen: dict[str, Tensor] = {}

    def remember_stream(stream: Tensor, hook: nn.Module) -> None:
        seen["stream"] = stream

    def edit_sum(added: Tensor, hook: nn.Module) -> Tensor:
        return edit(seen["stream"] + added, hook) - seen["stream"]

    return [(f"{block}.hook_resid_pre", remember_stream), (f"{block}.hook_attn_out", edit_sum)]


@dataclass(frozen=True, kw_only=True)
class _Choice:
    """The basis functions that stay, the constant among them, and those that go."""

    kept: Float[Tensor, "element _"]
    removed: Float[Tensor, "element _"]
    without_mean: bool
    description: str


def _choose(group: Group, remove: Irreps | None, keep: Irreps | None) -> _Choice:
    given = keep if remove is None else remove
    if given is None or (remove is not None and keep is not None):
        raise InputError("project takes either remove= or keep=, with the names of irreps, such as remove=['sign'].")
    named = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for irrep in named:
        require_choice("irrep", irrep, group.irreps)
    others = set(group.irreps) - set(named)
    removed = (others if remove is None else set(named)) - {"triv"}
    return _Choice(
        kept=basis_of(group, set(group.irreps) - removed),
        removed=basis_of(group, removed),
        without_mean=remove is not None and "triv" in named,
        description=f"project {'keeps only' if remove is None else 'removes'} {listed(named or ['nothing'])}",
    )


@contextmanager
def _projected_weight(reader: Reader, target: WeightTarget, choice: _Choice) -> Iterator[None]:
    original = target.read(reader.model)
    projected = part_in(choice.kept, original.cpu().double(), axis=0)
    if choice.without_mean:
        projected -= projected.mean(0)
    try:
        with exclusive(reader.model):
            target.write(reader.model, projected)
        yield
    finally:
        with exclusive(reader.model):
            target.write(reader.model, original)


class _HookProjection:
    """Measures a hook over the table, and then edits it on any batch."""

    def __init__(
        self, reader: Reader, target: HookTarget, choice: _Choice, position: int | None, head: int | None
    ) -> None:
        self._task = reader.task
        self._target = target
        self._position = slice(None) if position is None else position
        self._head = slice(None) if head is None else head
        # In a recurrent layer an edit at one position changes the next, so there the values differ by design.
        self._is_recurrent = not reader.model.hooks_run_once
        # What stays can replace the value, or what goes can be subtracted from it. The smaller is stored.
        is_smaller = choice.kept.shape[1] <= self._task.length * choice.removed.shape[1]
        self._replaces = is_smaller or self._is_recurrent
        self._tokens = self._task.tokens[:0]
        self._measure(reader, choice)

    def _chosen(self, values: Float[Tensor, "row ..."]) -> Float[Tensor, "row ..."]:
        return self._target.arrange(values)[:, self._position, self._head]

    def _measure(self, reader: Reader, choice: _Choice) -> None:
        task = self._task
        (first,) = reader.read([self._target.name], slice(0, 1), position=None)
        width = self._chosen(first).numel()
        self._parts = self._empty_parts(choice, first, width)
        self._direction = first.new_tensor(seeded(0, "fingerprint").normal(size=width))
        self._fingerprints = first.new_zeros(task.size)
        total = first.new_zeros(width)
        for rows, (chunk,) in reader.chunks([self._target.name], position=None):
            values = self._chosen(chunk).flatten(1)
            self._fingerprints[rows] = values @ self._direction
            total += values.sum(0)
            for part in self._parts:
                part.add(rows, values)
        self._mean_to_remove = total / task.size if choice.without_mean else torch.zeros_like(total)
        for part in self._parts:
            if self._replaces:
                for later in range(1, task.length):
                    part.keep_in(later)
            else:
                for earlier in range(part.factor):  # so that no block is subtracted twice
                    part.remove_from(earlier)

    def _empty_parts(self, choice: _Choice, like: Tensor, width: int) -> list[FactorPart]:
        if self._replaces:
            return [FactorPart(self._task, 0, choice.kept.to(like), width)]
        if choice.removed.shape[1] == 0:
            return []
        return [FactorPart(self._task, factor, choice.removed.to(like), width) for factor in range(self._task.length)]

    def remember_tokens(self, tokens: Tensor, hook: nn.Module) -> None:
        self._tokens = tokens

    def apply(self, value: Tensor, hook: nn.Module) -> Tensor:
        name = self._target.name
        present = self._chosen(at(name, value, None)).flatten(1).to(self._direction)
        with torch.autocast(present.device.type, enabled=False):
            if not self._is_recurrent:
                self._require_unchanged(present.detach() @ self._direction, value)
            projected = -self._mean_to_remove.expand_as(present) if self._replaces else present - self._mean_to_remove
            for part in self._parts:
                projected.add_(part.evaluate(self._tokens), alpha=1 if self._replaces else -1)
        edited = value.clone()
        chosen = self._chosen(edited.movedim(names.position_axis(name), 1))
        chosen.copy_(projected.view(chosen.shape))
        return edited.masked_fill_(value.isneginf(), -torch.inf)  # a masked attention score, which was measured as 0

    def _require_unchanged(self, fingerprints: Float[Tensor, " row"], value: Tensor) -> None:
        """Check that the hook still gives the function that was measured, whose irreps are the ones being edited."""
        rows = self._task.rows(self._tokens).to(fingerprints.device)
        in_half = value.element_size() < 4 or torch.is_autocast_enabled(value.device.type)
        tolerance = (HALF_ROUNDING if in_half else SAME_VALUES) * self._fingerprints.abs().max()
        if ((fingerprints - self._fingerprints[rows]).abs() > tolerance).any():
            raise Stale(
                f"{self._target.name} has changed since project measured it; change the weights, and begin any "
                "intervention on an earlier hook, before this block."
            )
