"""The error for input that the user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


class NotFinite(InputError):
    """Weights or activations hold NaN or infinities."""


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Raise unless `value` is among `choices`, suggesting the nearest spelling."""
    options = list(choices)
    if value in options:
        return
    close = get_close_matches(str(value).lower(), options, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(options) or '(none)'}.")
