"""`--set NAME=VALUE`, which gives `sweep` and `reproduce` any training option."""

import json
from collections.abc import Iterable
from typing import Annotated

from typer import Option

from mechdihedral.errors import InputError

Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any training option by name. May be repeated.")
]
Patience = Annotated[float, Option(metavar="SECONDS", help="How long to wait while the cluster has no workers.")]


def split_settings(settings: Iterable[str] | None) -> list[tuple[str, str]]:
    """Each NAME=VALUE as its name, spelled as in Python, and its text."""
    pairs = []
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not equals or not text.strip():
            raise InputError(f"Cannot read --set {setting!r}; write it like --set rounds=6.")
        pairs.append((name.strip().replace("-", "_"), text.strip()))
    return pairs


def read_value(text: str) -> object:
    """A number or a switch where the text is one, and otherwise the text."""
    try:
        return json.loads(text)
    except ValueError:
        return text
