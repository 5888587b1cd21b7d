"""An architecture's sizes, and the names, shapes and initial values of its weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isfinite, prod

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.errors import InputError, require_choice
from mechdihedral.tasks import Task, seeded

KINDS = ("mlp", "transformer", "rnn")
ACTIVATIONS: dict[str, Callable] = {
    "relu": torch.relu,
    "quadratic": torch.square,
    "gelu": torch.nn.functional.gelu,
    "gelu_new": partial(torch.nn.functional.gelu, approximate="tanh"),
    "silu": torch.nn.functional.silu,
}
NORMALIZATIONS = ("LN", "RMS", "LNPre", "RMSPre")
LIMITS = {"layers": 16, "mlp_layers": 16, "width": 8192, "d_model": 4096, "heads": 64}
MAX_WEIGHTS = 100_000_000

Weights = dict[str, Float[Tensor, "..."]]


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's."""

    kind: str = "mlp"
    layers: int = 1  # hidden layers, or a transformer's blocks
    width: int = 512  # neurons in a layer
    d_model: int = 128  # the width of an embedding
    activation: str = "relu"
    heads: int = 4
    mlp_layers: int = 1  # the authors' deep transformer: this many MLP layers inside its single block
    # These three, and gelu, occur in other people's transformers; `train` does not offer them.
    d_head: int | None = None
    normalization: str | None = None  # "LN" or "RMS"; "LNPre" and "RMSPre" have no weights
    equals_token: bool = False  # the model adds the token |G| after the factors
    attention_mix: float | None = None  # c: the pattern is c·softmax + (1 − c), never masked (Zhong et al.)
    bidirectional: bool = False  # no causal mask
    attention_scale: float | None = None  # what the scores are divided by; None is √d_head
    norm_epsilon: float = 1e-5

    def __post_init__(self) -> None:
        require_choice("architecture", self.kind, KINDS)
        require_choice("activation", self.activation, ACTIVATIONS)
        if self.normalization is not None:
            require_choice("normalization", self.normalization, NORMALIZATIONS)
        for name in ("attention_mix", "attention_scale", "norm_epsilon"):
            number = getattr(self, name)
            if number is not None and not (isinstance(number, int | float) and isfinite(number)):
                raise InputError(f"{name} must be a finite number, not {number!r}.")
        for name, limit in LIMITS.items():
            value = getattr(self, name)
            if not isinstance(value, int) or not 1 <= value <= limit:
                raise InputError(f"{name} must be a whole number from 1 to {limit}, not {value!r}.")
        if self.mlp_layers > 1 and (self.kind != "transformer" or self.layers > 1):
            raise InputError("mlp_layers is for a transformer of one block; for other models use layers.")
        if self.kind == "transformer" and not self.d_head and self.d_model % self.heads:
            raise InputError(f"d_model ({self.d_model}) must be a multiple of heads ({self.heads}).")

    @property
    def n_layers(self) -> int:
        """The layers of neurons."""
        return self.layers * self.mlp_layers

    @property
    def head_width(self) -> int:
        return self.d_head or self.d_model // self.heads

    def __str__(self) -> str:
        kind = self.kind if self.kind == "transformer" else self.kind.upper()
        depth = f"{self.layers}-layer " if self.layers > 1 else ""
        activation = "" if self.activation == "relu" else f"{self.activation} "
        inner = f" with {self.mlp_layers} MLP layers" if self.mlp_layers > 1 else ""
        return depth + activation + kind + inner


Layout = dict[str, tuple[tuple[int, ...], float]]


def layout(task: Task, architecture: Architecture) -> Layout:
    """Each weight's name, shape and initial standard deviation."""
    if architecture.kind == "transformer":
        return _transformer_layout(task, architecture)
    d_model, width, recurrent = architecture.d_model, architecture.width, architecture.kind == "rnn"
    embedding = (task.order, d_model) if recurrent else (task.length, task.order, d_model)
    entries: Layout = {"embed.W_E": (embedding, _he(task.order))}
    fan_in = d_model if recurrent else task.length * d_model
    for layer in range(architecture.layers):
        entries |= _dense(f"blocks.{layer}.mlp", "in", fan_in, width, _he(fan_in))
        if recurrent:
            entries[f"blocks.{layer}.mlp.W_rec"] = ((width, width), width**-0.5)
        fan_in = width
    return entries | _dense("unembed", "U", width, task.order, _he(width))


def _transformer_layout(task: Task, architecture: Architecture) -> Layout:
    d_model, width, heads = architecture.d_model, architecture.width, architecture.heads
    d_head, std, extra = architecture.head_width, d_model**-0.5, architecture.equals_token
    entries: Layout = {"embed.W_E": ((task.order + extra, d_model), std)}
    entries["pos_embed.W_pos"] = ((task.length + extra, d_model), std)
    norms = ["ln_final", *(f"blocks.{block}.ln{i}" for block in range(architecture.layers) for i in (1, 2))]
    for leaf in {"LN": "wb", "RMS": "w"}.get(architecture.normalization or "", ""):
        entries |= {f"{norm}.{leaf}": ((d_model,), 1.0) for norm in norms}
    for block in range(architecture.layers):
        attention, mlp = f"blocks.{block}.attn", f"blocks.{block}.mlp"
        for part in "QKV":
            entries[f"{attention}.W_{part}"] = ((heads, d_model, d_head), std)
            entries[f"{attention}.b_{part}"] = ((heads, d_head), 0.0)
        entries |= {
            f"{attention}.W_O": ((heads, d_head, d_model), std),
            f"{attention}.b_O": ((d_model,), 0.0),
        }
        entries |= _dense(mlp, "in", d_model, width, width**-0.5)
        for deeper in range(architecture.mlp_layers - 1):
            entries |= _dense(f"{mlp}.deeper.{deeper}", "in", width, width, width**-0.5)
        entries |= _dense(mlp, "out", width, d_model, std)
    return entries | _dense("unembed", "U", d_model, task.order, task.order**-0.5)


def _he(fan_in: int) -> float:
    return (2 / fan_in) ** 0.5


def _dense(module: str, suffix: str, fan_in: int, fan_out: int, std: float) -> Layout:
    return {f"{module}.W_{suffix}": ((fan_in, fan_out), std), f"{module}.b_{suffix}": ((fan_out,), 0.0)}


def count_weights(task: Task, architecture: Architecture) -> int:
    return sum(prod(shape) for shape, _ in layout(task, architecture).values())


def initial_weights(task: Task, architecture: Architecture, seed: int, attempt: int = 0) -> Weights:
    """The paper's initialisation, the same on every device and under every TransformerLens."""
    if (count := count_weights(task, architecture)) > MAX_WEIGHTS:
        raise InputError(f"That {architecture} has {count:,} weights; the limit is {MAX_WEIGHTS:,}. Make it smaller.")
    stream = seeded(seed, "weights" + "+" * attempt)
    return {
        name: torch.from_numpy(stream.standard_normal(shape, dtype=np.float32)) * std
        for name, (shape, std) in layout(task, architecture).items()
    }
