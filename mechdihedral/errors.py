"""The errors for input that the user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


class NotFinite(InputError):
    """Weights or activations hold NaN or infinities."""


class Stale(InputError):
    """A cache, analysis, fit or cluster describes other weights or hooks than those that it is used with."""


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Check that a value is one of some names.

    Args:
        what: What the value is, such as "architecture".
        value: What the user gave.
        choices: The names that are allowed.

    Raises:
        InputError: If it is not. The message lists the choices, and suggests the nearest spelling.
    """
    options = list(choices)
    if value in options:
        return
    close = get_close_matches(str(value).lower(), options, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(options) or "(none)"
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {listed}.")
