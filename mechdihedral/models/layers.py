"""The parts that hooked models are made of. Their weights are filled in by `build`."""

from typing import TYPE_CHECKING, ClassVar

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.models.architecture import ACTIVATIONS, Activation
from mechdihedral.models.design import Layout, Weight

if TYPE_CHECKING:
    from transformer_lens.hook_points import HookPoint


def unfilled(*shape: int) -> nn.Parameter:
    """Make a parameter for a design's module.

    Args:
        *shape: Its sizes, as in the design's layout.

    Returns:
        A parameter with no values yet. `build` fills them in.
    """
    return nn.Parameter(torch.empty(shape))


def hook_point() -> "HookPoint":
    """A new hook point. TransformerLens takes seconds to import, so it waits until a model is really built."""
    from transformer_lens.hook_points import HookPoint

    return HookPoint()


def he_std(fan_in: int) -> float:
    """He's initial standard deviation, which keeps the variance steady through ReLU layers.

    Args:
        fan_in: The inputs of a neuron.

    Returns:
        √(2 / fan_in).
    """
    return (2 / fan_in) ** 0.5


def dense_layout(module: str, suffix: str, fan_in: int, fan_out: int, std: float | None = None) -> Layout:
    """The layout of a matrix and of its bias, which starts at zero.

    Args:
        module: Where they are, such as "blocks.0.mlp".
        suffix: "in" names them W_in and b_in.
        fan_in: The matrix's rows.
        fan_out: Its columns.
        std: Its initial standard deviation. The default is `he_std`.

    Returns:
        The two entries.
    """
    if std is None:
        std = he_std(fan_in)
    return {
        f"{module}.W_{suffix}": Weight((fan_in, fan_out), std),
        f"{module}.b_{suffix}": Weight((fan_out,), 0.0),
    }


def look_up(
    vectors: Float[Tensor, "*factor token model"], tokens: Int[Tensor, "row position"]
) -> Float[Tensor, "row position model"]:
    """Each token's vector. Where every factor has an embedding, it comes from that of the token's position."""
    if vectors.dim() == 2:
        return nn.functional.embedding(tokens, vectors)
    return vectors[torch.arange(tokens.shape[-1], device=tokens.device), tokens]


class Embedding(nn.Module):
    """`W_E`, of a shape that `look_up` takes."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.W_E = unfilled(*shape)

    def forward(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row position model"]:
        """Each token's vector."""
        return look_up(self.W_E, tokens)


class Dense(nn.Module):
    """A layer of neurons, with `W_in`, `b_in`, and a hook on each side of its activation.

    Args:
        fan_in: The width of its input.
        width: Its neurons.
        activation: By name.

    Attributes:
        carried: In a recurrent layer, the hook points of all that one position hands to the next.
    """

    carried: ClassVar[tuple[str, ...]] = ()

    def __init__(self, fan_in: int, width: int, activation: Activation) -> None:
        super().__init__()
        self.W_in = unfilled(fan_in, width)
        self.b_in = unfilled(width)
        self.act_fn = ACTIVATIONS[activation]
        self.hook_pre = hook_point()
        self.hook_post = hook_point()

    @property
    def incoming(self) -> Float[Tensor, "input _"]:
        """The weights by which it reads its input."""
        return self.W_in

    def drive(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        """The preactivations, before any hook."""
        return nn.functional.linear(inputs, self.W_in.T, self.b_in)

    def fire(self, pre: Float[Tensor, "row position neuron"]) -> Float[Tensor, "row position neuron"]:
        """The activations, by way of both hooks."""
        post = self.act_fn(self.hook_pre(pre))
        return self.hook_post(post)

    def forward(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        """The activations of some inputs."""
        return self.fire(self.drive(inputs))


class Unembed(nn.Module):
    """The linear map to the logits, with `W_U`, `b_U` and a hook after it."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.W_U = unfilled(width, classes)
        self.b_U = unfilled(classes)
        self.hook_out = hook_point()

    def forward(self, post: Float[Tensor, "row position neuron"]) -> Float[Tensor, "row position answer"]:
        """The logits."""
        logits = nn.functional.linear(post, self.W_U.T, self.b_U)
        return self.hook_out(logits)
