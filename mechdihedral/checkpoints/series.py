"""The checkpoints of one training run, by step."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Shaped

from mechdihedral.checkpoints.loading import read_native
from mechdihedral.checkpoints.steps import SeriesLike, find_members, require_one_seed
from mechdihedral.errors import InputError
from mechdihedral.importing.files import foreign
from mechdihedral.importing.files.configs import ConfigLike
from mechdihedral.importing.files.contents import Contents
from mechdihedral.importing.files.evidence import Stated, StatedLayout
from mechdihedral.importing.files.stored import Stored
from mechdihedral.models import Activation
from mechdihedral.notes import Note
from mechdihedral.tasks import Recognition, Task, TaskLike
from mechdihedral.tasks.masks import TrainMask, read_their_mask
from mechdihedral.tasks.recognition import MIN_ACCURACY


@dataclass(frozen=True, kw_only=True)
class Series:
    """One model at several steps of its training, in this project's order.

    Attributes:
        members: By step, in rising order.
        notes: How they were read, and any doubt about the steps.
        train_mask: The training rows, if this project trained the model.
        recognition: The group and order that a foreign run's last member showed.
    """

    members: dict[int, Stored]
    notes: tuple[Note, ...] = ()
    train_mask: Bool[np.ndarray, " row"] | None = None
    recognition: Recognition | None = None

    @property
    def last(self) -> Stored:
        """The member that has trained longest."""
        return self.members[max(self.members)]

    @property
    def task(self) -> Task:
        """What every member is judged on."""
        return self.last.task

    def relabel_rows(self, values: Shaped[np.ndarray, " row"]) -> Shaped[np.ndarray, " _"]:
        """A value for each input from the authors' element order into ours."""
        return values if self.recognition is None else self.recognition.relabel_rows(values)

    def read_mask(self, mask: TrainMask) -> Bool[np.ndarray, " row"]:
        """The authors' training rows, in any form that `train` takes, from their element order into ours."""
        order = np.arange(self.task.order) if self.recognition is None else self.recognition.order
        return read_their_mask(mask, self.task, order)


def read_series(
    source: SeriesLike,
    group: TaskLike | None = None,
    *,
    layout: StatedLayout | None = None,
    config: ConfigLike | None = None,
    activation: Activation | None = None,
    min_accuracy: float = MIN_ACCURACY,
) -> Series:
    """Read the checkpoints of one run.

    The last is read as `load` reads it. The others, which may be at chance, take its group, order and settings.
    A step is the one that a file records, or else the one whole number in which the files' names differ.

    Args:
        source: A folder, some paths, a dict from steps to paths, or one file that holds a list of state dicts or
            this project's snapshots.
        group: As in `load`.
        layout: As in `load`.
        config: As in `load`.
        activation: As in `load`.
        min_accuracy: As in `load`; it applies to the last member.

    Raises:
        InputError: There are no checkpoints, they are not of one run, their steps are in doubt, or `load` would
            refuse the last.
    """
    stated = Stated(group, layout, config, activation, min_accuracy)
    members, notes = find_members(source)
    states = list(members.values())
    is_own = {state.file.header is not None for state in states}
    if len(is_own) > 1:
        raise InputError("Some of the files are this project's and some are not; a series is of one run.")
    if is_own == {False}:
        stored, found = foreign.interpret(states, stated)
        by_step = dict(zip(members, stored, strict=True))
        return Series(members=by_step, notes=(*stored[-1].notes, *notes), recognition=found)
    if len(states) == 1:
        return _from_snapshots(states[0].file, stated)
    by_step = {step: read_native(state.file, stated) for step, state in members.items()}
    last = by_step[max(by_step)]
    for step, each in by_step.items():
        is_same_task = each.task.same_table(last.task) and each.task.length == last.task.length
        if not is_same_task or each.architecture != last.architecture:
            raise InputError(
                f"{members[step].file.path} holds the {each.architecture} on {each.task}, which differs from the "
                "last member; a series is of one run."
            )
    require_one_seed({each.run.seed for each in by_step.values() if each.run is not None})
    return Series(members=by_step, notes=(*last.notes, *notes), train_mask=last.run.train_mask if last.run else None)


def _from_snapshots(file: Contents, stated: Stated) -> Series:
    final = read_native(file, stated)
    if final.run is None or not final.run.snapshots:
        raise InputError(f"{file.path} holds no earlier weights. Train with snapshots=, or give several files.")
    members = {}
    for step, arrays in final.run.snapshots.items():
        weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
        members[step] = replace(final, weights=weights, run=None)
    if not final.run.edited:  # the final weights are then those of the last step
        members[int(final.run.history[-1]["step"])] = final
    return Series(members=members, notes=final.run.warnings, train_mask=final.run.train_mask)
