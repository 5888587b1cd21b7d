"""One point of a sweep's grid."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path, PurePath

import torch

from mechdihedral import tasks, training
from mechdihedral.models import Architecture
from mechdihedral.options import OPTIONS
from mechdihedral.results.result import Row, plain
from mechdihedral.sweeps.config import key_of
from mechdihedral.tasks import Mixture, Running, Task, TaskLike
from mechdihedral.tasks.operations import with_operation
from mechdihedral.training import Recipe
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.callbacks import require_own_name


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
    def table(self) -> str:
        """The digest of the task's table, which tells apart two tables of one name."""
        return self.task.digest

    @cached_property
    def key(self) -> str:
        """The name of this setting in a folder."""
        return self.stored_as or key_of(self.table, self.columns)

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
