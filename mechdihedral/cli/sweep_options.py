"""The options that `sweep` and `reproduce` share."""

from collections.abc import Collection, Iterable
from typing import Annotated

from typer import Option

from mechdihedral.errors import InputError, require_choice

Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any option of train, by its name in Python. May be repeated."),
]
Patience = Annotated[
    float | None, Option(metavar="SECONDS", help="How long to wait while the cluster has no workers. Default: 300.")
]


def split_settings(settings: Iterable[str] | None, names: Collection[str]) -> list[tuple[str, str]]:
    """Each NAME=VALUE as its name and its text.

    Raises:
        InputError: One is not of that form, or its name is not among `names`.
    """
    pairs = []
    for setting in settings or ():
        name, _, text = setting.partition("=")
        if not text.strip():
            raise InputError(f"Cannot read --set {setting!r}; write it like --set rounds=6.")
        name = name.strip().replace("-", "_")
        require_choice("option", name, names)
        pairs.append((name, text))
    return pairs
