"""Sources of activations whose samples are labelled with a group's elements. They need no table and no task."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from torch import Tensor

from mechdihedral import groups
from mechdihedral.analysis.class_means import ClassMeans, ClassSums
from mechdihedral.core.names import LOGITS
from mechdihedral.core.reading import Reader
from mechdihedral.core.targets import full_name
from mechdihedral.errors import InputError
from mechdihedral.groups import Element, Group
from mechdihedral.notes import Note, listed

NUMBERS_AT_ONCE = 2**19  # of a tensor, which stay in the processor's cache
NAMED_CLASSES = 6  # in an error

Labels = Sequence[Element] | Tensor | np.ndarray
"""An element for each sample, by name or by index."""


class Labelled(ABC):
    """Samples with a label each, and values at one or more named hooks. A subclass gives `chunks`.

    Args:
        group: Whose elements the labels are, or its name.
        labels: Each sample's element, by name or by index.
        hooks: The names that `chunks` takes, in the order in which an overview shows them.
        title: What the samples are, for a result's title.
        together: A name or number for each sample. Those that share one, such as the positions of one sequence or the
            prompts of one template, are not taken to be independent.
        names: What each element is called in a picture or a sentence, such as a weekday. By default the group's names.
        notes: What must be said wherever the values are shown.

    Raises:
        InputError: If a label is no element, an element has no sample, or `together` has another length.
    """

    def __init__(
        self,
        group: Group | str,
        labels: Labels,
        *,
        hooks: Sequence[str],
        title: str,
        together: ArrayLike | Tensor | None = None,
        names: Sequence[str] | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        self.group = as_group(group)
        self.labels = _elements(self.group, labels)
        self.together = None if together is None else _numbered(together, len(self.labels))
        self.hooks = tuple(hooks)
        self.title = title
        self.names = tuple(names or self.group.names)
        self.notes = tuple(notes)
        self._remembered: dict[str, ClassMeans] | None = None

    @abstractmethod
    def chunks(self, hooks: list[str]) -> Iterator[list[Float[Tensor, "sample ..."]]]:
        """The values of some hooks, a few samples at a time, in the order of the labels."""

    def find(self, name: str | None) -> str:
        """A hook's full name, from an ending that only one has. None stands for the only hook.

        Raises:
            InputError: If the name fits no hook, or several.
        """
        if name is None and len(self.hooks) > 1:
            raise InputError(f"Say which hook to read, as in of={self.hooks[len(self.hooks) // 2]!r}.")
        return self.hooks[0] if name is None else full_name(name, self.hooks)

    def class_means(self, hooks: Sequence[str]) -> list[ClassMeans]:
        """The class means of some hooks, by their full names, from one pass over the samples."""
        known = {} if self._remembered is None else self._remembered
        sums = {hook: ClassSums(self.group, self.labels, self.together, hook) for hook in hooks if hook not in known}
        for chunk in self.chunks(list(sums)) if sums else ():
            for each, values in zip(sums.values(), chunk, strict=True):
                each.add(values)
        known |= {hook: each.finish() for hook, each in sums.items()}
        return [known[hook] for hook in hooks]

    def remembering(self) -> Self:
        """A copy that reads each hook only once, for several probes of values that do not change meanwhile."""
        twin = copy.copy(self)
        twin._remembered = dict(self._remembered or {})
        return twin


class Samples(Labelled):
    """A tensor or array whose first axis runs over the samples. It is read a piece at a time, and never copied.

    Raises:
        InputError: If the values are not real numbers, or their number is not that of the labels.
    """

    def __init__(
        self,
        values: ArrayLike | Tensor,
        labels: Labels,
        group: Group | str,
        together: ArrayLike | Tensor | None = None,
    ) -> None:
        self.values = real_values(values)
        if len(self.values) != len(_flat(labels, "labels")):
            raise InputError(
                f"There are {len(labels)} labels for values of shape {list(self.values.shape)}; give one label for "
                "each sample, with the samples on the first axis."
            )
        super().__init__(group, labels, hooks=["the values"], title=f"{len(labels):,} samples", together=together)

    def chunks(self, hooks: list[str]) -> Iterator[list[Float[Tensor, "sample ..."]]]:
        """Pieces of the values."""
        step = max(NUMBERS_AT_ONCE // int(np.prod(self.values.shape[1:])), 1)
        for start in range(0, len(self.values), step):
            piece = self.values[start : start + step]
            yield [piece if isinstance(piece, Tensor) else torch.from_numpy(np.array(piece, dtype=np.float64))]


class Answers(Labelled):
    """A model's hooks at one position over its whole table, with each input labelled by its answer."""

    def __init__(self, reader: Reader, hooks: Sequence[str], position: int = -1) -> None:
        task = reader.task
        super().__init__(task.group, task.labels, hooks=hooks, title=f"{task}, by answer", notes=reader.notes)
        self.reader = reader
        self.position = position

    def chunks(self, hooks: list[str]) -> Iterator[list[Float[Tensor, "sample ..."]]]:
        """The reader's. The logits are centred over the classes, where a common shift changes nothing."""
        for _, chunk in self.reader.chunks(hooks, self.position):
            by_hook = zip(hooks, chunk, strict=True)
            yield [values - values.mean(-1, keepdim=True) if hook == LOGITS else values for hook, values in by_hook]


def as_group(group: Group | str | None) -> Group:
    """The group that `group=` names.

    Raises:
        InputError: If it is neither a group nor a group's name.
    """
    if isinstance(group, str):
        return groups.parse(group)
    if not isinstance(group, Group):
        raise InputError(f'group= takes a name such as "D18", or a Group such as task.group, not {group!r}.')
    return group


def real_values(values: object) -> Tensor | np.ndarray:
    """A user's values as a tensor or an array, without a copy where they are one already.

    Raises:
        InputError: If they are empty, or not real numbers.
    """
    if hasattr(values, "AB"):  # TransformerLens's FactoredMatrix
        values = values.AB
    array = values if isinstance(values, Tensor) else _as_array(values, "values")
    if array.is_complex() if isinstance(array, Tensor) else array.dtype.kind == "c":
        raise InputError("A spectrum needs real values; give a complex tensor's real and imaginary parts side by side.")
    if isinstance(array, np.ndarray) and array.dtype.kind not in "biuf":
        raise InputError(f"Expected a tensor or an array of numbers, not {type(values).__name__} of {array.dtype}.")
    if not array.shape or 0 in array.shape:
        raise InputError(f"The values have shape {list(array.shape)}, so there is nothing to measure.")
    return array


def _as_array(values: object, what: str) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)
    except (ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"The {what} do not form one array: {error}") from None


def _flat(values: object, what: str) -> np.ndarray:
    array = _as_array(values, what)
    if array.ndim != 1:
        raise InputError(f"The {what} have shape {list(array.shape)}; give a flat list, with one for each sample.")
    return array


def _elements(group: Group, labels: Labels) -> Int[np.ndarray, " sample"]:
    """The labels as indices."""
    given = _flat(labels, "labels")
    distinct, places = np.unique(given.astype(str) if given.dtype.kind in "OS" else given, return_inverse=True)
    whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in distinct.tolist()]
    try:
        indices = np.array([group.element(each) for each in whole], dtype=np.int64)
    except InputError as error:
        raise InputError(f"The label {error}") from None
    missing = [group.names[element] for element in np.setdiff1d(np.arange(group.order), indices)]
    if missing:
        more = [f"{len(missing) - NAMED_CLASSES} more"] if len(missing) > NAMED_CLASSES else []
        raise InputError(
            f"No sample has the label {listed([*missing[:NAMED_CLASSES], *more])}. Every element of {group.name} "
            "needs one, so add samples for each missing class, or check the group."
        )
    return indices[places]


def _numbered(together: ArrayLike | Tensor, samples: int) -> Int[np.ndarray, " sample"]:
    given = _flat(together, "entries of together=")
    if len(given) != samples:
        raise InputError(f"together= has {len(given)} entries for {samples} samples; give one for each.")
    return np.unique_inverse(given.astype(str) if given.dtype.kind == "O" else given).inverse_indices
