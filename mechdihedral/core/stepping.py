"""One step of a recurrent model of running products, as a model of two factors."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

from mechdihedral.core import names
from mechdihedral.core.fingerprint import Fingerprint
from mechdihedral.core.hooked_model import HookedTaskModel, rename_hook
from mechdihedral.core.readout import Readout
from mechdihedral.core.runs import Run
from mechdihedral.core.state import exclusive
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.words import States, task_of
from mechdihedral.errors import InputError, NotFinite
from mechdihedral.notes import Note, listed, unsolved
from mechdihedral.tasks import Running

CARRIED = "hook_carried"
FAITHFUL = 0.5  # of the real states' variance: a step that explains less says little of the model
SHARED_ATTRIBUTES = ("cfg", "blocks", "W_E", "W_in", "b_in", "W_U", "b_U", "own_numbering")


class Step(HookedTaskModel):
    """What `model.step()` returns. On (a, b) it starts from the mean state of the product a, and reads the token b.

    It has the model's hook names, each with one position, and "hook_carried" for the state that it starts from.

    Attributes:
        recurrent: Its own copy of the model, so that a later change to one leaves the other as it is.
        means: Each product's mean state, with the hooks of `recurrent.carried` side by side.
        explained: The part of the variance of the model's real states that one step from the mean states gives.
        explained_by_product: The part that the mean states give without a step, and so without the last token.
    """

    hooks_run_once = False
    means: Float[Tensor, "element feature"]

    def __init__(self, model: TaskModel) -> None:
        super().__init__()
        with exclusive(model):
            _require_a_step(model)
            self.recurrent = copy.deepcopy(model)
        task = task_of(model)
        self.task = task.pairs
        self.n_layers = model.n_layers
        self.training = model.training
        self.architecture = f"{getattr(model, 'architecture', 'model')}, one step"
        self._states = States(self.recurrent, model.carried)
        self._relayed = _hooks_by_position(self.recurrent)
        self.points = nn.ModuleList()
        self.mod_dict = {}  # not through `setup`, which would rename the recurrent model's hook points
        self.hook_dict = {}
        for name in (names.TOKENS, CARRIED, *self._relayed, names.LOGITS):
            point = HookPoint()
            self.points.append(point)
            rename_hook(self, point, name)
        self._measure()
        if task.generators is not None:
            self.train_mask = np.isin(self.task.tokens[:, 1], task.alphabet)
        self.notes = self._own_notes()
        self._as_made = self.fingerprint()

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        return getattr(self.recurrent, name) if name in SHARED_ATTRIBUTES else super().__getattr__(name)

    def __repr__(self) -> str:
        return f"Step({self.recurrent.task}, which explains {self.explained:.1%} of the real states)"

    def _measure(self) -> None:
        """Take the mean states, and compare them and their steps with the real states."""
        task = task_of(self.recurrent)
        sample = self._states.of_every_product()
        if sample is None:
            raise InputError(f"Random words of {task} miss some products, which so have no mean state.")
        tokens, states = sample
        labels = task.products(tokens)
        later = slice(-states.shape[1], None)
        real = states.flatten(0, 1)
        if not real.isfinite().all():
            raise NotFinite("The model's state holds NaN or infinite values, so it has no mean states.")
        products = labels[:, later].flatten()
        means = torch.stack([real[products == element].mean(dim=0) for element in range(self.task.order)])
        self.register_buffer("means", means.to(next(self.parameters()).device))
        before = labels.roll(1, dims=1)
        _, stepped = self._states.advance(means[before[:, later].flatten()], tokens[:, later].flatten())
        self.explained = _explained(real, stepped)
        self.explained_by_product = _explained(real, means[products])

    def _own_notes(self) -> tuple[Note, ...]:
        task = task_of(self.recurrent)
        told = (
            f"One step of {task}: a is the product so far, as its mean state, and b the next token. Such steps give "
            f"{self.explained:.1%} of the real states' variance, and the mean states alone "
            f"{self.explained_by_product:.1%}."
        )
        notes = [note for note in self.recurrent.notes if getattr(note, "kind", None) != "unsolved"]
        if self.explained >= FAITHFUL:
            notes.append(Note(told, "provenance"))
        else:
            notes.append(Note(f"Warning: this says little of the model on real words. {told}", "caution"))
        if task.generators is not None:
            seen = listed(task.names[each] for each in task.alphabet)
            unseen = (
                f"Warning: the task's only tokens are {seen}. The rows with any other b count as held out, and their "
                "embeddings were never trained, so what is found along b is no evidence."
            )
            notes.append(Note(unseen, "caution"))
        scores = self.table_scores()
        is_solved = scores.get("train_accuracy", scores["accuracy"]) == 1  # on the tokens that it knows
        return tuple(notes) if is_solved else (*notes, unsolved(scores["accuracy"]))

    def forward(self, tokens: Int[Tensor, "*shape"]) -> Float[Tensor, "row 1 answer"]:
        """The logits of some pairs (product so far, next token).

        Raises:
            InputError: If the tokens are not pairs of elements.
        """
        tokens = torch.atleast_2d(tokens).to(self.means.device)
        if tokens.shape[1:] != (2,) or ((tokens < 0) | (tokens >= self.task.order)).any():
            raise InputError(
                f"A step takes pairs (product so far, next token), [batch, 2], from 0 to {self.task.order - 1}; "
                "step.task.encode(a, b) makes one row."
            )
        so_far, token = self.hook_dict[names.TOKENS](tokens).unbind(dim=1)
        state = self.hook_dict[CARRIED](self.means[so_far, None])
        relays = [(name, partial(_relay, self.hook_dict[name])) for name in self._relayed]
        with self._states.set_to(state[:, 0], 0), self.recurrent.hooks([*relays]):
            logits = self.recurrent(token[:, None].expand(-1, 2))  # the state takes the place of the first
        return self.hook_dict[names.LOGITS](logits[:, 1:])

    def readout(self, layer: int) -> Readout | None:
        """The recurrent model's."""
        return self.recurrent.readout(layer)

    def missing_readout(self, layer: int) -> str:
        """The recurrent model's."""
        return self.recurrent.missing_readout(layer)

    def stored(self) -> dict[str, Float[Tensor, "..."]]:
        """The recurrent model's live weights."""
        return self.recurrent.stored()

    def run_at(self, present: Fingerprint) -> Run | None:
        """The recurrent model's run, until the step is changed."""
        run = self.recurrent.run if present == self._as_made else None
        return None if run is None else replace(run, title=f"One step of {run.title}")

    @property
    def run(self) -> Run | None:
        """How the recurrent model was trained."""
        return self.run_at(self.fingerprint())

    @run.setter
    def run(self, run: Run | None) -> None:
        raise InputError("A step's run is that of its recurrent model; set it on step.recurrent.")

    def over(self, whole: TaskModel) -> "Step":
        """The step of another recurrent model, such as a snapshot."""
        return Step(whole)


def _require_a_step(model: TaskModel) -> None:
    if not isinstance(model.task, Running):
        raise InputError(
            f"step() (--step) is for a model of running products; probe this one of {model.task} as it is."
        )
    if not model.carried:
        raise InputError(
            "This model shows no state that one position hands to the next, so it has no step: a transformer reads "
            "all the earlier positions afresh. Use the probes tracking, counterexample and intervals."
        )
    if model.active_hooks():
        raise InputError("A step is of the bare model; call step() outside the block, and put the hooks on the step.")
    try:
        with torch.no_grad():
            model.answer(torch.arange(model.task.order)[:, None])
    except InputError as error:  # someone's module, with embeddings for its generators alone
        raise InputError(f"A step needs every element as a token, so this model has none. {error}") from None


def _hooks_by_position(model: TaskModel) -> list[str]:
    """The hooks between the tokens and the logits that give a value for each position."""
    tokens, _ = task_of(model).sample(3, length=2)
    with torch.no_grad():
        _, cache = model.run_with_cache(tokens.to(next(model.parameters()).device))
    inner = [name for name in cache if name not in (model.tokens_hook, names.LOGITS)]
    return [name for name in inner if cache[name].shape[:2] == tokens.shape]


def _relay(point: HookPoint, value: Float[Tensor, "row 2 ..."], hook: nn.Module) -> Float[Tensor, "row 2 ..."]:
    """Show a step's hook point the second position of the recurrent model's."""
    shown = value[:, 1:]
    edited = point(shown)
    return value if edited is shown else torch.cat([value[:, :1], edited], dim=1)


def _explained(real: Float[Tensor, "sample feature"], predicted: Float[Tensor, "sample feature"]) -> float:
    """R², or 0 where the prediction is worse than the mean."""
    total = float((real - real.mean(dim=0)).square().sum())
    return max(1 - float((real - predicted).square().sum()) / total, 0) if total else 0.0
