"""The families of groups that have names, such as D18."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mechdihedral.errors import InputError
from mechdihedral.groups.axioms import MAX_ORDER, check_order
from mechdihedral.groups.group import Group
from mechdihedral.groups.products import direct_product

MAX_FACTORS = MAX_ORDER.bit_length() - 1  # each has two elements or more

Builder = TypeVar("Builder", bound=Callable[[int], Group])


@dataclass(frozen=True, kw_only=True)
class Family:
    """What `register_family` was told."""

    prefix: str
    aliases: tuple[str, ...]
    build: Callable[[int], Group]
    order: Callable[[int], int]
    parameters: Sequence[int]

    @property
    def built_in(self) -> bool:
        """Whether every installation has this family."""
        return self.build.__module__.startswith(f"{__package__}.")


_FAMILIES: dict[str, Family] = {}  # by prefix and by alias, in lower case


def register_family(
    prefix: str,
    *,
    order: Callable[[int], int],
    parameters: Iterable[int] = range(2, MAX_ORDER + 1),
    aliases: Iterable[str] = (),
) -> Callable[[Builder], Builder]:
    """Decorate a function from a number n to a `Group`, so that its groups have names.

    The names, which are the prefix and then n, work wherever a group is named: in `tasks.parse`, in products such
    as `C2xF5`, on the command line and in sweeps. `load` recognises the family's groups in other people's models.

    Args:
        prefix: Letters. Their case does not matter in a name.
        order: The number of elements for a given n, so that a group that is too large is refused unbuilt.
        parameters: The values of n to try when a table is to be recognised. The function may refuse any of them
            with an `InputError`.
        aliases: Other prefixes for the same family.

    Returns:
        The decorator, which leaves the function as it is.

    Raises:
        InputError: A prefix is not letters, or belongs to another family.
    """

    def register(build: Builder) -> Builder:
        family = Family(prefix=prefix, aliases=tuple(aliases), build=build, order=order, parameters=tuple(parameters))
        for spelling in (prefix, *family.aliases):
            _check_free(spelling, family)
        for spelling in (prefix, *family.aliases):
            _FAMILIES[spelling.lower()] = family
        return build

    return register


def _check_free(prefix: str, family: Family) -> None:
    if not re.fullmatch(r"[A-Za-z]+", prefix) or prefix.lower() == "random":
        raise InputError(f"A family's prefix is letters, other than 'random'; {prefix!r} will not do.")
    holder = _FAMILIES.get(prefix.lower())
    if holder is None:
        return
    is_run_again = not holder.built_in and holder.build.__qualname__ == family.build.__qualname__  # a notebook's cell
    if not is_run_again:
        raise InputError(f"The prefix {prefix!r} belongs to the family {holder.build.__qualname__}; choose another.")


def _families() -> list[Family]:
    return [family for spelling, family in _FAMILIES.items() if spelling == family.prefix.lower()]


def _factors(name: str) -> list[tuple[Family, int]] | None:
    """The family and the n of each factor in a name; None if it is no name."""
    bare = re.sub(r"[\s_{}]", "", name.lower())
    factors = []
    for part in re.split(r"(?<=\d)[x×]", bare):
        match = re.fullmatch(r"([a-z]+)(\d{1,18})", part)
        if match is None or match[1] not in _FAMILIES:
            return None
        factors.append((_FAMILIES[match[1]], int(match[2])))
    return factors if len(factors) <= MAX_FACTORS else None


def is_built_in(name: str) -> bool:
    """Whether `name` means the same in every installation."""
    factors = _factors(name)
    return factors is not None and all(family.built_in for family, _ in factors)


def by_name(name: str) -> Group:
    """The group with a name.

    Args:
        name: `D18`, `d18` and `D_18` are the same group; `C3xS3` is a direct product.

    Raises:
        InputError: No family has that name, or the group is too small or too large.

    Example:
        >>> import mechdihedral as md
        >>> md.groups.by_name("c3 x s3")
        Group('C3xS3', order=18)
    """
    factors = _factors(name)
    if factors is None:
        outside = [f"{family.prefix}<n>" for family in _families() if not family.built_in]
        examples = ", ".join(["D18", "C113", "S5", "A5", "Dic6", "Q8", "PSL7", *outside])
        raise InputError(
            f"Unknown group {name!r}. Name one like {examples} or C3xS3, "
            "or give a multiplication table as a file, such as a .csv."
        )
    for family, n in factors:
        # A huge n is cut down first, since an order such as n! would take for ever.
        check_order(f"{family.prefix}{n}", family.order(min(n, MAX_ORDER + 1)))
    groups = [family.build(n) for family, n in factors]
    return groups[0] if len(groups) == 1 else direct_product(*groups)


def members(order: int, prefixes: Sequence[str] | None = None) -> Iterator[Group]:
    """The groups of one order in every family, or in those with the given prefixes."""
    for family in _families():
        if prefixes is not None and family.prefix not in prefixes:
            continue
        for n in family.parameters:
            if family.order(n) != order:
                continue
            try:
                yield family.build(n)
            except InputError:  # the family has no member for this n
                continue
