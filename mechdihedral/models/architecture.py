"""The settings that decide a model's shape and function."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import torch
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.models.design import Design, find_design, kinds
from mechdihedral.options.architecture import Activation as Activation
from mechdihedral.options.architecture import ArchitectureSettings
from mechdihedral.options.architecture import Normalization as Normalization

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "quadratic": torch.square,
    "gelu": torch.nn.functional.gelu,
    "gelu_new": partial(torch.nn.functional.gelu, approximate="tanh"),
    "silu": torch.nn.functional.silu,
    "tanh": torch.tanh,
}

SHARED_SETTINGS = ("kind", "layers", "width", "d_model", "heads", "activation")  # accepted for every kind


@dataclass(frozen=True)
class Architecture(ArchitectureSettings):
    """A kind of model, and its settings. The defaults are the paper's.

    `kind` is "mlp", "transformer", "rnn", or a name given to `register`. The other fields are the options of `train`
    that shape a model, which docs/training.md lists.

    Raises:
        InputError: If a setting is out of range, or is one that the kind does not have.

    Example:
        >>> import mechdihedral as md
        >>> print(md.models.Architecture("transformer", layers=2, activation="gelu"))
        2-layer gelu transformer
    """

    def __post_init__(self) -> None:
        design = self.design
        super().__post_init__()
        if self.attention_scale == 0:
            raise InputError("attention_scale divides the scores, so it cannot be 0; 1 leaves them as they are.")
        self._refuse_foreign_settings()
        design.check()
        if "d_head" in design.settings and self.d_head is None and self.d_model % self.heads:
            raise InputError(f"d_model ({self.d_model}) must be a multiple of heads ({self.heads}).")

    def _refuse_foreign_settings(self) -> None:
        for name in self.changed():
            if name in SHARED_SETTINGS or name in self.design.settings:
                continue
            owners = " or ".join(kind for kind in kinds() if name in find_design(kind).settings)
            raise InputError(f"The {self.design.name} has no {name}; leave it out, or use the architecture {owners}.")

    def changed(self) -> list[str]:
        """The names of the settings that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    @property
    def design(self) -> Design:
        """Everything that is particular to the kind."""
        return find_design(self.kind)(self)

    @property
    def n_layers(self) -> int:
        """The layers of neurons."""
        return self.design.n_layers

    @property
    def is_one_layer_relu_mlp(self) -> bool:
        """Whether this is an MLP with one layer of ReLUs, in any size."""
        return self.kind == "mlp" and self.layers == 1 and self.activation == "relu"

    @property
    def attends(self) -> bool:
        """Whether the model has attention."""
        return self.design.attends

    @property
    def recurrent(self) -> bool:
        """Whether the neurons feed themselves from one position to the next."""
        return self.design.recurrent

    @property
    def head_width(self) -> int:
        """The width of an attention head."""
        return self.d_head or self.d_model // self.heads

    def __str__(self) -> str:
        return self.design.describe()
