"""The kinds of option. Each knows its flag, how to read its value from text, and how to check a value."""

import re
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields
from itertools import islice
from math import inf
from pathlib import Path
from typing import Annotated, get_args, get_origin

from mechdihedral._util.checks import real_number, switch, whole_number
from mechdihedral.errors import InputError, require_choice


@dataclass(frozen=True)
class Option:
    """What the annotation of a setting says about it.

    Attributes:
        help: What it means.
        alias: A second flag.
        is_axis: Whether a sweep takes a list as several values to try. Otherwise a list is one value.
    """

    help: str
    _: KW_ONLY
    alias: str | None = None
    is_axis: bool = True
    metavar = "NAME"  # stands for its value in the help

    def flags(self, name: str) -> tuple[str, ...]:
        """Its flags, given its name."""
        flag = "--" + name.replace("_", "-")
        return (flag,) if self.alias is None else (flag, self.alias)

    def read(self, text: str) -> object:
        """Its value, from what was typed.

        Raises:
            InputError: If the text is not of its kind.
        """
        try:
            return self._convert(text.strip())
        except ValueError:
            raise InputError(f"Cannot read {text!r}; expected {self.metavar}.") from None

    def _convert(self, text: str) -> object:
        return text

    def checked(self, name: str, value: object) -> object:
        """The value in Python's own types, whatever library it came from.

        Raises:
            InputError: If it is of another kind, or out of range.
        """
        return value

    def relative_to(self, value: object, folder: Path) -> object:
        """A value from a sweep file in `folder`, with any path in it taken from there."""
        return value


@dataclass(frozen=True)
class Count(Option):
    """A whole number from `least` to `most`."""

    least: int
    most: int | None = None
    metavar = "INTEGER"

    def _convert(self, text: str) -> object:
        return int(text)

    def checked(self, name: str, value: object) -> int:
        """As an `int`."""
        return whole_number(name, value, self.least, self.most)


class BatchSize(Count):
    """A count, or "full", which `training.plan` turns into one."""

    metavar = "INTEGER|full"

    def _convert(self, text: str) -> object:
        return "full" if text.lower() == "full" else int(text)


@dataclass(frozen=True)
class Number(Option):
    """A finite number from `least` to below `below`."""

    least: float = 0
    below: float = inf
    metavar = "NUMBER"

    def _convert(self, text: str) -> object:
        return float(text)

    def checked(self, name: str, value: object) -> float:
        """As a `float`."""
        return real_number(name, value, self.least, self.below)


class Part(Number):
    """Some or all of a whole."""

    def checked(self, name: str, value: object) -> float:
        """As a `float`."""
        number = real_number(name, value)
        if not 0 < number <= 1:
            raise InputError(f"{name} must be above 0 and at most 1, not {value!r}.")
        return number


class Switch(Option):
    """On or off."""

    metavar = "true|false"

    def flags(self, name: str) -> tuple[str, ...]:
        """With an opposite, since a recipe may turn it on."""
        flag = name.replace("_", "-")
        return (f"--{flag}/--no-{flag}",)

    def _convert(self, text: str) -> object:
        if text.lower() not in ("true", "false"):
            raise ValueError(text)
        return text.lower() == "true"

    def checked(self, name: str, value: object) -> bool:
        """As a `bool`."""
        return switch(name, value)


@dataclass(frozen=True)
class Choice(Option):
    """One of the names of a `Literal`."""

    literal: object

    @property
    def names(self) -> tuple[str, ...]:
        """The names to choose from."""
        return get_args(self.literal)

    def _convert(self, text: str) -> object:
        if text.lower() == "none" and "none" not in self.names:
            return None
        return text

    def checked(self, name: str, value: object) -> object:
        """As it is."""
        require_choice(name, value, self.names)
        return value


@dataclass(frozen=True)
class File(Option):
    """Something that is given as a path where only text can be. `training.plan` reads and checks it."""

    metavar: str

    def relative_to(self, value: object, folder: Path) -> object:
        """A path from that folder. "module:function" is not one."""
        if not isinstance(value, str):
            return value
        names_module = re.fullmatch(r"[\w.]+:\w+", value) and ".py:" not in value
        return value if names_module else str(folder / Path(value).expanduser())


@dataclass(frozen=True)
class Steps(Option):
    """A count of steps, or the steps themselves; at most `most` of them."""

    most: int
    metavar = "COUNT|A,B,..."

    def _convert(self, text: str) -> object:
        if "," not in text:
            return int(text)
        return [int(step) for step in text.split(",") if step.strip()]

    def checked(self, name: str, value: object) -> int | tuple[int, ...]:
        """As an `int`, or as different steps in order."""
        is_scalar = isinstance(value, str) or getattr(value, "ndim", None) == 0
        if is_scalar or not isinstance(value, Iterable):
            return whole_number(f"{name}, unless it lists steps,", value, 0, self.most)
        listed = list(islice(value, self.most + 1))
        if len(listed) > self.most:
            raise InputError(f"{name} lists more than {self.most} steps; give fewer.")
        steps = {whole_number(f"Each step in {name}", step, 0) for step in listed}
        return tuple(sorted(steps))


@dataclass(frozen=True)
class Settings:
    """A dataclass whose fields are checked by the `Option` in their annotations."""

    def __post_init__(self) -> None:
        options = self.options()
        for field in fields(self):
            value = getattr(self, field.name)
            is_unset = value is None and field.default is None
            if field.name in options and not is_unset:
                object.__setattr__(self, field.name, options[field.name].checked(field.name, value))

    @classmethod
    def options(cls) -> dict[str, Option]:
        """The fields that are options, by name."""
        annotated = [field for field in fields(cls) if get_origin(field.type) is Annotated]
        return {field.name: get_args(field.type)[1] for field in annotated}
