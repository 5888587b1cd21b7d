"""The options of `train`: their types, for editors and mypy, and one table of them for commands and sweeps.

Their defaults are those of `Architecture` and of the recipe. This module does not import torch, so that `--help`
stays quick.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

from mechdihedral.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from mechdihedral.models import Activation, Normalization
    from mechdihedral.tasks.masks import TrainMask
    from mechdihedral.training.callbacks import Callback
    from mechdihedral.training.optimizers import OptimizerName
    from mechdihedral.training.recipe import BackendChoice, Goal, Precision, Schedule

CHECKPOINT_SECONDS = 30.0  # the most work that a kill loses; a checkpoint takes a fraction of a second


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(text)
    return text.lower() == "true"


def _name_or_none(text: str) -> str | None:
    return None if text.lower() == "none" else text


def _batch_size(text: str) -> int | str:
    return "full" if text.lower() == "full" else int(text)


def _count_or_steps(text: str) -> int | list[int]:
    if "," not in text:
        return int(text)
    return [int(step) for step in text.split(",") if step.strip()]


@dataclass(frozen=True)
class Option:
    """How one option is written on the command line and in a sweep file.

    Attributes:
        help: What it means.
        convert: Makes its value from text, or raises `ValueError`.
        metavar: Stands for its value in the help.
        alias: A second flag.
        is_axis: Whether a sweep takes a list as several values to try. Otherwise a list is one value.
        names_file: Whether its value, as text, is a path. "module:function" is not one.
    """

    help: str
    convert: Callable[[str], object] = str
    metavar: str = "NAME"
    alias: str | None = None
    is_axis: bool = True
    names_file: bool = False

    @property
    def is_switch(self) -> bool:
        """Whether it is on or off."""
        return self.convert is _boolean

    def flags(self, name: str) -> tuple[str, ...]:
        """Its flags, given its name in `OPTIONS`."""
        flag = "--" + name.replace("_", "-")
        if self.is_switch:  # a recipe may turn it on
            flag += "/--no-" + flag.removeprefix("--")
        return (flag,) if self.alias is None else (flag, self.alias)

    def read(self, text: str) -> object:
        """Its value, from what was typed.

        Raises:
            InputError: If the text is not of its kind.
        """
        try:
            return self.convert(text.strip())
        except ValueError:
            raise InputError(f"Cannot read {text!r}; expected {self.metavar}.") from None

    def relative_to(self, value: object, folder: Path) -> object:
        """A value from a sweep file in `folder`, with any path in it taken from there."""
        if not self.names_file or not isinstance(value, str):
            return value
        names_module = re.fullmatch(r"[\w.]+:\w+", value) and ".py:" not in value
        return value if names_module else str(folder / Path(value).expanduser())


def _count(help: str) -> Option:
    return Option(help, int, "INTEGER")


def _number(help: str, alias: str | None = None) -> Option:
    return Option(help, float, "NUMBER", alias)


def _switch(help: str) -> Option:
    return Option(help, _boolean, "true|false")


class ArchitectureOptions(TypedDict, total=False):
    """The fields of `models.Architecture`. None keeps a default."""

    layers: Annotated[int | None, _count("Hidden layers, or a transformer's blocks. Default: 1.")]
    mlp_layers: Annotated[int | None, _count("MLP layers inside a transformer's one block. Default: 1.")]
    width: Annotated[int | None, _count("Neurons in a layer. Default: 512.")]
    d_model: Annotated[int | None, _count("The width of an embedding. Default: 128.")]
    heads: Annotated[int | None, _count("A transformer's heads in each block. Default: 4.")]
    activation: Annotated["Activation | None", Option("relu (the default), quadratic, gelu, gelu_new, silu or tanh.")]
    d_head: Annotated[int | None, _count("The width of a head. Default: d_model / heads.")]
    normalization: Annotated[
        "Normalization | None", Option("A transformer's: LN, RMS, LNPre, RMSPre or none (the default).", _name_or_none)
    ]
    norm_epsilon: Annotated[float | None, _number("What a normalization adds to the variance. Default: 1e-5.")]
    equals_token: Annotated[bool | None, _switch('Give a transformer an "=" token after the factors.')]
    attention_only: Annotated[bool | None, _switch("Leave the MLPs out of a transformer.")]
    bidirectional: Annotated[bool | None, _switch("Let a transformer attend to later positions too.")]
    attention_mix: Annotated[float | None, _number("c, to make the attention pattern c·softmax + (1 − c).")]
    attention_scale: Annotated[float | None, _number("What the attention scores are divided by. Default: √d_head.")]


class RecipeOptions(TypedDict, total=False):
    """The fields of `training.Recipe`, and `epochs`. None keeps the recipe's own value."""

    epochs: Annotated[int | None, _count("Train for just this long, in one round.")]
    steps: Annotated[int | None, _count("The same, in optimiser steps.")]
    batch_size: Annotated[
        int | Literal["full"] | None,
        Option("Rows in a step; full is all the training rows.", _batch_size, "INTEGER|full"),
    ]
    optimizer: Annotated["OptimizerName | None", Option("adam (the default), adamw or sgd.")]
    learning_rate: Annotated[float | None, _number("The rate at the schedule's peak.", alias="--lr")]
    penalty: Annotated[float | None, _number("λ of the term λ·Σθ² in the loss.")]
    weight_decay: Annotated[float | None, _number("As in torch.optim. It takes the place of the recipe's penalty.")]
    momentum: Annotated[float | None, _number("SGD's momentum, or Adam's β₁. Default: 0.9.")]
    beta2: Annotated[float | None, _number("Adam's β₂.")]
    schedule: Annotated["Schedule | None", Option("constant, trapezoid or cosine.")]
    search: Annotated[float | None, _number("The first part of a round, with no penalty and a lower rate.")]
    penalty_ramp: Annotated[float | None, _number("The part of a round over which the penalty rises from zero.")]
    curriculum: Annotated[float | None, _number("The part of a round that favours rows with identity factors.")]
    separate_neurons: Annotated[bool | None, _switch("In a mixture with shared tokens, give each neuron one group.")]
    inner_rate: Annotated[float | None, _number("The relative rate of a transformer's attention matrices and W_out.")]
    rounds: Annotated[int | None, _count("The most rounds that a run may take to meet its goal.")]
    goal: Annotated["Goal | None", Option("train or none; test, accuracy and fits look at the test rows.")]
    settle: Annotated[int | None, _count("The steps that the goal test goes on for, once the test rows are solved.")]
    evenness: Annotated[
        float | None, _number("The training margins' mean over their spread that the goal train needs.")
    ]
    train_fraction: Annotated[float | None, _number("The part of the table to train on. Default: 0.9.")]
    train_mask: Annotated[
        "TrainMask | None", Option("The training rows: a boolean for each row.", metavar="FILE.npy", names_file=True)
    ]
    retire_below: Annotated[float | None, _number("Drop collapsed neurons below this strength; 0 keeps all.")]
    matmul_precision: Annotated["Precision | None", Option("highest, high or medium, as in torch.")]
    precise_loss: Annotated[bool | None, _switch("Keep the loss and its gradient accurate below 1e-7.")]
    backend: Annotated["BackendChoice | None", Option("auto (the default), tuned or autograd.")]
    snapshots: Annotated[
        "int | Sequence[int] | np.ndarray | None",
        Option(
            "Keep the weights this many times, or at steps such as 0,50,600.",
            _count_or_steps,
            "COUNT|A,B,...",
            is_axis=False,
        ),
    ]
    record_every: Annotated[int | None, _count("Steps between the history's points. Default: about 25 points a round.")]
    callback: Annotated[
        "Callback | str | None",
        Option(
            "Called at each point of the history; True stops the run.",
            metavar="FILE.py:FUNCTION",
            is_axis=False,
            names_file=True,
        ),
    ]


class TrainOptions(ArchitectureOptions, RecipeOptions, total=False):
    """Everything that decides a run, besides its task, kind of architecture, recipe, seed and device."""


OPTIONS: dict[str, Option] = {name: hint.__metadata__[0] for name, hint in TrainOptions.__annotations__.items()}
