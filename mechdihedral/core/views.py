"""A model as seen from one task inside its own: a group of a mixture, or the product behind a relabelled table."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.fingerprint import Fingerprint
from mechdihedral.core.readout import Readout
from mechdihedral.core.runs import Run
from mechdihedral.core.state import State, exclusive
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError
from mechdihedral.notes import Note
from mechdihedral.tasks import Task
from mechdihedral.tasks.placement import Placement

if TYPE_CHECKING:
    from transformer_lens import ActivationCache

HookFunction = Callable[..., Tensor | None]
HookNames = str | Callable[[str], bool]  # as TransformerLens takes them: one name, or a test of each
NamedHooks = Sequence[tuple[HookNames, HookFunction]]

# What a view has in common with the whole model. W_E and W_U are left out: they run over the whole's tokens.
SHARED_ATTRIBUTES = ("architecture", "cfg", "blocks", "W_in", "b_in", "own_numbering")

WHOLE_HISTORY = Note("The history is that of the whole mixture, and not of this group alone.", "caution")


class View(TaskModel):
    """What `model.view(name)` returns. It takes its own task's tokens, and gives logits for its own classes.

    It has no weights or hook points of its own. So an edit through a view is an edit of the whole model, and shows in
    every other view. Only the tokens and the logits are translated, on their way to and from a hook.

    Attributes:
        outer: The model that it is a view of.
        placement: Where its tokens and classes lie among that model's.
    """

    def __init__(self, outer: TaskModel, task: Task, placement: Placement) -> None:
        super().__init__()
        self.outer = outer
        self.task = task
        self.placement = placement
        self.training = outer.training
        self.n_layers = outer.n_layers
        self.tokens_hook = outer.tokens_hook
        self.earlier_positions_matter = outer.earlier_positions_matter
        self.hooks_run_once = outer.hooks_run_once
        self.hook_dict = outer.hook_dict
        self._classes = torch.tensor(placement.classes)

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        return getattr(self.outer, name) if name in SHARED_ATTRIBUTES else super().__getattr__(name)

    @property
    def whole(self) -> TaskModel:
        """The model that holds the weights."""
        return self.outer.whole

    def over(self, whole: TaskModel) -> "View":
        """The same view of another model for the same task, such as a snapshot."""
        return View(self.outer.over(whole), self.task, self.placement)

    def forward(self, tokens: Int[Tensor, "*shape"]) -> Float[Tensor, "row position answer"]:
        """The logits of this task's classes.

        Raises:
            InputError: If the tokens are not this task's.
        """
        logits = self.outer(self.placement.outward(torch.atleast_2d(tokens)))
        return self.shown(names.LOGITS, logits)

    def shown(self, hook: str, value: Tensor) -> Tensor:
        """The outer model's value at a hook, as this view shows it."""
        if hook == self.tokens_hook:
            return self.placement.inward(value)
        if hook == names.LOGITS:
            return value[..., self._classes.to(value.device)]
        return value

    def own_tokens(self, tokens: Tensor) -> Tensor:
        """The whole model's tokens as this task's."""
        return self.placement.inward(self.outer.own_tokens(tokens))

    def placed(self, factor: int | None) -> Int[np.ndarray, " element"]:
        """Each element's token in the whole model at one position, or with None its class."""
        own = self.placement.classes if factor is None else self.placement.tokens[factor]
        return self.outer.placed(factor)[own]

    def _translated(self, function: HookFunction) -> HookFunction:
        """A hook function that sees this task's tokens and logits, as one for the outer model."""

        def hook_function(value: Tensor, hook: nn.Module) -> Tensor | None:
            name = self._boundary(hook)
            if name is None:
                return function(value, hook=hook)
            shown = self.shown(name, value)
            result = function(shown, hook=hook)
            return self._put_back(name, value, shown if result is None else result)  # it may have edited in place

        return hook_function

    def _boundary(self, point: nn.Module) -> str | None:
        """The name of a hook point, if it is that of the tokens or the logits. A bridge gives it several."""
        return next((name for name in (self.tokens_hook, names.LOGITS) if self.hook_dict[name] is point), None)

    def _put_back(self, hook: str, value: Tensor, edited: Tensor) -> Tensor:
        if hook == names.LOGITS:
            return value.index_copy(-1, self._classes.to(value.device), edited)
        further = value[..., self.placement.outer_length :]  # such as "="
        return torch.cat([self.placement.outward(edited), further], dim=-1)

    @contextmanager
    def hooks(  # type: ignore[override]
        self,
        fwd_hooks: NamedHooks = (),
        bwd_hooks: NamedHooks = (),
        **options: bool,
    ) -> Iterator["View"]:
        """TransformerLens's `hooks`. They go on the whole model."""
        forward = [(name, self._translated(function)) for name, function in fwd_hooks]
        with self.outer.hooks(forward, list(bwd_hooks), **options):  # type: ignore[arg-type]
            yield self

    def add_hook(self, name: HookNames, hook: HookFunction, dir: str = "fwd", **options: Any) -> None:  # type: ignore[override]  # noqa: ANN401
        """TransformerLens's `add_hook`. The hook goes on the whole model."""
        function = self._translated(hook) if dir == "fwd" else hook
        self.outer.add_hook(name, function, dir, **options)  # type: ignore[arg-type]

    def reset_hooks(self, *arguments: Any, **options: Any) -> None:  # noqa: ANN401
        """TransformerLens's `reset_hooks`, on the whole model."""
        self.outer.reset_hooks(*arguments, **options)

    def run_with_hooks(self, tokens: Tensor, fwd_hooks: NamedHooks = (), **options: Any) -> Tensor:  # type: ignore[override]  # noqa: ANN401
        """TransformerLens's `run_with_hooks`."""
        with exclusive(self), self.hooks(fwd_hooks, **options):
            return self(tokens)

    def run_with_cache(self, tokens: Tensor, **options: Any) -> tuple[Tensor, "ActivationCache"]:  # type: ignore[override]  # noqa: ANN401
        """TransformerLens's `run_with_cache`, with the tokens and the logits as this view shows them."""
        logits, cache = self.outer.run_with_cache(self.placement.outward(torch.atleast_2d(tokens)), **options)
        return self.shown(names.LOGITS, logits), self.cache_from(cache)

    def cache_from(self, cache: Any) -> Any:  # noqa: ANN401
        """The outer model's cache of this task's inputs, or its dict of values, as this view's."""
        if isinstance(cache, dict):
            return {hook: self.shown(hook, value) for hook, value in cache.items()}
        own = copy.copy(cache)
        own.cache_dict = self.cache_from(cache.cache_dict)
        own.model = self
        if hasattr(cache, "state"):
            own.state = replace(cache.state, view=str(self.task))
        return own

    def readout(self, layer: int) -> Readout | None:
        """A layer's outgoing weights. Those to the logits keep this task's classes alone."""
        readout = self.outer.readout(layer)
        if readout is None or not readout.to_logits:
            return readout
        return replace(readout, weights=self.shown(names.LOGITS, readout.weights))

    def missing_readout(self, layer: int) -> str:
        """As for the whole model."""
        return self.outer.missing_readout(layer)

    def stored(self) -> dict[str, Float[Tensor, "..."]]:
        """The whole model's live weights. `placed` says which entries are this task's."""
        return self.outer.stored()

    def state(self) -> State:
        """The whole model's, marked as seen from this task."""
        return replace(self.outer.state(), view=str(self.task))

    def fingerprint(self) -> Fingerprint:
        """The whole model's."""
        return self.outer.fingerprint()

    def places(self) -> list[tuple[str, nn.Module]]:
        """The whole model's."""
        return self.outer.places()

    @property
    def train_mask(self) -> Bool[np.ndarray, " row"] | None:
        """Which rows of this task's table the model was trained on, where that is known."""
        mask = self.outer.train_mask
        if mask is None:
            return None
        return mask[self.outer.task.rows(self.placement.outward(self.task.tokens)).numpy()]

    @train_mask.setter
    def train_mask(self, mask: Bool[np.ndarray, " row"] | None) -> None:
        raise InputError("A view's training rows are the whole model's; set train_mask on view.whole.")

    def run_at(self, present: Fingerprint) -> Run | None:
        """The whole model's run, with this task's split and accuracies. Its history is over all the tasks."""
        run = self.outer.run_at(present)
        mask = self.train_mask
        if run is None or mask is None:
            return None
        if self.task.size == self.outer.task.size:
            return replace(run, train_mask=mask)
        run = replace(run, title=f"{self.task} in {run.title}", train_mask=mask, notes=(*run.notes, WHOLE_HISTORY))
        if run.solved:
            return run
        scores = self._score_again(present)
        return replace(run, train_accuracy=scores["train_accuracy"], test_accuracy=scores.get("test_accuracy", np.nan))

    def notes_at(self, present: Fingerprint) -> tuple[Note, ...]:
        """The whole model's."""
        return self.outer.notes_at(present)
