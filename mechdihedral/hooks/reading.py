"""Activations over the whole table, from a cache or streamed from a model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from transformer_lens import ActivationCache

from mechdihedral.errors import InputError, NotFinite
from mechdihedral.hooks.model import TaskModel

CHUNK_ROWS = 4096
RERUN = "run `logits, cache = model.run_with_cache(task.tokens)`, or pass the model itself"


class _Enough(Exception):
    """Ends a forward pass that has passed every hook asked for."""


class Reader:
    """Yields hooks' values in the row order of `task.tokens`, as float32."""

    def __init__(self, source: Any) -> None:
        self._cache = source if isinstance(source, ActivationCache) else None
        self.model: Any = source if self._cache is None else source.model
        if not isinstance(self.model, TaskModel):
            raise InputError(
                f"Expected a cache or a model that carries its task, not {type(self.model).__name__}. Pass the "
                "second value of run_with_cache; for a model of your own, call hooks.attach(module, task) first."
            )
        self.task = self.model.task
        self._order = None if self._cache is None else self._find_rows(self._cache)

    @property
    def notes(self) -> tuple[str, ...]:
        """What must be said wherever this model is shown."""
        return (*self.model.notes, *(self.model.run.warnings if self.model.run else ()))

    def _cached(self, name: str) -> Tensor:
        assert self._cache is not None
        if name not in self._cache.cache_dict:
            raise InputError(f"The cache lacks {name}; without names_filter, {RERUN}.")
        return self._cache.cache_dict[name]

    def _find_rows(self, cache: ActivationCache) -> Tensor:
        """For each row of the table, its place in the cache."""
        tokens = self._cached(self.model.tokens_hook).cpu()
        if not cache.has_batch_dim or any(len(value) != len(tokens) for value in cache.values() if value.dim() > 2):
            raise InputError(f"The cache was made with pos_slice or remove_batch_dim; without them, {RERUN}.")
        places = torch.full((self.task.size,), -1)
        if tokens.shape[1] >= self.task.length:
            places[self.task.rows(tokens)] = torch.arange(len(tokens))
        if (covered := int((places >= 0).sum())) < self.task.size:
            inputs = "pairs" if self.task.length == 2 else "inputs"
            raise InputError(f"The cache covers {covered} of {self.task.size} {inputs}; {RERUN}.")
        return places

    def read(self, hooks: list[str], rows: slice | Tensor, position: int = -1) -> list[Float[Tensor, "row ..."]]:
        if self._order is None:
            parts = [self._run(hooks, tokens, position) for tokens in self.task.tokens[rows].split(2 * CHUNK_ROWS)]
            values = [torch.cat(each) if len(each) > 1 else each[0] for each in zip(*parts, strict=True)]
        else:
            values = [_at(self._cached(name), position)[self._order[rows]] for name in hooks]
        values = [value.detach().float() for value in values]
        for name, value in zip(hooks, values, strict=True):
            if not value.sum().isfinite():
                raise NotFinite(f"{name} holds NaN or infinite values: the run diverged. Train at a lower rate.")
        return values

    def _run(self, hooks: list[str], tokens: Tensor, position: int) -> list[Tensor]:
        seen: dict[str, Tensor] = {}

        def keep(name: str) -> Any:
            def hook_function(value: Tensor, hook: Any) -> None:
                seen[name] = _at(value, position)
                if self.model.hooks_run_once and seen.keys() == set(hooks):
                    raise _Enough

            return hook_function

        device = next(self.model.parameters()).device
        with torch.no_grad(), self.model.hooks([(name, keep(name)) for name in hooks]), suppress(_Enough):
            self.model(tokens.to(device))
        return [seen[name] for name in hooks]

    def chunks(self, hooks: list[str], position: int = -1) -> Iterator[tuple[slice, list[Tensor]]]:
        """The whole table, a few values of the first factor at a time."""
        block = self.task.size // self.task.order
        step = max(CHUNK_ROWS // block, 1) * block
        for start in range(0, self.task.size, step):
            rows = slice(start, min(start + step, self.task.size))
            yield rows, self.read(hooks, rows, position)


def _at(value: Float[Tensor, "row ..."], position: int) -> Float[Tensor, "row ..."]:
    """Positions are the last axis but one: in an attention pattern, the query's."""
    if not -value.shape[-2] <= position < value.shape[-2]:
        raise InputError(f"There is no position {position}: this model's hooks have 0 to {value.shape[-2] - 1}.")
    return value.select(-2, position)
