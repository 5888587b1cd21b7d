"""A sweep's grid of settings and seeds, from keywords or a TOML file."""

import math
import tomllib
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import cast

from mechdihedral import tasks
from mechdihedral._util.files import PathLike
from mechdihedral.errors import InputError, require_choice
from mechdihedral.groups.parsing import is_path
from mechdihedral.results.result import Row
from mechdihedral.sweeps.axes import AXES, listed, read_value, values_of
from mechdihedral.sweeps.seeds import MAX_RUNS, Seeds, check_size, parse_seeds
from mechdihedral.sweeps.setting import Setting, setting
from mechdihedral.tasks import TaskLike

PlannedRun = tuple[Setting, int]  # with its seed


def expand(
    groups: TaskLike | Sequence[TaskLike], seeds: Seeds, axes: Mapping[str, object], device: str = "cpu"
) -> list[PlannedRun]:
    """Every combination of the groups and the axes' values, with every seed.

    Args:
        groups: A group in any form that `train` takes, or a list of them.
        seeds: As `parse_seeds` takes them.
        axes: Each option's value, or list of values. None keeps the default.
        device: Where the runs train.

    Raises:
        InputError: A name or value is not valid, or the grid is empty or too large.
    """
    for name in axes:
        require_choice("sweep key", name, AXES)
    chosen_groups = [] if groups is None else cast(Sequence[TaskLike], listed(groups))
    values = {name: values_of(name, value) for name, value in axes.items() if value is not None}
    chosen_seeds = parse_seeds(seeds)
    dimensions = {"groups": chosen_groups, "seeds": chosen_seeds, **values}
    for name, dimension in dimensions.items():
        if not dimension:
            raise InputError(f"The sweep has no {name}; give at least one, as in: sweep D18 --seeds 0-9.")
    check_size(math.prod(len(dimension[: MAX_RUNS + 1]) for dimension in dimensions.values()))  # a range may be huge

    chosen_tasks = [tasks.resolve(group) for group in chosen_groups]
    combinations = [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
    settings = [setting(task, options, device) for task in chosen_tasks for options in combinations]
    return [(each, seed) for seed in chosen_seeds for each in settings]


def read_grid(path: PathLike) -> Row:
    """The keywords of `sweep` from a TOML file. Paths in it are relative to the file.

    Args:
        path: The file. Its keys are `groups`, `seeds`, `arch`, `recipe`, `length`, `operation` and the training
            options.

    Raises:
        InputError: The file is not TOML, or has an unknown key or a string that its option cannot take.
    """
    file = Path(path).expanduser()
    try:
        grid = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        for name in grid:
            require_choice("key", name, ("groups", "seeds", *AXES))
        axes = {name: _from_file(name, value, file.parent) for name, value in grid.items() if name in AXES}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is not valid TOML in UTF-8: {error}.") from error
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    if "groups" in grid:
        grid["groups"] = [_group_beside(str(group), file.parent) for group in listed(grid["groups"])]
    return grid | axes


def _group_beside(group: str, folder: Path) -> str:
    beside = folder / Path(group).expanduser()
    is_name = not is_path(group) or ("a/b" in group and not beside.is_file())  # that slash is an operation's
    return group if is_name else str(beside)


def _from_file(name: str, value: object, folder: Path) -> object:
    """TOML has no None, so a string is read as a flag's text is: normalization = ["none", "LN"]."""
    if isinstance(value, list):
        return [_from_file(name, each, folder) for each in value]
    if not isinstance(value, str):
        return value
    return AXES[name].relative_to(read_value(name, value), folder)
