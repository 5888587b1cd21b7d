"""Keeping what several probes need."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

Value = TypeVar("Value")


class Memo:
    """Called with a key and a function, it runs the function the first time, and then gives the same value."""

    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}

    def __call__(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The value for `key`."""
        if key not in self._values:
            self._values[key] = compute()
        return cast(Value, self._values[key])
