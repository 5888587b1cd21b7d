"""Groups by name."""

import re
from collections.abc import Callable
from functools import partial

from mechdihedral.errors import InputError
from mechdihedral.groups.families import PermutationGroup, dicyclic, direct_product, quaternion
from mechdihedral.groups.group import Group
from mechdihedral.groups.polygon import Cyclic, Dihedral
from mechdihedral.groups.table_files import TABLE_SUFFIXES, read_table

FAMILIES: dict[str, Callable[[int], Group]] = {
    "d": Dihedral,
    "c": Cyclic,
    "z": Cyclic,
    "s": partial(PermutationGroup, even=False),
    "a": partial(PermutationGroup, even=True),
    "dic": dicyclic,
    "q": quaternion,
}


def by_name(name: str) -> Group:
    """`D18`, `d18` and `D_18` are the same group; `C3xS3` is a direct product."""
    parts = re.split("[x×]", re.sub(r"[\s_{}]", "", name.lower()))
    matches = [re.fullmatch(rf"({'|'.join(FAMILIES)})(\d{{1,18}})", part) for part in parts]
    if not all(matches) or len(matches) > 11:
        raise InputError(
            f"Unknown group {name!r}. Name one like D18, C113, S5, A5, Dic6, Q8 or C3xS3, "
            "or give a multiplication table as a .csv or .npy file."
        )
    factors = [FAMILIES[match[1]](int(match[2])) for match in matches if match]
    return factors[0] if len(factors) == 1 else direct_product(*factors)


def parse(name: str) -> Group:
    """A group by name, or from the path of a table file."""
    return read_table(name) if name.lower().endswith(TABLE_SUFFIXES) else by_name(name)
