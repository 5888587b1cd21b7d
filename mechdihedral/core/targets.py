"""What a name such as "hook_embed" or "W_U" means in a model, and where the group's elements lie in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.core import names
from mechdihedral.core.passes import run
from mechdihedral.core.reading import Reader
from mechdihedral.core.task_model import TaskModel
from mechdihedral.errors import InputError, NotFinite, Stale, require_choice
from mechdihedral.groups import Group

ELEMENT_AXES = {"W_E": -2, "W_U": -1, "b_U": -1}  # in TransformerLens's layout
CLASS_WEIGHTS = ("W_U", "b_U")  # whose element axis runs over the classes, and not the tokens
INNER_WEIGHTS = ("W_", "b_")  # its other weights have no element axis, whatever their sizes happen to be


@dataclass(frozen=True, kw_only=True)
class HookTarget:
    """A hook, whose value is a function of the inputs.

    Attributes:
        name: Its key in `hook_dict`.
        positions: How many token positions it has.
        heads: How many heads, or None if it has no axis for them.
    """

    name: str
    positions: int
    heads: int | None

    def arrange(self, values: Float[Tensor, "row ..."]) -> Float[Tensor, "row position head feature"]:
        """A view of the values that a `Reader` gives for every position. A missing axis gets length 1."""
        if values.dim() == 2:
            values = values.unsqueeze(1)
        if self.heads is None:
            values = values.unsqueeze(2)
        return values

    def require_place(self, position: int | None, head: int | None) -> None:
        """Check a choice of position and head, where None means all.

        Raises:
            InputError: If the hook has no such position or head.
        """
        if position is not None and position not in range(-self.positions, self.positions):
            raise InputError(f"There is no position {position!r}: {self.name} has 0 to {self.positions - 1}.")
        if head is not None and self.heads is None:
            raise InputError(f"{self.name} has no heads; those of a block are in attn.hook_z.")
        if head is not None and head not in range(self.heads or 0):
            raise InputError(f"There is no head {head!r}: {self.name} has {self.heads}, counted from 0.")


@dataclass(frozen=True, kw_only=True)
class WeightTarget:
    """A weight with an element axis.

    Attributes:
        name: Its key in `stored()`.
        axis: The one that runs over the elements.
        spare_rows: How many entries follow the elements on that axis, such as that of "=".
        per_factor: Whether the first axis runs over the factors, as in an MLP's W_E.
    """

    name: str
    axis: int
    spare_rows: int
    per_factor: bool

    def read(self, model: TaskModel) -> Float[Tensor, "element ..."]:
        """A copy of the weight's entries for the elements, with that axis first."""
        return self._live(model)[self._entries(model)]

    def write(self, model: TaskModel, values: Float[Tensor, "element ..."]) -> None:
        """Replace the entries that `read` gives."""
        live = self._live(model)
        live[self._entries(model)] = values.to(live)

    def _live(self, model: TaskModel) -> Float[Tensor, "token ..."]:
        return model.stored()[self.name].detach().movedim(self.axis, 0)

    def _entries(self, model: TaskModel) -> tuple[Tensor, ...]:
        """Where the elements lie in `_live`. In a view they are not the first entries, nor in order."""
        if not self.per_factor:
            factor = None if self.name.endswith(CLASS_WEIGHTS) else 0
            return (torch.tensor(model.placed(factor)),)
        factors = range(model.task.length)
        tokens = torch.stack([torch.tensor(model.placed(factor)) for factor in factors], dim=1)
        return tokens, torch.tensor(factors)


def find_target(reader: Reader, name: str, axis: int | None = None) -> HookTarget | WeightTarget:
    """Look up a hook or a weight.

    Args:
        reader: Of the model.
        name: In full, or an ending that only one has, such as "hook_z", "resid_post" or "W_E"; or "logits".
        axis: A weight's element axis, where neither its name nor its shape tells.

    Raises:
        InputError: If the name fits nothing or several things, or what it names has no elements.
    """
    model = reader.model
    found = names.LOGITS if name == "logits" else full_name(name, [*model.hook_dict, *model.stored()])
    if found not in model.hook_dict:
        return _weight(model, found, axis)
    if axis is not None:
        raise InputError(f"axis= is for weights and tensors; the hook {found} is a function of the inputs.")
    return _hook(reader, found)


def full_name(name: str, known: Sequence[str]) -> str:
    """The one of some hooks or weights that has this name, or ends with it.

    Raises:
        InputError: If none does, or several do.
    """
    if name in known:
        return name
    endings = (f".{name}", f".hook_{name}")
    matches = [each for each in known if f".{each}".endswith(endings)]
    if len(matches) > 1:
        raise InputError(f"{name!r} could be {' or '.join(matches)}; give the name in full.")
    if not matches:
        require_choice("hook or weight", name, known)
    return matches[0]


def _hook(reader: Reader, name: str) -> HookTarget:
    no_activations = InputError(f"{name} holds no activations; name a hook such as hook_embed.")
    if name == reader.model.tokens_hook:
        raise no_activations
    tokens = reader.task.tokens[:1]
    try:
        (value,) = run(reader.model, [name], tokens, position=None)
    except (NotFinite, Stale):
        raise
    except ValueError:  # TransformerLens 3 passes such a hook by, and 4 refuses to listen to it
        raise InputError(f"The model does not run {name}; its settings leave it off, or it was replaced.") from None
    if not value.is_floating_point() or value.dim() > 4:
        raise no_activations
    if name.endswith("hook_attn_scores"):
        pattern = name.replace("hook_attn_scores", "hook_pattern")
        if torch.equal(value, run(reader.model, [pattern], tokens, position=None)[0]):
            raise InputError(f"This TransformerLens shows the pattern at {name}, and not the scores; use {pattern}.")
    return HookTarget(
        name=name,
        positions=value.shape[1] if value.dim() > 2 else 1,
        heads=value.shape[2] if value.dim() == 4 else None,
    )


def _weight(model: TaskModel, name: str, axis: int | None) -> WeightTarget:
    if getattr(model, "own_numbering", False):
        raise InputError(f"This module numbers the elements in its own way, so {name} cannot be read; name a hook.")
    weight = model.stored()[name]
    group = model.task.group
    leaf = name.rpartition(".")[2]
    if axis is None and leaf in ELEMENT_AXES and weight.shape[ELEMENT_AXES[leaf]] >= group.order:
        axis = ELEMENT_AXES[leaf]
    if axis is None and leaf.startswith(INNER_WEIGHTS) and leaf not in ELEMENT_AXES:
        raise InputError(f"{name} has no element axis; name a hook after it, or give axis= if it does have one.")
    axis = element_axis(name, weight.shape, group, axis)
    per_factor = leaf == "W_E" and weight.shape[:axis] == (model.whole.task.length,)
    if not per_factor and not _has_one_numbering(model, leaf):
        raise InputError(
            f"A token of {model.task} stands for another element at each place, so {name} cannot be read; name a hook."
        )
    if weight.shape[axis] < model.whole.task.order:
        raise InputError(f"Axis {axis} of {name} is too short for the tokens of {model.whole.task}; name a hook.")
    spare_rows = weight.shape[axis] - model.whole.task.order
    return WeightTarget(name=name, axis=axis, spare_rows=spare_rows, per_factor=per_factor)


def _has_one_numbering(model: TaskModel, leaf: str) -> bool:
    """Whether it makes no odds which place's elements a weight's entries are taken for. Inverses share their irreps."""
    if leaf in CLASS_WEIGHTS:
        return True
    places = [0, 1] if leaf == "W_E" else [0, 1, None]
    first, *others = (model.placed(place) for place in places)
    inverse = model.task.group.inverse
    return all(np.array_equal(first, other) or np.array_equal(first, other[inverse]) for other in others)


def element_axis(what: str, shape: tuple[int, ...], group: Group, axis: int | None, also: int | None = None) -> int:
    """The axis of a tensor whose first |G| entries are the elements.

    Args:
        what: The tensor, for messages.
        shape: Its sizes.
        group: Whose elements they are.
        axis: The user's choice. By default the one axis of length |G|, or |G| + 1 with "=".
        also: Another length that fits.

    Raises:
        InputError: If no axis fits, or several do.
    """
    described = f"{what} has shape {list(shape)}, and {group.name} has {group.order} elements"
    if axis is not None:
        if axis not in range(-len(shape), len(shape)) or shape[axis] < group.order:
            raise InputError(f"{described}, so axis {axis!r} cannot run over them.")
        return axis % len(shape)
    fitting = [place for place, size in enumerate(shape) if size in (group.order, group.order + 1, also)]
    if not fitting:
        raise InputError(f"{described}; check the group, or give axis= if spare tokens follow the elements.")
    if len(fitting) > 1:
        raise InputError(f"{described}; say which axis runs over them, with axis={fitting[0]} or axis={fitting[1]}.")
    return fitting[0]
