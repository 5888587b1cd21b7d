"""Groups by name."""

import re

from mechdihedral.errors import InputError
from mechdihedral.groups.group import Group
from mechdihedral.groups.polygon import Cyclic, Dihedral

FAMILIES = {"d": Dihedral, "c": Cyclic, "z": Cyclic}


def parse(name: str) -> Group:
    """The group called `name`; `D18`, `d18` and `D_18` are the same."""
    match = re.fullmatch(r"([a-z]+)(\d{1,18})", re.sub(r"[\s_{}]", "", name.lower()))
    if not match or match[1] not in FAMILIES:
        raise InputError(f"Unknown group {name!r}. Name one like D18 (dihedral) or C113 (cyclic).")
    return FAMILIES[match[1]](int(match[2]))
