"""Activations over the whole table, from a cache or streamed from a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.fingerprint import FLOAT32_ROUNDING, HALF_ROUNDING, agree
from mechdihedral.core.keeping import Keeper, Read, Rows, columns
from mechdihedral.core.passes import Passes, at, run
from mechdihedral.core.readout import Readout
from mechdihedral.core.shortcut import EVERY, Edit, Features, Rule, Shortcut, Table
from mechdihedral.core.state import State, exclusive
from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.views import View
from mechdihedral.errors import InputError, NotFinite, Stale
from mechdihedral.notes import Note
from mechdihedral.tasks import Running

CHUNK_ROWS = 2048
SMALL_LOGITS = 2**19  # 2 MB, which stays in the processor's cache
RERUN = "run `logits, cache = model.run_with_cache(task.tokens)`, or pass the model itself"


@runtime_checkable
class Cache(Protocol):
    """What is used of TransformerLens's `ActivationCache`, which takes seconds to import."""

    cache_dict: dict[str, Tensor]
    has_batch_dim: bool

    @property
    def model(self) -> nn.Module:
        """The model that made the cache."""


class _Seen(NamedTuple):
    """One hook's values on some rows, as the sum of each row."""

    rows: Rows
    position: int | None
    sums: Float[Tensor, " row"]


def model_of(source: Cache | TaskModel) -> TaskModel:
    """The source itself, or the model that made it.

    Raises:
        InputError: If that is no model with a task.
    """
    model = source.model if not isinstance(source, nn.Module) and isinstance(source, Cache) else source
    if not isinstance(model, TaskModel):
        raise InputError(
            f"Expected a cache or a model that carries its task, not {type(model).__name__}. Pass the "
            "second value of run_with_cache; for a model of your own, call hooks.attach(module, task) first."
        )
    return model


class Reader:
    """Gives hooks' values in the row order of `task.tokens`, as float32, for one state of one model.

    Args:
        source: A model, or a cache of its whole table.

    Attributes:
        state: The function and hooks that every value comes from.
        notes: What must be said wherever those values are shown.

    Raises:
        InputError: If the source is neither, or the cache lacks rows.
        Stale: If the model has changed since the cache was made.
    """

    def __init__(self, source: Cache | TaskModel) -> None:
        model = model_of(source)
        self._cache = None if isinstance(source, nn.Module) else source
        self.model = model
        self.task = model.task
        is_sampled = isinstance(self.task, Running)  # its probes draw words of their own, and run the model
        self._places = None if self._cache is None or is_sampled else self._find_rows(self._cache)
        self._seen_under_hooks: dict[str, _Seen] = {}  # by the hook that was read
        self._keeper = Keeper(0 if is_sampled else self.task.size)
        self._device_type = next(model.parameters()).device.type
        self._is_measuring = False
        with exclusive(model):
            self.state = self._find_state()
            self.run = model.run_at(self.state.fingerprint)
            warnings = self.run.warnings if self.run else ()
            own_notes = model.notes_at(self.state.fingerprint)
            self.notes = (*self.task.notes, *own_notes, *warnings, *self._hook_notes())

    def __getstate__(self) -> dict[str, object]:
        """A copy finds its own shortcut, whose functions cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_shortcut"}

    def of_product(self) -> "Reader":
        """A reader of the same values in the group's own labels; see `TaskModel.product`."""
        product = self.model.product()
        if not isinstance(product, View) or product is self.model:
            return self
        return Reader(product if self._cache is None else product.cache_from(self._cache))

    @property
    def title(self) -> str:
        """The model's name, such as "D18 MLP, seed 0, fast recipe"."""
        return self.run.title if self.run else f"{self.task} {getattr(self.model, 'architecture', 'model')}"

    def _find_state(self) -> State:
        present = self.model.state()
        if self._cache is None:
            return present
        recorded = getattr(self._cache, "state", None)
        if recorded is not None:
            recorded.require_same_weights(present, "This cache", RERUN)
            return recorded
        if not self._model_gives_the_cache():  # put together by hand, so only the values can tell
            raise Stale(f"This cache is not what its model gives now: the weights or hooks have changed; {RERUN}.")
        return present

    def _hook_notes(self) -> list[Note]:
        if not self.state.hooks:
            return []
        return [Note(f"Measured under {self.state.conditions}, and not on the bare model.", "caution")]

    @contextmanager
    def measuring(self, *, is_own: bool = False) -> Iterator[None]:
        """Have the model to oneself, in the state that this describes, and compute at full precision.

        Args:
            is_own: Whether the reader was made for this block. What is kept is then freed at the end, since a result
                may hold on to the reader.

        Raises:
            Stale: If the model has changed or, where the model itself is read, its hooks.
        """
        with exclusive(self.model), torch.autocast("cpu", enabled=False), self._full_precision():
            was_measuring = self._is_measuring  # as when one probe calls another
            is_settled = was_measuring or (is_own and self._shortcut is not None)  # else it may be random
            if not is_settled:
                self._require_unchanged()
            self._is_measuring = True
            try:
                yield
            finally:
                self._is_measuring = was_measuring
                if is_own:
                    self._keeper.clear()

    def _require_unchanged(self) -> None:
        if self._cache is not None:
            self.state.require_same_weights(self.model.state(), "This cache", RERUN)
            return
        self.state.require_same_weights(self.model.state(), "This Analysis", "make a new one")
        self._require_same_hooks()
        # A hook can change what it does and stay the same hook, as when a strength that it reads is turned up.
        for hook, seen in self._seen_under_hooks.items():
            (values,) = self._run([hook], seen.rows, seen.position)
            if not agree(seen.sums, _row_sums(values), self.state.fingerprint.rounding):
                raise Stale(f"The {self.state.conditions} no longer do what they did; make a new Analysis.")

    def require_model(self, what: str) -> None:
        """Check that running the model gives what this reader gives, for a probe that needs both.

        Args:
            what: The probe, for the message.

        Raises:
            Stale: If a cache was made under other hooks than the model has now, or has been edited.
        """
        if self._cache is None or self._model_gives_the_cache():
            return
        now = self.model.state()
        if now.hooks == self.state.hooks:
            raise Stale(f"{what} runs the model, which no longer gives this cache's values; {RERUN}.")
        raise Stale(
            f"{what} runs the model, but the cache was made under {self.state.conditions}, and the model now has "
            f"{now.conditions if now.conditions != self.state.conditions else 'others'}. "
            "Call it inside the same `with` block, or pass the model itself."
        )

    def _model_gives_the_cache(self) -> bool:
        assert self._cache is not None
        neurons = [name(layer) for layer in range(self.model.n_layers) for name in (names.pre, names.post)]
        hooks = [name for name in (*neurons, names.LOGITS) if name in self._cache.cache_dict]
        if not hooks:
            raise InputError(f"The cache lacks {names.LOGITS}; without names_filter, {RERUN}.")
        in_half = any(self._cached(name).element_size() < 4 for name in hooks)
        rounding = HALF_ROUNDING if in_half else FLOAT32_ROUNDING
        for rows, cached in self.chunks(hooks):
            fresh = run(self.model, hooks, self.task.tokens[rows])
            for old, new in zip(cached, fresh, strict=True):
                if not agree(old, new, rounding):
                    return False
        return True

    def shows(self, hook: str) -> bool:
        """Whether the model has a hook, and any cache holds it."""
        return hook in self.model.hook_dict and (self._cache is None or hook in self._cache.cache_dict)

    def _cached(self, name: str) -> Tensor:
        assert self._cache is not None
        if name not in self._cache.cache_dict:
            raise InputError(f"The cache lacks {name}; without names_filter, {RERUN}.")
        return self._cache.cache_dict[name]

    def _find_rows(self, cache: Cache) -> Int[Tensor, " row"]:
        """For each row of the table, its place in the cache."""
        tokens = self._cached(self.model.tokens_hook).cpu()
        lengths = {len(value) for value in cache.cache_dict.values() if value.dim() > 2}
        if not cache.has_batch_dim or lengths - {len(tokens)}:
            raise InputError(f"The cache was made with pos_slice or remove_batch_dim; without them, {RERUN}.")
        places = torch.full((self.task.size,), -1)
        if tokens.shape[1] >= self.task.length:
            places[self.task.rows(tokens)] = torch.arange(len(tokens))
        covered = int((places >= 0).sum())
        if covered < self.task.size:
            inputs = "pairs" if self.task.length == 2 else "inputs"
            raise InputError(f"The cache covers {covered} of {self.task.size} {inputs}; {RERUN}.")
        return places

    def read(self, hooks: list[str], rows: slice | Tensor, position: int | None = -1) -> list[Float[Tensor, "row ..."]]:
        """Some hooks' values on some rows of the table.

        Args:
            hooks: Their names.
            rows: A slice or indices of `task.tokens`.
            position: The token position to keep. None keeps them all, on axis 1.

        Returns:
            A tensor for each hook, without the position axis, which must not be changed in place. A masked attention
            score reads 0.

        Raises:
            NotFinite: If a value is NaN or infinite.
            Stale: If the model is read, and its hooks have changed.
        """
        return self.of_features(dict.fromkeys(hooks, EVERY), position)(rows)

    def chunks(self, hooks: list[str], position: int | None = -1) -> Iterator[tuple[slice, list[Tensor]]]:
        """`read` over the whole table, a few values of the first factor at a time. Yields the rows and the values."""
        read = self.of_features(dict.fromkeys(hooks, EVERY), position)
        for rows in self.pieces():
            yield rows, read(rows)

    def pieces(self, *, small: bool = False) -> list[slice]:
        """The rows of each of `chunks`; or, for work that goes over the logits many times, `small` ones."""
        block = self.task.size // self.task.order
        rows = min(CHUNK_ROWS, SMALL_LOGITS // self.task.order) if small else CHUNK_ROWS
        step = max(rows // block, 1) * block
        return [slice(start, min(start + step, self.task.size)) for start in range(0, self.task.size, step)]

    def keep(self, *hooks: str, again: bool = True) -> None:
        """Say that some hooks will be read at the last position.

        The next pass over the table then takes them along, and keeps as many as fit in a fixed amount of memory.

        Args:
            *hooks: Their names.
            again: Whether they are worth keeping even if a shortcut gives them, since they are read several times.
        """
        for hook in hooks:
            if self._cache is None and not self.state.hooks and (again or self.rule(hook) is None):
                self._keeper.expect(hook)

    def of_features(self, wanted: Mapping[str, Features], position: int | None = -1) -> Read:
        """`read` for only some features of each hook, as a function of the rows. A shortcut computes no others."""
        source = partial(self._source, position=position)
        return self._keeper.reading(wanted, source) if position == -1 else source(wanted)

    def _source(self, wanted: Mapping[str, Features], position: int | None) -> Read:
        """The one place that chooses between the cache, the shortcut and the model."""
        hooks = list(wanted)
        if shortcut := self._shortcut_for(hooks, position):
            with exclusive(self.model), self._full_precision():
                self._require_same_hooks()
                forwards = {hook: shortcut.forward(hook, wanted[hook]) for hook in hooks}

            def compute(rows: Rows) -> list[Tensor]:
                tokens = self.task.tokens[rows]
                with self._full_precision():
                    values = [_finite(hook, forward(tokens)) for hook, forward in forwards.items()]
                return values if position == -1 else [value[:, None] for value in values]

            return compute

        def read(rows: Rows) -> list[Tensor]:
            if self._places is None:
                values = self._run(hooks, rows, position)
                self._remember(hooks, rows, position, values)
            else:
                values = [at(hook, self._cached(hook), position)[self._places[rows]] for hook in hooks]
            by_hook = zip(hooks, values, strict=True)
            return [_finite(hook, columns(value.detach().float(), wanted[hook])) for hook, value in by_hook]

        return read

    def edited(self, variants: Sequence[Sequence[Edit]], position: int) -> Callable[[Rows], Iterator[Tensor]]:
        """For some rows, the logits under each set of edits in turn, beside the hooks that the model has now."""
        is_bare = not (self.state.hooks or self.model.active_hooks())
        shortcut = self._shortcut if is_bare else None
        if shortcut is not None and shortcut.shows([edit.hook for edits in variants for edit in edits], position):
            forwards = [shortcut.under(*edits).forward(names.LOGITS) for edits in variants]

            def logits(tokens: Tensor) -> Iterator[Tensor]:
                return (forward(tokens) for forward in forwards)

        else:
            passes = self._passes if is_bare else Passes(self.model)
            logits = partial(passes.edited, variants, position=position)
        return lambda rows: (_finite(names.LOGITS, each.float()) for each in logits(self.task.tokens[rows]))

    def rule(self, hook: str, position: int | None = -1) -> Rule | None:
        """How the model's shortcut gets a hook's values, if they are read from that."""
        shortcut = self._shortcut_for([hook], position)
        return None if shortcut is None else shortcut.rules[hook]

    def table(self, hook: str) -> Table | None:
        """A hook's values as a sum of one row for each factor, where they are known to be exactly that."""
        rule = self.rule(hook)
        return rule if isinstance(rule, Tensor) else None

    def varying(self, hook: str, position: int | None = -1) -> Features:
        """A hook's features, less any that are known to be the same on every input."""
        shortcut = self._shortcut_for([hook], position)
        return EVERY if shortcut is None else shortcut.varying(hook)

    def readout(self, layer: int) -> Readout | None:
        """The model's. A shortcut has confirmed it already."""
        if self._shortcut is not None:
            return self._shortcut.readouts[layer]
        return self.model.readout_at(self.state.fingerprint, layer)

    def _shortcut_for(self, hooks: list[str], position: int | None) -> Shortcut | None:
        shortcut = self._shortcut if self._cache is None else None
        return shortcut if shortcut is not None and shortcut.shows(hooks, position) else None

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        return None if self.state.hooks else self.model.shortcut(self.state.fingerprint)

    @cached_property
    def _passes(self) -> Passes:
        return Passes(self.model, self.model.findings(self.state.fingerprint))

    def _full_precision(self) -> torch.autocast:
        return torch.autocast(self._device_type, enabled=False)

    def _run(self, hooks: list[str], rows: Rows, position: int | None) -> list[Tensor]:
        with exclusive(self.model):
            self._require_same_hooks()
            batches = self.task.tokens[rows].split(2 * CHUNK_ROWS)
            pieces = [self._passes.values(hooks, tokens, position) for tokens in batches]
        return pieces[0] if len(pieces) == 1 else [torch.cat(values) for values in zip(*pieces, strict=True)]

    def _remember(self, hooks: list[str], rows: Rows, position: int | None, values: list[Tensor]) -> None:
        for hook, value in zip(hooks, values, strict=True):
            if self.state.hooks and hook not in self._seen_under_hooks:
                self._seen_under_hooks[hook] = _Seen(rows, position, _row_sums(value))

    def _require_same_hooks(self) -> None:
        if self.model.active_hooks() != self.state.hooks:
            raise Stale(
                f"This Analysis was made under {self.state.conditions}, and the model's hooks have changed since; "
                "make a new one, or pass the model itself."
            )


def _row_sums(value: Float[Tensor, "row ..."]) -> Float[Tensor, " row"]:
    """Each feature has a weight of its own, so that a change of their order shows."""
    flat = value.detach().flatten(1).float()
    weights = torch.linspace(1, 2, flat.shape[1], device=flat.device)
    return (flat * weights).sum(dim=1)


def _finite(hook: str, value: Float[Tensor, "row ..."]) -> Float[Tensor, "row ..."]:
    if not value.sum().isfinite():
        raise NotFinite(f"{hook} holds NaN or infinite values: the run diverged. Train at a lower rate.")
    return value
