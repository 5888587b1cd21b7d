"""`mechdihedral train`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import mechdihedral as md
from mechdihedral._util import files
from mechdihedral.cli.flags import read_flags, with_flags
from mechdihedral.cli.options import ARCH_HELP, GROUP_HELP, LENGTH_HELP, Device, Json, output, show
from mechdihedral.errors import InputError
from mechdihedral.options import CHECKPOINT_SECONDS

if TYPE_CHECKING:
    from mechdihedral.models import Model
    from mechdihedral.training import CheckpointDir


@with_flags()
def train(
    group: Annotated[str, Argument(metavar="GROUP", help=GROUP_HELP)],
    out: Annotated[Path | None, output("The checkpoint to write. Default: GROUP-ARCH-SEED.safetensors.")] = None,
    arch: Annotated[str | None, Option(help=ARCH_HELP)] = None,
    seed: Annotated[int, Option(min=0, help="Decides the initial weights, the split and the batches.")] = 0,
    recipe: Annotated[str, Option(help="fast, paper or grokking.")] = "fast",
    length: Annotated[int | None, Option(help=LENGTH_HELP)] = None,
    operation: Annotated[str, Option(help="a*b; a/b or a-b for a·b⁻¹; a\\b for a⁻¹·b.")] = "a*b",
    device: Device = "cpu",
    force: Annotated[bool, Option("--force", help="Replace the checkpoint if it exists.")] = False,
    checkpoint_every: Annotated[
        float, Option(metavar="SECONDS", help="How often an unfinished run is saved beside its output; inf is never.")
    ] = CHECKPOINT_SECONDS,
    as_json: Json = False,
    *,
    flags: dict[str, str | bool | None],
) -> None:
    """Train a model and save it. After Ctrl-C or a kill, the same command resumes."""
    options = read_flags(flags)
    options["recipe"] = recipe
    task = md.tasks.parse(group, length=length, operation=operation)
    for note in task.notes:  # before the work, since the probes will have little to say of a table that is no group's
        print(note, file=sys.stderr)
    arch = md.training.planning.default_kind(task) if arch is None else arch
    path = out or Path(f"{task.stem}-{arch}-{seed}.safetensors")
    files.check_writable(path, overwrite=force)
    checkpoints = md.training.CheckpointDir(path.parent, every=checkpoint_every, label=path.name, keep=True)
    try:
        model = md.train(task, arch, seed=seed, device=device, checkpoint_dir=checkpoints, **options)
        _save(model, path, force, checkpoints)
    finally:
        for folder in checkpoints.saved:
            print(f"The run is not saved as {path}. The same command resumes it from {folder}", file=sys.stderr)
    show({"run": model.run}, as_json, f"Saved {path}")


def _save(model: "Model", path: Path, force: bool, checkpoints: "CheckpointDir") -> None:
    """Save the model. Its checkpoints stay only while they are the one copy of the work."""
    try:
        md.save(model, path, overwrite=force)
    except InputError:
        if _holds(path, model):  # the same command, run twice at once, got there first
            checkpoints.clear()
        raise
    checkpoints.clear()


def _holds(path: Path, model: "Model") -> bool:
    try:
        theirs = md.models.weights_of(md.load(path))
    except InputError:
        return False
    ours = md.models.weights_of(model)
    return theirs.keys() == ours.keys() and all(theirs[name].equal(ours[name]) for name in ours)
