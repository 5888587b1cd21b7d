"""One point of a sweep's grid: its columns, and the key that follows from them."""

import hashlib
import json
from dataclasses import MISSING, asdict, dataclass, fields
from functools import cached_property
from pathlib import Path, PurePath

import torch

from mechdihedral import tasks, training
from mechdihedral.models import Architecture
from mechdihedral.options import OPTIONS
from mechdihedral.results.result import Row, plain
from mechdihedral.tasks import Mixture, Running, Task, TaskLike
from mechdihedral.tasks.operations import with_operation
from mechdihedral.tasks.relabelling import PRODUCT
from mechdihedral.training import Recipe
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.callbacks import require_own_name

RUN_NAMES: tuple[str, ...] = ("key", "setting", "seed")  # the columns that name a stored run, and set nothing
KEY_LENGTH = 16

# These always enter a key, so that the keys of format 1 stay what they were.
FORMAT_1_SETTINGS = frozenset(
    {"group", "order", "length", "device"}
    | {"arch", "layers", "width", "d_model", "activation", "heads", "mlp_layers"}
    | {"recipe", "learning_rate", "penalty", "batch_size", "steps", "rounds", "goal", "schedule", "beta2"}
    | {"penalty_ramp", "curriculum", "inner_rate", "retire_below", "matmul_precision", "train_fraction"}
)
# Each option's dataclass default: the value that does what was done before the option existed.
NEUTRAL = {
    field.name: field.default
    for field in (*fields(Architecture), *fields(Recipe))
    if field.default is not MISSING and field.name != "kind"  # whose column is called arch
} | {"operation": PRODUCT}
LATER_DEFAULTS = {name: value for name, value in NEUTRAL.items() if name not in FORMAT_1_SETTINGS}


@dataclass(frozen=True, kw_only=True, eq=False)
class Setting:
    """Everything that decides a run except its seed.

    Attributes:
        task: What is learned.
        architecture: The model, with every default filled in.
        recipe: The training, likewise.
        device: Where it trains.
        given: The training options that the user gave. The rest are defaults, which a release may change.
        stored_as: The name that a folder already has for this setting, if that is not its own key.
    """

    task: Task
    architecture: Architecture
    recipe: Recipe
    device: str = "cpu"
    given: Row
    stored_as: str | None = None

    @cached_property
    def columns(self) -> Row:
        """The setting as it appears in runs.csv."""
        architecture = asdict(self.architecture)
        recipe = self.recipe.to_dict()
        if recipe["callback"] is not None:  # a file's folder differs between machines, and decides nothing
            recipe["callback"] = PurePath(recipe["callback"]).name
        columns = {"group": self.task.name, "order": self.task.order, "length": self.task.length}
        if isinstance(self.task, Mixture):
            columns |= {"order": sum(member.order for member in self.task.members.values()), "length": 2}
        if isinstance(self.task, Running):  # so that no table pools it with the group's other tasks
            columns["group"] = self.task.label
        columns["operation"] = self.task.operation
        columns |= {"arch": architecture.pop("kind"), **architecture}
        columns |= {"recipe": recipe.pop("name"), **recipe}
        return plain(columns | {"device": self.device})

    @cached_property
    def key(self) -> str:
        """The name of this setting in a folder."""
        return self.stored_as or key_of(self.task.digest, self.columns)

    @cached_property
    def asked(self) -> Row:
        """The options that the user gave, as they are stored."""
        return plain({name: self.columns.get(name, value) for name, value in self.given.items()})

    @cached_property
    def blueprint(self) -> Blueprint:
        """Tells the work of a run. Only the kind of device counts, since a cluster's GPU need not be here."""
        device = torch.device("cpu" if self.device == "cpu" else "cuda")
        return Blueprint(self.task, self.architecture, self.recipe, device)

    def run_key(self, seed: int) -> str:
        """The name of one seed's run."""
        return f"{self.key}-{seed}"


def setting(group: TaskLike, options: Row | None = None, device: str = "cpu") -> Setting:
    """The setting that `train` would use.

    Args:
        group: A task, a group, a name or a table.
        options: Any of `arch`, `recipe`, `length`, `operation` and the training options. None keeps a default.
        device: Where it trains.

    Raises:
        InputError: An option or its value is not valid.
    """
    given = {name: value for name, value in (options or {}).items() if value is not None}
    arch = given.pop("arch", None)
    recipe = given.pop("recipe", "fast")
    task = tasks.resolve(group)
    if "length" in given:
        task = task.with_length(given.pop("length"))
    if "operation" in given:
        task = with_operation(task, given.pop("operation"))
    if "callback" in given:  # a worker's working folder may be another
        given["callback"] = OPTIONS["callback"].relative_to(given["callback"], Path.cwd())
    architecture, planned = training.plan(task, arch, recipe, **given)
    require_own_name(planned.callback, "A sweep")
    if isinstance(recipe, Recipe):  # a whole recipe leaves nothing to a default
        given = {name: value for name, value in vars(planned).items() if name != "name"}
    return Setting(task=task, architecture=architecture, recipe=planned, device=device, given=given)


def key_of(table: str, settings: Row) -> str:
    """The name of a setting in a folder. An option newer than format 1 counts only when it is not at its default.

    Args:
        table: The digest of the task's table.
        settings: The columns that decide a run, without its seed.
    """
    counted = {name: value for name, value in settings.items() if value != LATER_DEFAULTS.get(name, MISSING)}
    # A penalty of 0 and one of 0.0 are the same setting.
    numbers = {name: float(value) for name, value in counted.items() if isinstance(value, int | float)}
    text = json.dumps([table, counted | numbers], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def differences(first: Row, second: Row) -> list[str]:
    """The columns in which two settings differ."""
    return [name for name in first | second if first.get(name) != second.get(name)]
