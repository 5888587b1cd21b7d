"""The options of `md.train` on the command line: as flags, or with --set."""

from collections.abc import Callable, Collection, Iterable, Mapping
from inspect import Parameter
from typing import Annotated, Any

from typer import Option

from mechdihedral.cli.options import Command, with_options
from mechdihedral.errors import InputError, require_choice
from mechdihedral.options import ARCHITECTURE_OPTIONS, OPTIONS
from mechdihedral.options.architecture import ArchitectureSettings
from mechdihedral.options.kinds import Choice, Switch

Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any option of train, by its name in Python. May be repeated."),
]


def with_flags(*, repeatable: bool = False) -> Callable[[Command], Command]:
    """Give a command a flag for each option, and their values as the dict `flags`.

    A value is None for a flag that was not given, a bool for a switch, and otherwise the text. If the flags are
    `repeatable`, it is a list of texts.
    """
    parameters = {}
    for name, option in OPTIONS.items():
        metavar = None if isinstance(option, Switch) else option.metavar
        flag = Option(*option.flags(name), help=_help(name), metavar=metavar)
        annotation: object = Annotated[str | None, flag]
        if isinstance(option, Switch):
            annotation = Annotated[bool | None, flag]
        elif repeatable:
            annotation = Annotated[list[str] | None, flag]
        parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    return with_options("flags", parameters, dict)


def _help(name: str) -> str:
    """An option's meaning, its choices and, unless a recipe decides it, its default."""
    option = OPTIONS[name]
    sentences = [option.help]
    if isinstance(option, Choice):
        sentences.append(f"One of {', '.join(option.names)}.")
    if name in ARCHITECTURE_OPTIONS and getattr(ArchitectureSettings, name):
        sentences.append(f"Default: {getattr(ArchitectureSettings, name)}.")
    return " ".join(sentences)


def read_flags(flags: Mapping[str, str | bool | None]) -> dict[str, Any]:
    """The keywords for `md.train`, from one text for each flag.

    Raises:
        InputError: If a text is not of its option's kind.
    """
    options: dict[str, Any] = {}
    for name, given in flags.items():
        option = OPTIONS[name]
        try:
            options[name] = option.read(given) if isinstance(given, str) else given
        except InputError as error:
            raise InputError(f"{option.flags(name)[0]}: {error}") from None
    return options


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
