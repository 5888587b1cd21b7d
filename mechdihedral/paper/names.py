"""The experiments' names. They stand apart from the experiments, so that a misspelt one is refused at once."""

import re
from collections.abc import Iterable

from mechdihedral.errors import require_choice

FIGURES = (4, 5, 6, 9, 10, 11, 12, 13, 14, 17, 18, 19, 43)
TABLES = (1, 4, 5, 6, 7, 8)
NAMES = (
    *(f"figure{number}" for number in FIGURES),
    *("groups", "hinges", "penalty", "recipes", "section5", "sharing"),
    *(f"table{number}" for number in TABLES),
)


def chosen_names(names: Iterable[str] | str | None) -> list[str]:
    """The experiments' own names, from spellings such as "Figure 4". None means all.

    Raises:
        InputError: If one is no experiment's.
    """
    if isinstance(names, str):
        names = [names]
    chosen = [re.sub(r"[\s_-]", "", name.lower()) for name in names or NAMES]
    for name in chosen:
        require_choice("experiment", name, NAMES)
    return chosen
