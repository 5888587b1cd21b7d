"""Elements' names as they are printed."""

import re
from collections.abc import Sequence

SUPERSCRIPTS = str.maketrans("-0123456789dk", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹ᵈᵏ")


def raised(text: str) -> str:
    """The text with its exponents as superscripts: sr^12 becomes sr¹²."""
    return re.sub(r"\^(-?[0-9]+|[dk]\b)", lambda match: match[1].translate(SUPERSCRIPTS), text)


def first_few(names: Sequence[str], most: int) -> str:
    """The first few names with commas between them, and dots for any more."""
    shown = [raised(name) for name in names[:most]]
    return ", ".join(shown if len(names) <= most else [*shown, "…"])
