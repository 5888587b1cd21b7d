"""Elements' names as they are printed."""

import re

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def raised(text: str) -> str:
    """The text with its exponents as superscripts: sr^12 becomes sr¹²."""
    return re.sub(r"\^(-?[0-9]+)", lambda match: match[1].translate(SUPERSCRIPTS), text)
