"""The project's own file: one safetensors file with the weights, task, split, architecture and recipe."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict, fields
from math import nan
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from mechdihedral import __version__, models
from mechdihedral._util import files
from mechdihedral.checkpoints import native_task
from mechdihedral.core.runs import Run
from mechdihedral.core.views import View
from mechdihedral.errors import InputError
from mechdihedral.importing.files.contents import HEADER, Contents, Tensors
from mechdihedral.importing.files.stored import Stored, check_finite
from mechdihedral.importing.files.unpickling import Data
from mechdihedral.models import Architecture, Model
from mechdihedral.models.building import require_as_designed, require_layout
from mechdihedral.notes import Note, NoteKind
from mechdihedral.results.result import plain
from mechdihedral.tasks import Running, Task

FORMAT = 2
TRAIN_MASK = "run.train_mask"
SNAPSHOT = "snapshot."  # and then the step, a dot and the weight's name


def save(model: Model, path: files.PathLike, *, overwrite: bool = True) -> Path:
    """Write a model, with its task, its run and its notes. A failure leaves an existing file whole.

    Args:
        model: From `train`, `load` or `models.build`.
        path: By custom it ends in `.safetensors`.
        overwrite: Whether an existing file may be replaced.

    Returns:
        The path.

    Raises:
        InputError: The model is another kind of module, its weights are not finite, or the file cannot be written.

    Example:
        >>> import tempfile
        >>> import mechdihedral as md
        >>> model = md.models.build(md.tasks.dihedral(3))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     md.save(model, f"{folder}/run.safetensors").name
        'run.safetensors'
    """
    return files.write(path, to_bytes(model), overwrite=overwrite)


def to_bytes(model: Model) -> bytes:
    """The contents of the file that `save` writes.

    Args:
        model: From `train`, `load` or `models.build`.

    Raises:
        InputError: `save` would refuse the model.
    """
    if isinstance(model, View):
        raise InputError(f"A view of {model.task} has no weights of its own; save the whole model, view.whole.")
    if not isinstance(getattr(model, "architecture", None), Architecture):
        raise InputError(
            f"save takes a model from train or load, not {type(model).__name__}; use torch.save for yours."
        )
    tensors = models.weights_of(model)
    check_finite(tensors, "The model")
    resized = "Save it with torch.save(model.state_dict(), ...), since its layers no longer fit"
    require_layout(tensors, model.task, model.architecture, resized)
    require_as_designed(model)
    task_header, task_tensors = native_task.to_file(model.task)
    tensors |= task_tensors
    header = {
        "format": FORMAT,
        "version": __version__,
        "task": task_header,
        "architecture": asdict(model.architecture),
        "notes": _notes_to_file(model.notes),
    }
    run = model.run
    if run is not None:
        header["run"], run_tensors = _run_to_file(run)
        tensors |= run_tensors
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    header["crc32"] = _checksum(tensors)
    return safetensors.torch.save(tensors, {HEADER: json.dumps(plain(header))})


def from_contents(contents: Contents) -> Stored:
    """The model in one of this project's files, of this format or an earlier one.

    Raises:
        InputError: The file is damaged, or from a newer release.
    """
    path = contents.path
    tensors = dict(contents.data)
    try:
        header = _current_header(contents)
        if header["crc32"] != _checksum(tensors):
            check_finite(tensors, str(path))
            raise InputError(f"{path} is damaged: its contents do not match its checksum. Copy or train it again.")
        task = native_task.from_file(header["task"], tensors)
        run = _run_from_file(header["run"], tensors, task) if "run" in header else None
        architecture = Architecture(**header["architecture"])
        notes = _notes_from_file(header["notes"])
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is damaged: its header cannot be read ({error!r}). Copy or train it again."
        ) from error
    check_finite(tensors, str(path))
    return Stored(task=task, architecture=architecture, weights=tensors, run=run, notes=notes)


def _current_header(contents: Contents) -> dict[str, Data]:
    header = json.loads(contents.header or "")
    if header["format"] > FORMAT:
        raise InputError(
            f"{contents.path} has format {header['format']}, newer than this release's {FORMAT}; upgrade mechdihedral."
        )
    for entry, record in (("architecture", Architecture), ("run", Run)):
        unknown = set(header.get(entry, ())) - {field.name for field in fields(record)}
        if unknown:
            raise InputError(
                f"{contents.path} has the setting {min(unknown)}, from a newer release; upgrade mechdihedral."
            )
    return _from_format_1(header) if header["format"] == 1 else header


def _from_format_1(header: dict[str, Data]) -> dict[str, Data]:
    """Format 2 keeps each note's kind. Its other new fields have defaults that are format 1's behaviour."""

    def typed(text: str, otherwise: NoteKind) -> dict[str, str]:
        """Format 1 marked its warnings by their first words."""
        if text.startswith("Warning: this model has not reached 100%"):
            return {"text": text, "kind": "unsolved"}
        return {"text": text, "kind": "caution" if text.startswith("Warning") else otherwise}

    migrated = header | {"notes": [typed(text, "provenance") for text in header["notes"]]}
    if "run" in header:
        migrated["run"] = header["run"] | {"notes": [typed(text, "remark") for text in header["run"]["notes"]]}
    return migrated


def _checksum(tensors: Tensors) -> int:
    total = 0
    for name in sorted(tensors):
        content = tensors[name].flatten().view(torch.uint8).numpy()
        total = zlib.crc32(content.data, total)
    return total


def _notes_to_file(notes: Iterable[str]) -> list[dict[str, str]]:
    return [{"text": str(note), "kind": note.kind if isinstance(note, Note) else "remark"} for note in notes]


def _notes_from_file(entries: list[dict[str, Data]]) -> tuple[Note, ...]:
    return tuple(Note(entry["text"], entry["kind"]) for entry in entries)


def _run_to_file(run: Run) -> tuple[dict[str, Data], Tensors]:
    header = {field.name: getattr(run, field.name) for field in fields(Run)}
    header["notes"] = _notes_to_file(run.notes)
    train_mask = header.pop("train_mask")
    tensors = {} if train_mask is None else {TRAIN_MASK: torch.from_numpy(np.packbits(train_mask))}
    for step, weights in header.pop("snapshots").items():
        tensors |= {f"{SNAPSHOT}{step}.{name}": torch.tensor(array) for name, array in weights.items()}
    return header, tensors


def _run_from_file(header: dict[str, Data], tensors: Tensors, task: Task) -> Run:
    """The run that `_run_to_file` described. Its tensors are taken out of `tensors`."""
    train_mask = None
    if not isinstance(task, Running):
        train_mask = np.unpackbits(tensors.pop(TRAIN_MASK).numpy(), count=task.size).astype(bool)
    snapshots: dict[int, dict[str, np.ndarray]] = {}
    for key in [key for key in tensors if key.startswith(SNAPSHOT)]:
        step, name = key.removeprefix(SNAPSHOT).split(".", 1)
        snapshots.setdefault(int(step), {})[name] = tensors.pop(key).numpy()
    restored: dict[str, Data] = {
        "notes": _notes_from_file(header["notes"]),
        "history": [{key: _number(value) for key, value in row.items()} for row in header["history"]],
        "train_accuracy": _number(header["train_accuracy"]),
        "test_accuracy": _number(header["test_accuracy"]),
        "train_mask": train_mask,
        "snapshots": dict(sorted(snapshots.items())),
    }
    return Run(**(header | restored))


def _number(value: float | None) -> float:
    """JSON has no NaN, so the file has null."""
    return nan if value is None else value
