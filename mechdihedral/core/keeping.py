"""Keeping some hooks' values over the whole table, so that the model is run for them only once."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.core.shortcut import EVERY, Features

KEPT_BYTES = 112 * 2**20

Rows = slice | Tensor  # of `task.tokens`
Read = Callable[[Rows], list[Tensor]]  # gives a value for each of some hooks


class Keeper:
    """Fills a table for each hook that is expected, as a pass goes through the rows in order.

    A hook that would not fit in `KEPT_BYTES`, beside those before it, is read afresh each time.

    Args:
        size: The number of rows.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._filled: dict[str, int] = {}
        self._values: dict[str, Tensor] = {}

    def expect(self, hook: str) -> None:
        """Have the next pass take a hook along, whatever it is for."""
        self._filled.setdefault(hook, 0)

    def clear(self) -> None:
        """Free what has been kept, and expect nothing."""
        self._filled.clear()
        self._values.clear()

    def reading(self, wanted: Mapping[str, Features], source: Callable[[Mapping[str, Features]], Read]) -> Read:
        """The function that reads some features of each hook. It asks `source` only for what is not kept."""

        @cache
        def fetching(hooks: tuple[str, ...], whole: tuple[str, ...]) -> Read:
            return source({hook: wanted[hook] for hook in hooks} | dict.fromkeys(whole, EVERY))

        def read(rows: Rows) -> list[Tensor]:
            whole = {hook: self._values[hook][rows] for hook in wanted if self._filled.get(hook) == self._size}
            fresh = {}
            if len(whole) < len(wanted):
                start = (rows.start or 0) if isinstance(rows, slice) else self._size
                due = tuple(hook for hook, filled in self._filled.items() if start <= filled < self._size)
                others = tuple(hook for hook in wanted if hook not in (*whole, *due))
                fresh = dict(zip((*others, *due), fetching(others, due)(rows), strict=True))
                whole |= {hook: self._fill(hook, start, fresh[hook]) for hook in due}
            return [columns(whole[hook], wanted[hook]) if hook in whole else fresh[hook] for hook in wanted]

        return read

    def _fill(self, hook: str, start: int, values: Float[Tensor, "row ..."]) -> Float[Tensor, "row ..."]:
        if hook not in self._values:
            in_use = sum(each.nbytes for each in self._values.values())
            if in_use + self._size * values[0].nbytes > KEPT_BYTES:
                del self._filled[hook]
                return values
            memory = np.empty((self._size, *values.shape[1:]), np.float32)  # NumPy asks for large, quicker pages
            self._values[hook] = torch.from_numpy(memory).to(values.device)
        self._values[hook][start : start + len(values)] = values
        self._filled[hook] = start + len(values)
        return values


def columns(values: Float[Tensor, "row ..."], features: Features) -> Float[Tensor, "row ..."]:
    """Some features of each row."""
    if isinstance(features, slice):
        return values[:, features]
    return values.index_select(1, torch.tensor(features, device=values.device))
