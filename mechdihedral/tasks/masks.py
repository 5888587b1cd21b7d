"""Which rows of a table a model was trained on, from the forms in which people keep that."""

import os
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Int, Shaped
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.tasks.catalog import cyclic
from mechdihedral.tasks.task import Task

TrainMask = np.ndarray | Tensor | Sequence[int] | Sequence[Sequence[int]] | str | os.PathLike[str]


def read_mask(mask: TrainMask, task: Task) -> Bool[np.ndarray, " row"]:
    """The training rows as one boolean for each row of `task.tokens`.

    Args:
        mask: Booleans, or zeros and ones, flat or in the table's shape. Or the training rows' indices, or their
            tokens. Or a .npy, .pt, .csv or .txt file that holds one of these.
        task: Whose rows they are.

    Raises:
        InputError: If it is none of these, or marks no row.

    Example:
        >>> import mechdihedral as md
        >>> read_mask([(0, 1), (2, 2)], md.tasks.cyclic(3)).astype(int).tolist()
        [0, 1, 0, 0, 0, 0, 0, 0, 1]
    """
    values = _as_array(_read_file(Path(mask)) if isinstance(mask, str | os.PathLike) else mask)
    chosen = _as_booleans(values, task)
    if chosen is None:
        raise InputError(
            f"A train mask for {task} is {task.size} booleans, or the training rows' indices (below {task.size}) or "
            f"tokens (below {task.order}), each once. This is {values.dtype} of shape {list(values.shape)}."
        )
    if not chosen.any():
        raise InputError("The train mask marks no row for training.")
    return chosen


def read_their_mask(mask: TrainMask, task: Task, order: Int[np.ndarray, " token"]) -> Bool[np.ndarray, " row"]:
    """`read_mask` for a mask in the numbering of someone's model, which calls the task's token k order[k]."""
    tokens = int(order.max()) + 1
    theirs = task if tokens == task.order else replace(cyclic(tokens, length=task.length), name=task.name)
    return in_our_order(read_mask(mask, theirs), task, order)


def in_our_order(
    values: Shaped[np.ndarray, " their_row"], task: Task, order: Int[np.ndarray, " token"]
) -> Shaped[np.ndarray, " row"]:
    """A value for each input of such a model, in the order of the task's rows."""
    if np.array_equal(order, np.arange(task.order)):
        return values
    by_factor = values.reshape([int(order.max()) + 1] * task.length)
    return by_factor[np.ix_(*[order] * task.length)].ravel()


def _as_array(mask: object) -> np.ndarray:
    if isinstance(mask, Tensor):
        return mask.detach().cpu().numpy()
    try:
        return np.asarray(mask)
    except ValueError:  # rows of unequal lengths
        return np.asarray(mask, dtype=object)


def _as_booleans(values: np.ndarray, task: Task) -> Bool[np.ndarray, " row"] | None:
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all() or (values % 1).any() or (values < 0).any():
        return None
    table_shape = (task.order,) * task.length
    if values.shape in ((task.size,), table_shape) and values.max() <= 1:
        return values.astype(bool).ravel()
    if values.dtype == bool:
        return None
    if values.ndim == 2 and values.shape[1] == task.length and (values < task.order).all():
        values = np.ravel_multi_index(tuple(values.astype(int).T), table_shape)
    repeats = len(np.unique(values)) < values.size  # as a mask of zeros and ones for another task would
    if values.ndim != 1 or repeats or (values >= task.size).any():
        return None
    return np.isin(np.arange(task.size), values)


def _read_file(path: Path) -> object:
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        if path.suffix.lower() in (".pt", ".pth"):
            return torch.load(path, weights_only=True, map_location="cpu")
        text = path.read_text(encoding="utf-8-sig").lower()
        words = text.replace(",", " ").replace("true", "1").replace("false", "0")
        return np.loadtxt(words.splitlines())
    except OSError as error:
        raise InputError(f"Cannot read the train mask {path}: {error.strerror or error}.") from error
    except (ValueError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} holds no plain array of numbers; save the train mask with numpy.save.") from error
