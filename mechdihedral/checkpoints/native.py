"""The project's own file: one safetensors file with the weights, task, split, architecture and recipe."""

import json
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from mechdihedral import __version__, files, groups, models
from mechdihedral.checkpoints.stored import Stored, check_finite
from mechdihedral.errors import InputError
from mechdihedral.models import Architecture, Weights
from mechdihedral.results import plain
from mechdihedral.runs import Run
from mechdihedral.tasks import Task

FORMAT = 1
HEADER = "mechdihedral"  # the key of the JSON header in the file's metadata
RUN_ARRAYS = ("train_mask", "snapshots")


def _checksum(tensors: Weights) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, total)
    return total


def save(model: Any, path: files.PathLike, *, overwrite: bool = True) -> Path:
    """Write a trained or loaded model, atomically."""
    return files.write(path, to_bytes(model), overwrite=overwrite)


def to_bytes(model: Any) -> bytes:
    if not hasattr(model, "architecture"):
        raise InputError(
            f"save takes a model from train or load, not {type(model).__name__}; use torch.save for yours."
        )
    task, run, tensors = model.task, model.run, models.weights_of(model)
    check_finite(tensors, "The model")
    header = {
        "format": FORMAT,
        "version": __version__,
        "architecture": asdict(model.architecture),
        "notes": model.notes,
    }
    header["task"] = {"name": task.name, "group": task.group.name, "length": task.length}
    if not task.group.named:
        header["task"]["elements"] = task.group.names
        tensors["task.group_table"] = torch.tensor(task.group.table, dtype=torch.int16)
    if not task.is_group:
        tensors["task.table"] = torch.tensor(task.table, dtype=torch.int16)
    if run is not None:
        header["run"] = {each.name: getattr(run, each.name) for each in fields(run) if each.name not in RUN_ARRAYS}
        tensors["run.train_mask"] = torch.from_numpy(np.packbits(run.train_mask))
        for step, weights in run.snapshots.items():
            tensors |= {f"snapshot.{step}.{name}": torch.tensor(array) for name, array in weights.items()}
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    header["crc32"] = _checksum(tensors)
    return safetensors.torch.save(tensors, {HEADER: json.dumps(plain(header))})


def from_tensors(text: str, tensors: Weights, path: Path) -> Stored:
    try:
        header = json.loads(text)
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} has format {header['format']}, newer than this release's {FORMAT}; upgrade mechdihedral."
            )
        check_finite(tensors, str(path))
        if header["crc32"] != _checksum(tensors):
            raise InputError(f"{path} is damaged: its contents do not match its checksum. Copy or train it again.")
        task = _task(header["task"], tensors)
        run = _run(header["run"], tensors, task) if "run" in header else None
        return Stored(task, Architecture(**header["architecture"]), tensors, run, tuple(header["notes"]))
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is damaged: its header cannot be read ({error!r}). Copy or train it again."
        ) from error


def _task(header: dict[str, Any], tensors: Weights) -> Task:
    if "elements" in header:
        group = groups.from_table(tensors.pop("task.group_table").numpy(), header["elements"], header["group"])
    else:
        group = groups.by_name(header["group"])
    table = tensors.pop("task.table").long().numpy() if "task.table" in tensors else group.table
    return Task(header["name"], group, table, header["length"])


def _run(header: dict[str, Any], tensors: Weights, task: Task) -> Run:
    mask = np.unpackbits(tensors.pop("run.train_mask").numpy(), count=task.size).astype(bool)
    snapshots: dict[int, dict[str, np.ndarray]] = {}
    for key in [key for key in tensors if key.startswith("snapshot.")]:
        _, step, name = key.split(".", 2)
        snapshots.setdefault(int(step), {})[name] = tensors.pop(key).numpy()
    header["notes"] = tuple(header["notes"])
    return Run(**header, train_mask=mask, snapshots=dict(sorted(snapshots.items())))
