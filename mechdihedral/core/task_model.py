"""What the probes and interventions need of a model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.display import describe
from mechdihedral.core.fingerprint import TRIAL_ROWS, Fingerprint, parts_digest, rounding_of, weights_digest
from mechdihedral.core.memo import Memo
from mechdihedral.core.readout import Readout
from mechdihedral.core.runs import Run
from mechdihedral.core.shortcut import Shortcut
from mechdihedral.core.state import Hooks, State, exclusive, global_hooks, hooks_on, lifted
from mechdihedral.errors import InputError
from mechdihedral.notes import Note, unsolved
from mechdihedral.tasks import Mixture, Running, Task
from mechdihedral.tasks.scoring import Scores, table_scores

# The hook methods come from whichever TransformerLens class this is mixed with, and they all have this one's.
if TYPE_CHECKING:
    from transformer_lens import ActivationCache
    from transformer_lens import HookedRootModule as Hooked

    from mechdihedral.core.stepping import Step
else:
    Hooked = nn.Module


class TaskModel(Hooked):
    """A hooked module that maps `task.tokens` to logits [row, position, class].

    A subclass also inherits from a TransformerLens class, has the hooks of `names` for layers 0 to `n_layers` - 1,
    and gives `readout`.

    Attributes:
        task: What the model computes.
        n_layers: The layers of neurons.
        tokens_hook: The hook that sees the input tokens.
        earlier_positions_matter: Whether neurons at positions before the last can reach the answer.
        hooks_run_once: Whether each hook runs once in a forward pass, which can then stop after the last one needed.
        carried: In a recurrent model, the hooks of all that one position hands to the next.
    """

    task: Task
    n_layers: int
    tokens_hook = names.TOKENS
    earlier_positions_matter = False
    hooks_run_once = True
    carried: tuple[str, ...] = ()

    # The run and the notes are each kept with the function that they describe.
    _run: tuple[Run, Fingerprint] | None = None
    _notes: tuple[tuple[Note, ...], Fingerprint] | None = None
    _rescored: tuple[Scores, Fingerprint] | None = None
    _findings: tuple[Memo, tuple[object, ...]] | None = None
    _train_mask: Bool[np.ndarray, " row"] | None = None

    def __repr__(self) -> str:
        return describe(self)

    def __str__(self) -> str:  # a TransformerBridge has its own
        return repr(self)

    def readout(self, layer: int) -> Readout | None:
        """A layer's outgoing weights, or None where they are unknown."""
        raise NotImplementedError

    def readout_at(self, present: Fingerprint, layer: int) -> Readout | None:
        """`readout`, for a caller who has just taken the fingerprint. It is found once, and holds no live weights."""
        return self.findings(present)(("readout", layer), lambda: deepcopy(self.readout(layer)))

    def shortcut(self, present: Fingerprint) -> Shortcut | None:
        """A quicker way to the values of the bare model, whose fingerprint has just been taken, where there is one."""
        return None

    def missing_readout(self, layer: int) -> str:
        """Why `readout` is None, and what to do about it. It follows "needs the readout; "."""
        return "pass readout= to hooks.attach"

    @property
    def longest_input(self) -> int:
        """The most tokens that it can read."""
        return self.task.lengths[-1]

    def stored(self) -> dict[str, Float[Tensor, "..."]]:
        """The live weights, under the names that files use."""
        return dict(self.named_parameters())

    def view(self, name: str) -> "TaskModel":
        """One group of a mixture, as a model that every probe, hook and figure accepts.

        It shares this model's weights and hooks, takes that group's own tokens, and gives logits for its classes.

        Args:
            name: One of `task.members`, such as "D18". A model of one group is its own view.

        Raises:
            InputError: If the model has no such group.
        """
        from mechdihedral.core.views import View  # which is a TaskModel

        task = self.task
        if not isinstance(task, Mixture):
            if str(name).lower() not in (task.name.lower(), str(task).lower()):
                raise InputError(f"This model is for {task} alone, so it has no view {name!r}; use the model itself.")
            return self
        member = task.member(name)
        return View(self, task.members[member], task.placements[member])

    def views(self) -> dict[str, "TaskModel"]:
        """Each group's `view`, by name."""
        members = self.task.members if isinstance(self.task, Mixture) else [str(self.task)]
        return {name: self.view(name) for name in members}

    def step(self) -> "Step":
        """One step of a recurrent model of running products, as a model that every probe, hook and figure accepts.

        Its factors are the product so far, as its mean state on random words, and the next token. Its `explained` is
        how much of the real states such steps give. It is a copy, and does not follow later changes to this model.

        Raises:
            InputError: If the task is a table, or the model is a transformer, or it has hooks on it.

        Example:
            >>> import mechdihedral as md
            >>> step = md.models.build(md.tasks.running("S3"), "rnn").step()
            >>> step(step.task.tokens).shape
            torch.Size([36, 1, 6])
        """
        from mechdihedral.core.stepping import Step  # which is a TaskModel

        return Step(self)

    def product(self) -> "TaskModel":
        """This model as one of `task.product`, whose tokens and classes are the group's elements.

        The probes see this, so they need not know about other operations. Most models are their own.
        """
        from mechdihedral.core.views import View

        placement = self.task.placement
        return self if placement is None else View(self, self.task.product, placement)

    @property
    def whole(self) -> "TaskModel":
        """The model that holds the weights: this one, unless it is a view."""
        return self

    def over(self, whole: "TaskModel") -> "TaskModel":
        """What is to another model as this is to its `whole`."""
        return whole

    def own_tokens(self, tokens: Tensor) -> Tensor:
        """The tokens that reach the `whole` model's hook point, as this model's."""
        return tokens

    def placed(self, factor: int | None) -> Int[np.ndarray, " element"]:
        """Each element's token in the `whole` model at one position, or with None its class."""
        return np.arange(self.task.order)

    def resolve_layer(self, layer: int) -> int:
        """A layer's index from 0. Negative ones count from the end.

        Raises:
            InputError: If there is no such layer.
        """
        if not self.n_layers:
            raise InputError("This model shows no layer of neurons, as with attention alone.")
        if not isinstance(layer, int | np.integer) or not -self.n_layers <= layer < self.n_layers:
            raise InputError(f"There is no layer {layer!r}: this model's layers are 0 to {self.n_layers - 1}.")
        return int(layer) % self.n_layers

    def to_str_tokens(self, tokens: Tensor | np.ndarray | Sequence[int]) -> list[str]:
        """The names of one input's elements, as TransformerLens's method gives the pieces of a text.

        Raises:
            InputError: If the tokens are text, a batch of several, or not the task's.
        """
        if isinstance(tokens, str):
            self.to_tokens(tokens)
        row = torch.as_tensor(tokens).squeeze().tolist()
        spelling = dict(enumerate([*self.task.names, "="]))
        if not isinstance(row, list) or not all(isinstance(token, int) and token in spelling for token in row):
            raise InputError(f"to_str_tokens takes one input of {self.task}, such as task.tokens[0].")
        return [spelling[token] for token in row]

    def to_tokens(self, *text: object, **options: object) -> NoReturn:
        """Refuse text, for which TransformerLens would ask its missing tokenizer.

        Raises:
            InputError: Always.
        """
        raise InputError(
            "This model reads group elements, and has no tokenizer; task.encode(a, b) makes tokens, and "
            "model.to_str_tokens names them."
        )

    to_string = to_single_token = to_single_str_token = to_tokens

    def __call__(self, *inputs: object, **options: object) -> Tensor:
        """The logits of some tokens, [row, position, class]. It waits while another thread probes the model."""
        if inputs and isinstance(inputs[0], str):
            self.to_tokens(inputs[0])
        with exclusive(self):
            return super().__call__(*inputs, **options)

    def run_with_cache(self, *inputs: object, **options: Any) -> tuple[Tensor, "ActivationCache"]:  # type: ignore[override]  # noqa: ANN401
        """TransformerLens's `run_with_cache`. The cache also remembers the weights and hooks that made it."""
        from mechdihedral.core.cache import TaskCache  # needs TransformerLens

        as_object = options.pop("return_cache_object", True)
        with exclusive(self):
            state = self.state()
            logits, cache = super().run_with_cache(*inputs, **options)
        values = dict(cache.items())
        if not as_object:
            return logits, values  # type: ignore[return-value]
        return logits, TaskCache(values, self, state, has_batch_dim=not options.get("remove_batch_dim", False))

    def state(self) -> State:
        """The present function and hooks, as something that can be compared. It takes one small pass."""
        return State(str(self.task), self.fingerprint(), self.active_hooks())

    def fingerprint(self) -> Fingerprint:
        """What the model computes without its hooks."""
        with self.without_hooks(), torch.no_grad():
            logits = self.answer(self.trial_tokens())[:, -1]
            weights = [*self.stored().values(), *self.buffers()]
            return Fingerprint(
                weights=weights_digest(weights),
                parts=parts_digest(self),
                logits=logits.cpu().float().clone(),
                rounding=rounding_of(self.parameters()),
            )

    def findings(self, present: Fingerprint) -> Memo:
        """Keeps the small things that trial passes show of the bare model, for as long as it stays as it is."""
        weight = next(self.parameters())
        now = (present, present.rounding, weight.device, weight.dtype)
        if self._findings is None or self._findings[1] != now:
            self._findings = (Memo(), now)
        return self._findings[0]

    def trial_tokens(self) -> Int[Tensor, "row factor"]:
        """The few inputs on which what is believed of the model is tried."""
        return self.task.some_inputs(TRIAL_ROWS)

    def places(self) -> list[tuple[str, nn.Module]]:
        """Every module that can carry a hook. A hook point goes by its hook's name."""
        found = {module: name or "the model's output" for name, module in self.named_modules()}
        found |= {point: name for name, point in self.hook_dict.items()}  # a bridge lists the shared names last
        return [(name, module) for module, name in found.items()]

    def active_hooks(self) -> Hooks:
        """The forward hooks on the model, whether TransformerLens's or torch's."""
        return hooks_on(self.places()) + global_hooks()

    @contextmanager
    def without_hooks(self) -> Iterator[None]:
        """Run the bare model for the length of the block. The hooks then come back."""
        with exclusive(self), lifted(module for _, module in self.places()):
            yield

    def places_after(self, hook: str) -> list[str]:
        """The names in `places` that finish after a hook point, in a forward pass."""
        place_of = {module: name for name, module in self.places()}
        finished: list[nn.Module] = []
        with self.without_hooks(), torch.no_grad(), ExitStack() as listeners:
            for module in place_of:
                handle = module.register_forward_hook(lambda module, *_: finished.append(module))
                listeners.callback(handle.remove)
            self.answer(self.task.some_inputs(1))
        since = finished[::-1].index(self.hook_dict[hook])  # a recurrent layer's hooks run several times
        return [place_of[module] for module in finished[len(finished) - since :]]

    def answer(self, tokens: Tensor) -> Tensor:
        """The logits of tokens from any device, at full precision even under autocast."""
        device = next(self.parameters()).device
        with torch.autocast(device.type, enabled=False):
            return self(tokens.to(device))

    def table_scores(self) -> Scores:
        """The scores on the whole table and each side of the split, under the present hooks."""
        shortcut = None if self.active_hooks() else self.shortcut(self.fingerprint())
        if shortcut is None:
            return table_scores(self.answer, self.task, self.train_mask)
        with torch.autocast(next(self.parameters()).device.type, enabled=False):
            logits = shortcut.forward(names.LOGITS)
            return table_scores(lambda tokens: logits(tokens)[:, None], self.task, self.train_mask)

    @property
    def train_mask(self) -> Bool[np.ndarray, " row"] | None:
        """Which rows of the table the model was trained on, where that is known."""
        if self._train_mask is None and self._run is not None:
            return self._run[0].train_mask
        return self._train_mask

    @train_mask.setter
    def train_mask(self, mask: Bool[np.ndarray, " row"] | None) -> None:
        self._train_mask = mask
        self._rescored = None

    @property
    def run(self) -> Run | None:
        """How the model was trained, if `train` did it. After any change to the model it is scored again."""
        return None if self.whole._run is None else self.run_at(self.fingerprint())

    @run.setter
    def run(self, run: Run | None) -> None:
        if self.whole is not self:
            raise InputError("A view's run is the whole model's; set it on view.whole.")
        self._run = None if run is None else (run, self.fingerprint())
        self._rescored = None

    def run_at(self, present: Fingerprint) -> Run | None:
        """`run`, for a caller who has just taken the fingerprint."""
        if self._run is None:
            return None
        run, described = self._run
        if present == described:
            return run
        scores = self._score_again(present)
        return replace(
            run,
            train_accuracy=scores["train_accuracy"],
            test_accuracy=scores.get("test_accuracy", np.nan),
            converged=None,
            diverged=bool(np.isnan(scores["loss"])),
            edited=True,
        )

    @property
    def notes(self) -> tuple[Note, ...]:
        """Shown with every result: how a foreign model was read, and whether it falls short of 100%."""
        return () if self.whole._notes is None else self.notes_at(self.fingerprint())

    @notes.setter
    def notes(self, notes: tuple[Note, ...]) -> None:
        self.whole._notes = (tuple(notes), self.fingerprint())

    def notes_at(self, present: Fingerprint) -> tuple[Note, ...]:
        """`notes`, for a caller who has just taken the fingerprint."""
        if self._notes is None:
            return ()
        notes, described = self._notes
        if self._run is not None or present == described:  # a run speaks for the accuracy itself
            return notes
        lasting = tuple(note for note in notes if not (isinstance(note, Note) and note.kind == "unsolved"))
        accuracy = self._score_again(present)["accuracy"]
        word_length = self.task.length if isinstance(self.task, Running) else None
        return lasting if accuracy == 1 else (*lasting, unsolved(accuracy, word_length))

    def _score_again(self, present: Fingerprint) -> Scores:
        if self._rescored is None or present != self._rescored[1]:
            with self.without_hooks():
                self._rescored = (self.table_scores(), present)
        return self._rescored[0]
