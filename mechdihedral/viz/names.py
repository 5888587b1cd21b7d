"""The names of elements, hooks and weights, as figures print them."""

import re
from collections.abc import Sequence

SUPERSCRIPTS = str.maketrans("-0123456789dk", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹ᵈᵏ")

PLACES = {
    r"W_E": "embedding weights",
    r"W_U": "output weights",
    r"hook_embed": "embeddings",
    r"blocks\.(\d+)\.hook_attn_out": r"attention's output, block \1",
    r"blocks\.(\d+)\.mlp\.hook_pre": r"neurons' preactivations, layer \1",
    r"blocks\.(\d+)\.mlp\.hook_post": r"neurons' activations, layer \1",
    r"blocks\.(\d+)\.hook_resid_pre": r"residual stream before block \1",
    r"blocks\.(\d+)\.hook_resid_post": r"residual stream after block \1",
}


def in_words(name: str) -> str:
    """What one of a model's main hooks or weights is. Any other name stays as it is."""
    for pattern, words in PLACES.items():
        if match := re.fullmatch(pattern, name):
            return match.expand(words)
    return name


def raised(text: str) -> str:
    """The text with its exponents as superscripts: sr^12 becomes sr¹²."""
    return re.sub(r"\^(-?[0-9]+|[dk]\b)", lambda match: match[1].translate(SUPERSCRIPTS), text)


def first_few(names: Sequence[str], most: int) -> str:
    """The first few names with commas between them, and dots for any more."""
    shown = [unbroken(raised(name)) for name in names[:most]]
    return ", ".join(shown if len(names) <= most else [*shown, "…"])


def unbroken(name: str) -> str:
    """A name such as (1 2), which the end of a line will not divide."""
    return name.replace(" ", "\N{NO-BREAK SPACE}")
