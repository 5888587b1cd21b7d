"""The options of every command that opens a checkpoint, declared once."""

import functools
import inspect
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import mechdihedral as md
from mechdihedral._util import files
from mechdihedral.cli.options import GROUP_HELP, Device, with_options
from mechdihedral.errors import InputError
from mechdihedral.notes import Note, percent

if TYPE_CHECKING:
    from mechdihedral.importing.attaching import Attached
    from mechdihedral.importing.files.contents import Tensors
    from mechdihedral.importing.files.stored import Stored
    from mechdihedral.importing.own_modules import Builder
    from mechdihedral.probes import Analysis, Options
    from mechdihedral.probes.dynamics.history import History
    from mechdihedral.tasks import Task

FILE_HELP = "A checkpoint: this project's, or someone else's."
STEP_HELP = "For running products: look at one step, as a model of (product so far, next token)."
MODULE_HELP = "A function of yours that returns its torch module, for any architecture. That Python file is run."

# The callback refuses a missing file before PyTorch is imported.
File = Annotated[Path, Argument(metavar="FILE", help=FILE_HELP, callback=files.existing)]


@dataclass(frozen=True, kw_only=True)
class Opening:
    """How to read a checkpoint, and how to analyse its model."""

    group: Annotated[str | None, Option(help=f"The group of someone else's checkpoint: {GROUP_HELP}")] = None
    module: Annotated[str | None, Option(metavar="FILE.py:FUNCTION", help=MODULE_HELP)] = None
    config: Annotated[Path | None, Option(help="A file of its settings. Default: one in or beside it.")] = None
    layout: Annotated[str | None, Option(help="mlp, to state that it is a plain MLP under names of its own.")] = None
    activation: Annotated[str | None, Option(help="Its activation, such as relu, gelu or quadratic.")] = None
    min_accuracy: Annotated[float | None, Option(help="What it must score to be believed. Default: 0.9.")] = None
    key: Annotated[str | None, Option(help="Which state dict, if it holds several.")] = None
    view: Annotated[str | None, Option(metavar="GROUP", help="Which group of a mixture to look at.")] = None
    step: Annotated[bool, Option("--step", help=STEP_HELP)] = False
    device: Device = "cpu"
    position: Annotated[int, Option(help="The token position to read or edit, counted from 0.")] = -1
    order: Annotated[int | None, Option(min=1, help="Of the fits: 2 adds (ρ, ρ) blocks. Default: as needed.")] = None
    min_share: Annotated[float | None, Option(help="The least share of a cluster. Default: 0.005.")] = None
    force: Annotated[bool, Option("--force", help="Analyse a model even if it shows no structure.")] = False

    def __post_init__(self) -> None:
        if self.module is None:
            return
        code, _, function = self.module.rpartition(":")
        if not code.endswith(".py") or not function.isidentifier():
            raise InputError(
                f"--module takes a Python file and a function in it, as model.py:build, not {self.module}."
            )
        files.existing(code)
        needless = [name for name in self.settings if name != "min_accuracy"]
        if needless:
            raise InputError(f"With --module your own code says what the model computes; leave --{needless[0]} out.")

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords for `checkpoints.read` that the user gave."""
        settings = {name: getattr(self, name) for name in ("config", "layout", "activation", "min_accuracy")}
        return {name: value for name, value in settings.items() if value is not None}

    def read(self, file: Path) -> "Stored | Attached":
        """The file's contents, short of building the model. With --module, the user's module with its weights."""
        md.models.find_device(self.device)
        if self.module is None:
            return md.checkpoints.read(file, self.group, key=self.key, **self.settings)
        from mechdihedral.importing.files import contents, state_dicts

        opened = contents.open_file(file)
        if opened.header is None:
            return self._attach(state_dicts.choose(opened, self.key).tensors, file)
        stored = md.checkpoints.read(file, self.group)  # as when `compare` is given one file of each kind
        unused = Note(f"{file.name} is this project's own file, so --module is not used for it.", "provenance")
        return replace(stored, notes=(*stored.notes, unused))

    def read_history(self, paths: list[Path], train_mask: Path | None) -> "History":
        """The models of one run, from its files, their folder, or one file that holds them all."""
        from mechdihedral.probes.dynamics import history

        device = md.models.find_device(self.device)
        source = paths[0] if len(paths) == 1 else paths
        if self.module is None:
            return history.of_files(md.checkpoints.read_series(source, self.group, **self.settings), train_mask, device)
        states, notes = md.checkpoints.steps.read_state_dicts(source)
        final = self._attach(states[max(states)], f"step {max(states)}")
        return replace(history.of_members(states, final, None, train_mask), notes=tuple(notes))

    @functools.cached_property
    def _builder(self) -> "Builder":
        from mechdihedral.importing.own_modules import Builder

        code, _, function = str(self.module).rpartition(":")
        return Builder(Path(code), function)

    def _attach(self, state: "Tensors", source: Path | str) -> "Attached":
        task = None if self.group is None else md.tasks.resolve(self.group)
        with redirect_stdout(sys.stderr):  # what the user's code prints must not get into JSON
            model = self._builder.attach(state, str(source), task, md.models.find_device(self.device))
        if self.min_accuracy is not None:
            accuracy = model.table_scores()["accuracy"]
            if accuracy < self.min_accuracy:
                raise InputError(f"{source} gets only {percent(accuracy)} of {model.task}, short of --min-accuracy.")
        return model

    @property
    def options(self) -> "Options":
        """The keywords for a probe."""
        options: Options = {"position": self.position, "order": self.order, "force": self.force}
        if self.min_share is not None:
            options["min_share"] = self.min_share
        return options

    def analyse(self, stored: "Stored | Attached") -> "Analysis":
        """Build the model, and begin its analysis."""
        built = stored.build(self.device) if isinstance(stored, md.checkpoints.Stored) else stored
        model = built.step() if self.step else built
        return md.probes.Analysis(model if self.view is None else model.view(self.view), **self.options)

    def task(self, stored: "Stored | Attached") -> "Task":
        """The task whose elements the user names: the file's, or that of --step or --view.

        Raises:
            InputError: If it is a mixture, and --view is not one of its groups.
        """
        task = stored.task
        if self.step and isinstance(task, md.tasks.Running):
            return task.pairs
        if not isinstance(task, md.tasks.Mixture):
            return task
        if self.view is None:
            raise InputError(f"{task} is a mixture, and elements belong to one group; {task.take_a_view}.")
        return task.members[task.member(self.view)]

    def open(self, file: Path) -> "Analysis":
        """`read`, and then `analyse`."""
        return self.analyse(self.read(file))


with_opening = with_options("opening", inspect.signature(Opening).parameters, Opening)
