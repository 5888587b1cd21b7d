"""What an architecture declares, and the register of architectures by name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.errors import InputError, require_choice
from mechdihedral.tasks import Running, Task

if TYPE_CHECKING:
    from mechdihedral.models.architecture import Architecture
    from mechdihedral.models.model import Model


class Weight(NamedTuple):
    """A weight's shape, and the standard deviation of the normal distribution that it starts from."""

    shape: tuple[int, ...]
    std: float


Layout = dict[str, Weight]
Weights = dict[str, Float[Tensor, "..."]]


class Design(ABC):
    """One kind of architecture. A subclass gives `layout` and `build`, and names itself with `register`.

    Attributes:
        architecture: The sizes and settings that were asked for.
        settings: The fields of `Architecture` that this kind honours, besides layers, width, d_model, heads and
            activation. Asking for any other is refused.
        attends: Whether it has attention. The recipes then treat it as a transformer.
        recurrent: Whether its neurons feed themselves from one position to the next.
    """

    settings: ClassVar[tuple[str, ...]] = ()
    attends: ClassVar[bool] = False
    recurrent: ClassVar[bool] = False

    def __init__(self, architecture: "Architecture") -> None:
        self.architecture = architecture

    @abstractmethod
    def layout(self, task: Task) -> Layout:
        """Each weight, under its name in the model's `stored()`. Files use these names too."""

    @abstractmethod
    def build(self, task: Task) -> "Model":
        """The hooked module, on the CPU. Its weights are filled in afterwards."""

    def check(self) -> None:  # noqa: B027  (optional)
        """Raise `InputError` if the settings do not fit together."""

    def check_task(self, task: Task) -> None:
        """Raise `InputError` if the model could not answer the task. Running products need an answer at each token."""
        if not isinstance(task, Running):
            return
        if not (self.recurrent or self.attends):
            raise InputError(
                f"The {self.name} takes a fixed number of factors. For running products, use the architecture "
                "rnn, gru, lstm, linear_rnn or transformer."
            )
        for name in self.architecture.changed():
            if name in ("bidirectional", "attention_mix"):
                raise InputError(f"With {name}, a position would see the later tokens of a running product; omit it.")
            if name in ("equals_token", "separate_embeddings"):
                raise InputError(f"{name} is for a fixed number of factors; leave it out for running products.")

    @property
    def name(self) -> str:
        """What titles call this kind."""
        return self.architecture.kind

    @property
    def n_layers(self) -> int:
        """The layers of neurons."""
        return self.architecture.layers

    def fan_ins(self, first: int) -> list[int]:
        """The inputs of each layer, where the first has so many and each other reads the one before."""
        return [first] + [self.architecture.width] * (self.n_layers - 1)

    def describe(self) -> str:
        """A few words for a title, such as "2-layer quadratic MLP"."""
        words = []
        if self.architecture.layers > 1:
            words.append(f"{self.architecture.layers}-layer")
        if self.architecture.activation != "relu":
            words.append(self.architecture.activation)
        return " ".join([*words, self.name])

    def initial_weights(self, task: Task, random: np.random.Generator) -> Weights:
        """Draw each weight of the layout in turn. A run repeats only if `random` is the one source of chance."""
        weights = {}
        for name, (shape, std) in self.layout(task).items():
            draws = random.standard_normal(shape, dtype=np.float32)
            weights[name] = torch.from_numpy(draws) * std
        return weights

    def recipe_changes(self, task: Task, recipe: dict[str, Any]) -> dict[str, Any]:
        """What this kind needs changed in a named recipe. The user's own options are applied afterwards.

        Args:
            task: What is to be learned.
            recipe: The recipe's settings for that task, with its name under "name".

        Returns:
            New values for some of the settings.
        """
        return {}

    def is_inner(self, weight: str) -> bool:
        """Whether the weight of that name learns at a recipe's `inner_rate`."""
        return False

    def work(self, task: Task) -> float:
        """Roughly the multiply-adds of one input's forward pass, for estimates of time."""
        return sum(prod(shape) for shape, _ in self.layout(task).values())


_DESIGNS: dict[str, type[Design]] = {}

SomeDesign = TypeVar("SomeDesign", bound=type[Design])


def register(kind: str) -> Callable[[SomeDesign], SomeDesign]:
    """Make a `Design` known by name, to `train`, `load`, the command line and sweeps.

    Args:
        kind: The name, as in `md.train(task, kind)`. A checkpoint stores it, and no code.

    Returns:
        A decorator for the class. examples/architecture.py shows it in use.

    Raises:
        InputError: If the name would not suit a file name, or belongs to another design.
    """
    if not isinstance(kind, str) or not re.fullmatch(r"[A-Za-z][\w-]*", kind):
        raise InputError(f'Name an architecture with letters, digits, - and _, as in @register("mine"), not {kind!r}.')

    def add(design: SomeDesign) -> SomeDesign:
        earlier = _DESIGNS.get(kind)
        if earlier is not None and not _is_redefinition(design, earlier):
            raise InputError(f"The architecture {kind!r} is already {earlier.__name__}; choose another name.")
        _DESIGNS[kind] = design
        return design

    return add


def _is_redefinition(design: type[Design], earlier: type[Design]) -> bool:
    """Whether a user's class is being defined again, as when a notebook's cell is run twice."""
    built_in = earlier.__module__.startswith("mechdihedral.")
    return design.__qualname__ == earlier.__qualname__ and not built_in


def kinds() -> tuple[str, ...]:
    """The names of the registered architectures."""
    return tuple(_DESIGNS)


def find_design(kind: str) -> type[Design]:
    """The design registered as `kind`. Nothing is imported to find it.

    Raises:
        InputError: If there is none.
    """
    try:
        require_choice("architecture", kind, _DESIGNS)
    except InputError as error:
        raise InputError(f"{error} For any other, first import the file that registers it (--plugin FILE).") from None
    return _DESIGNS[kind]
