"""Finding the checkpoints of one run, and the step of each."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

import torch
from torch import Tensor

from mechdihedral._util.files import PathLike
from mechdihedral.checkpoints import step_names
from mechdihedral.checkpoints.step_names import GIVE_STEPS
from mechdihedral.errors import InputError
from mechdihedral.importing.files import configs, state_dicts
from mechdihedral.importing.files.contents import Contents, Tensors, open_file
from mechdihedral.importing.files.state_dicts import StateDict, choose
from mechdihedral.importing.files.unpickling import Data
from mechdihedral.notes import Note

STEP_KEYS = ("step", "global_step", "iter", "iteration", "epoch")
STEP_LISTS = re.compile(r"step|epoch|iter|(?<![a-z])its(?![a-z])")  # the keys under which a list of steps may lie
STEP_FOLDER = re.compile(r"(?:checkpoint|ckpt|(?:global_)?step|epoch)[-_=]?\d.*")
NUMBERED = Note("Warning: the checkpoints do not record their steps, so they are numbered from 0.", "caution")

SeriesLike = PathLike | Iterable[PathLike] | Mapping[int, PathLike]
Found = tuple[dict[int, StateDict], list[Note]]  # the members by step, and any doubts about the steps


def read_state_dicts(source: SeriesLike) -> tuple[dict[int, Tensors], list[Note]]:
    """The state dicts of one run, for a module of your own. No pickled code is run.

    Args:
        source: As in `read_series`.

    Returns:
        The state dicts by step, in rising order, and any doubts about the steps.

    Raises:
        InputError: The source holds no series, or files that `save` wrote.
    """
    members, notes = find_members(source)
    for member in members.values():
        if member.file.header is not None:
            raise InputError(f"{member.file.path} holds a whole model, which needs no module; use load.")
    return {step: member.tensors for step, member in members.items()}, notes


def find_members(source: SeriesLike) -> Found:
    """The checkpoints in a source by step, in rising order, and any doubts about the steps."""
    notes: list[Note] = []
    if isinstance(source, Mapping):
        members = {int(step): choose(open_file(path)) for step, path in source.items()}
    elif not isinstance(source, str | os.PathLike):
        members, notes = _from_list([choose(open_file(path)) for path in source])
    elif Path(source).expanduser().is_dir():
        members, notes = _from_folder(Path(source).expanduser())
    else:
        members, notes = _from_sequence(open_file(source))
    if not members:
        raise InputError(f"There are no checkpoints in {source}.")
    return dict(sorted(members.items())), notes


def _from_folder(folder: Path) -> Found:
    """A folder's checkpoints, and those of any folders in it that are named for steps, such as checkpoint-500."""
    folders = [folder, *(inner for inner in sorted(folder.iterdir()) if STEP_FOLDER.fullmatch(inner.name))]
    opened = [open_file(path) for each in folders for path in configs.weight_files(each)]
    with_weights = [contents for contents in opened if state_dicts.find_all(contents)]
    members, notes = _from_files([choose(contents) for contents in with_weights])
    others = {contents.path.name for contents in opened} - {contents.path.name for contents in with_weights}
    return members, [*notes, *(_left_out(name, "holds no state dict") for name in sorted(others))]


def _from_list(files: list[StateDict]) -> Found:
    """Files that the user listed. Where nothing in them or in their names looks like a step, they keep that order."""
    has_numbers = any(re.search(r"\d", name) for name in step_names.own_parts([state.file.path for state in files]))
    if files and not has_numbers and any(_recorded_step(file) is None for file in files):
        return dict(enumerate(files)), [NUMBERED]
    return _from_files(files)


def _from_files(files: list[StateDict]) -> Found:
    """Files by step. Copies, such as best.pt, give way to the files that are kept at intervals."""
    named_seeds = {tuple(map(int, step_names.SEED.findall(str(state.file.path)))) for state in files}
    require_one_seed({"/".join(map(str, seeds)) for seeds in named_seeds if seeds})
    require_one_seed({str(state.beside["seed"]) for state in files if "seed" in state.beside})
    names = dict(zip(files, step_names.own_parts([state.file.path for state in files]), strict=True))
    with_numbers = [file for file in files if re.search(r"\d", names[file])]
    regular = [file for file in with_numbers if not step_names.is_a_copy(names[file])] or with_numbers
    steps = _steps_of(files, {file: names[file] for file in regular})
    members: dict[int, StateDict] = {}
    notes = []
    for file in sorted(steps, key=lambda file: file not in regular):
        first = members.setdefault(steps[file], file)
        if first is file or _are_equal(first, file):
            continue
        if (file in regular) == (first in regular):
            raise InputError(f"{names[first]} and {names[file]} are both at step {steps[file]}. {GIVE_STEPS}")
        notes.append(_left_out(names[file], f"is at the step of {names[first]}"))
    undated = [file for file in files if file not in steps]
    if undated and not members:
        raise InputError(f"{names[undated[0]]} has no step in its name or in it. {GIVE_STEPS}")
    for file in undated:
        if step_names.LAST.search(names[file]):
            notes += _append(members, file, names[file])
        elif step_names.FIRST.search(names[file]) and 0 not in members:
            members[0] = file
        else:
            notes.append(_left_out(names[file], "records no step"))
    return members, notes


def _steps_of(files: list[StateDict], numbered: dict[StateDict, str]) -> dict[StateDict, int]:
    """The steps that the files record. If some with a number in their names record none, those names give theirs."""
    recorded = {file: _recorded_step(file) for file in files}
    steps = {file: step for file, step in recorded.items() if step is not None}
    units = sorted({_step_key(file) or "" for file in steps})
    if len(units) > 1:
        raise InputError(f"Some of the files record their {units[0]}, and some their {units[1]}. {GIVE_STEPS}")
    if steps.keys() >= numbered.keys():
        return steps
    named = dict(zip(numbered, step_names.read(list(numbered.values())), strict=True))
    for file in numbered:
        if steps.setdefault(file, named[file]) != named[file]:
            raise InputError(f"{numbered[file]} records step {steps[file]}, and others record none. {GIVE_STEPS}")
    return steps


def require_one_seed(seeds: Set[object]) -> None:
    """Refuse files that name or record several seeds."""
    if len(seeds) > 1:
        one, other, *_ = sorted(map(str, seeds))
        raise InputError(f"The files are of the seeds {one} and {other}; a series is of one run.")


def _left_out(name: str, reason: str) -> Note:
    return Note(f"{name} {reason}, and is left out.", "provenance")


def _append(members: dict[int, StateDict], final: StateDict, name: str) -> list[Note]:
    """Put the final model, whose step is unknown, after the others, unless the last of them is the same model."""
    if _are_equal(members[max(members)], final):
        return []
    step = max(members) + 1
    members[step] = final
    return [Note(f"Warning: {name} records no step, and is shown at {step}, after the others.", "caution")]


def _are_equal(one: StateDict, other: StateDict) -> bool:
    same_names = one.tensors.keys() == other.tensors.keys()
    return same_names and all(torch.equal(tensor, other.tensors[name]) for name, tensor in one.tensors.items())


def _step_key(state: StateDict) -> str | None:
    """The key under which a step or an epoch lies beside a state dict."""
    return next((key for key in STEP_KEYS if type(state.beside.get(key)) is int), None)


def _recorded_step(state: StateDict) -> int | None:
    key = _step_key(state)
    return None if key is None else state.beside[key]


def _from_sequence(contents: Contents) -> Found:
    """The list or dict of state dicts in one file, and its final model if that is kept apart."""
    if contents.header is not None:  # this project's, whose snapshots have their own steps
        return {0: choose(contents)}, []
    sequence = state_dicts.longest_sequence(state_dicts.find_all(contents))
    if not sequence:
        raise InputError(f"{contents.path} holds no list of state dicts. Give a folder of checkpoints, or several.")
    steps = _sequence_steps(contents.data, sequence)
    members = dict(zip(steps or range(len(sequence)), sequence, strict=True))
    final = choose(contents)
    recorded = _recorded_step(final)
    if steps is not None and recorded is not None and recorded > max(members):
        return members | {recorded: final}, []
    appended = _append(members, final, "the final model")
    return members, [NUMBERED] if steps is None else appended


def _sequence_steps(data: Data, sequence: list[StateDict]) -> list[int] | None:
    """From a step beside each state dict, from the keys of a dict, or from the one list of steps beside the list."""
    recorded = _as_steps([_recorded_step(state) for state in sequence], len(sequence))
    if recorded:
        return list(recorded)
    depth = state_dicts.number_depth(sequence[0])
    assert depth is not None
    place = sequence[0].place[:depth]
    if isinstance(state_dicts.at(data, place), dict):
        return [int(state.place[depth]) for state in sequence]
    wrapper = state_dicts.at(data, place[:-1])
    entries = wrapper.items() if isinstance(wrapper, dict) else []
    lists = {str(key): _as_steps(value, len(sequence)) for key, value in entries if STEP_LISTS.search(str(key))}
    lists = {key: steps for key, steps in lists.items() if steps}
    # net_its is named for net, and checkpoint_epochs for checkpoints.
    its_own = {steps for key, steps in lists.items() if key.startswith(str(place[-1]).removesuffix("s"))}
    options = its_own or set(lists.values())
    return list(options.pop()) if len(options) == 1 else None


def _as_steps(value: Data, count: int) -> tuple[int, ...]:
    """A list of so many different whole numbers, or else nothing."""
    steps = value.tolist() if isinstance(value, Tensor) else value
    is_whole = isinstance(steps, list) and all(type(step) is int for step in steps)
    return tuple(steps) if is_whole and len(steps) == len(set(steps)) == count else ()
