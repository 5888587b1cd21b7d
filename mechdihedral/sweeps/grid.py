"""A sweep's grid of settings and seeds, from keywords, flags or a TOML file."""

import hashlib
import json
import math
import re
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from mechdihedral import tasks, training
from mechdihedral.errors import InputError, require_choice
from mechdihedral.files import PathLike
from mechdihedral.groups.table_files import TABLE_SUFFIXES
from mechdihedral.models import Architecture
from mechdihedral.tasks import Task
from mechdihedral.training import Recipe
from mechdihedral.training.planning import OPTIONS

MAX_RUNS = 100_000
AXES = ("groups", "length", "arch", "recipe", *OPTIONS)


@dataclass(frozen=True, eq=False)
class Setting:
    """Everything that decides a run except its seed."""

    task: Task
    architecture: Architecture
    recipe: Recipe
    device: str = "cpu"

    @cached_property
    def columns(self) -> dict[str, Any]:
        """As they appear in runs.csv."""
        sizes = {name: value for name, value in asdict(self.architecture).items() if name in OPTIONS}
        recipe = asdict(self.recipe)
        head = {"group": self.task.name, "order": self.task.order, "length": self.task.length}
        return head | {
            "arch": self.architecture.kind,
            **sizes,
            "recipe": recipe.pop("name"),
            **recipe,
            "device": self.device,
        }

    @cached_property
    def key(self) -> str:
        table = hashlib.sha256(self.task.table.astype("<i2").tobytes()).hexdigest()
        numbers = {name: float(value) for name, value in self.columns.items() if isinstance(value, int | float)}
        return hashlib.sha256(json.dumps([table, self.columns | numbers], sort_keys=True).encode()).hexdigest()[:16]

    def run_key(self, seed: int) -> str:
        return f"{self.key}-{seed}"


def setting(
    group: Any, arch: str = "mlp", recipe: str = "fast", length: int = 2, device: str = "cpu", **options: Any
) -> Setting:
    task = tasks.resolve(group)
    task = task if length == 2 else Task(task.name, task.group, task.table, length)
    return Setting(task, *training.plan(task, arch, recipe, **options), device)


def parse_seeds(seeds: str | int | Iterable[int | str]) -> list[int]:
    """Seeds from text such as "0-99,200", with both ends included, or from a number, range or list."""
    if isinstance(seeds, range) and seeds.step == 1 and seeds:
        seeds = f"{seeds.start}-{seeds.stop - 1}"
    pieces = ",".join(map(str, seeds)) if isinstance(seeds, Iterable) and not isinstance(seeds, str) else str(seeds)
    spans = []
    for piece in pieces.split(","):
        match = re.fullmatch(r"\s*(\d{1,18})\s*(?:(?:-|–|\.\.)\s*(\d{1,18})\s*)?", piece)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"Cannot read the seeds {piece!r}; write them like 7, 0-99 or 0-9,20-29.")
        spans.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    _check_size(sum(map(len, spans)))
    return sorted({seed for span in spans for seed in span})


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"That is {runs:,} runs; the limit for one sweep is {MAX_RUNS:,}. Split it, or use fewer seeds."
        )


def expand(axes: dict[str, Any], seeds: Any, device: str = "cpu") -> list[tuple[Setting, int]]:
    """Every combination of the axes' values with every seed. A value that is not a list is a list of one."""
    for name in axes:
        require_choice("sweep key", name, AXES)
    values = {k: list(v) if isinstance(v, list | tuple | range) else [v] for k, v in axes.items() if v is not None}
    if empty := [name for name in ("groups", *values) if not values.get(name)]:
        raise InputError(f"The sweep has no {empty[0]}; give at least one, as in: sweep D18 --seeds 0-9.")
    seeds = parse_seeds(seeds)
    _check_size(math.prod(map(len, values.values())) * len(seeds))
    groups = [tasks.resolve(group) for group in values.pop("groups")]
    combinations: list[Any] = [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
    settings = [setting(group, device=device, **options) for group in groups for options in combinations]
    return [(each, seed) for seed in seeds for each in settings]


def read_grid(path: PathLike) -> dict[str, Any]:
    """The keywords of `sweep` from a TOML file. Paths of tables are relative to the file."""
    file = Path(path).expanduser()
    try:
        grid = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        for name in grid:
            require_choice("key", name, (*AXES, "seeds"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is not valid TOML in UTF-8: {error}.") from error
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    if "groups" in grid:
        listed = map(str, grid["groups"] if isinstance(grid["groups"], list) else [grid["groups"]])
        grid["groups"] = [str(file.parent / g) if g.lower().endswith(TABLE_SUFFIXES) else g for g in listed]
    return grid
