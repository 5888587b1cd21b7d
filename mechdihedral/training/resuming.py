"""Checkpoints of unfinished runs, from which the same call goes on."""

import hashlib
import json
import math
import os
import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mechdihedral import __version__
from mechdihedral._util import files
from mechdihedral._util.checks import real_number
from mechdihedral.errors import InputError
from mechdihedral.options import CHECKPOINT_SECONDS
from mechdihedral.training import states
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.callbacks import require_own_name
from mechdihedral.training.states import State

DIGEST_LENGTH = 16
LABEL_LENGTH = 50  # characters; at four bytes each, a folder's name is still within the usual 255


class Checkpoint:
    """The latest state of one cohort's run.

    Args:
        folder: The run's own. It is made at the first save.
        every: The seconds between saves.
    """

    def __init__(self, folder: Path, every: float) -> None:
        self.folder = folder
        self.path = folder / "state.safetensors"
        self._every = every
        self._saved_at = time.monotonic()

    def read(self) -> State | None:
        """The state, or None if none was saved.

        Raises:
            InputError: If the file is damaged.
        """
        if not self.path.exists():
            return None
        try:
            return states.read(self.path)
        except ValueError as error:
            raise InputError(f"{self.path} is damaged ({error}). Delete it to train from the start.") from error

    def save(self, state: Callable[[], State]) -> None:
        """Replace the file in one step. A failure, such as a full disk, costs the checkpoint and not the run."""
        if self._every == math.inf:
            return
        try:
            files.write(self.path, states.to_bytes(state()))
        except (InputError, OSError) as error:
            warnings.warn(f"Training goes on, but its checkpoint could not be written: {error}", stacklevel=2)
            with suppress(OSError):  # it stays if it holds an earlier checkpoint
                self.folder.rmdir()
        self._saved_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        """Whether it is `every` seconds since the last save."""
        return time.monotonic() - self._saved_at >= self._every

    def delete(self) -> None:
        """Remove the run's folder, with any half-written file that a kill left."""
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass
class CheckpointDir:
    """Where and how often `train` saves an unfinished run. For the defaults, give `train` just the folder.

    Each run has a folder of its own inside, named by a digest of all that decides the run. So any number of runs can
    share one `CheckpointDir`, and none reads or replaces another's checkpoint.

    Attributes:
        folder: It may hold other things too.
        every: The seconds between checkpoints. `math.inf` saves none.
        label: Begins the name of a run's folder. Runs with different labels are kept apart too.
        keep: Whether checkpoints stay when `train` returns, so that you can save the model first and then `clear`.

    Raises:
        InputError: If `folder` is not a path, or `every` is negative.

    Example:
        >>> import os, tempfile
        >>> import mechdihedral as md
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     often = md.training.CheckpointDir(folder, every=5)
        ...     model = md.train("C7", width=32, steps=20, checkpoint_dir=often)
        ...     os.listdir(folder)
        []
    """

    folder: files.PathLike
    every: float = CHECKPOINT_SECONDS
    label: str = "run"
    keep: bool = False
    _opened: list[Checkpoint] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.folder, str | os.PathLike):
            raise InputError(f"checkpoint_dir must be a folder's path, not {self.folder!r}.")
        if self.every != math.inf:
            real_number("The time between checkpoints", self.every, 0)

    @property
    def saved(self) -> list[Path]:
        """The folders of the checkpoints that exist, among the runs that this object was used for."""
        return [checkpoint.folder for checkpoint in self._opened if checkpoint.path.exists()]

    def clear(self) -> None:
        """Delete the checkpoints of the runs that this object was used for, and nothing else."""
        for checkpoint in self._opened:
            checkpoint.delete()
        self._opened.clear()

    def _open(self, blueprint: Blueprint, seeds: list[int]) -> Checkpoint:
        recipe = blueprint.recipe
        require_own_name(recipe.callback, "A checkpoint")
        description = json.dumps([__version__, self.label, blueprint.digest, recipe.to_dict(), seeds], sort_keys=True)
        digest = hashlib.sha256(description.encode()).hexdigest()[:DIGEST_LENGTH]
        folder = Path(self.folder).expanduser().absolute() / f"{self.label[:LABEL_LENGTH]}.{digest}.partial"
        self._opened.append(Checkpoint(folder, self.every))
        return self._opened[-1]
