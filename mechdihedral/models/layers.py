"""The parts that the hooked models are made of. Their weights are filled in by `build`."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

from mechdihedral.models.architecture import ACTIVATIONS


def unfilled(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


class Neurons(nn.Module):
    """A dense layer with hooks on both sides of its activation."""

    def __init__(self, fan_in: int, width: int, activation: str) -> None:
        super().__init__()
        self.W_in, self.b_in = unfilled(fan_in, width), unfilled(width)
        self.act_fn = ACTIVATIONS[activation]
        self.hook_pre, self.hook_post = HookPoint(), HookPoint()

    def drive(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        return nn.functional.linear(inputs, self.W_in.T, self.b_in)

    def fire(self, pre: Float[Tensor, "row position neuron"]) -> Float[Tensor, "row position neuron"]:
        return self.hook_post(self.act_fn(self.hook_pre(pre)))

    def forward(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        return self.fire(self.drive(inputs))


class RecurrentNeurons(Neurons):
    """An Elman layer. Its hooks see all positions at once, as in the other architectures.

    An edit at one position must reach the next, so the hooks run once a position, each time with one more
    position filled in. A cache keeps the last call, which is complete.
    """

    def __init__(self, fan_in: int, width: int, activation: str) -> None:
        super().__init__(fan_in, width, activation)
        self.W_rec = unfilled(width, width)

    def forward(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        steps = list(self.drive(inputs).unbind(dim=1))
        for position in range(1, len(steps)):
            steps[position] = steps[position] + self.fire(torch.stack(steps, dim=1))[:, position - 1] @ self.W_rec
        return self.fire(torch.stack(steps, dim=1))


class Unembed(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.W_U, self.b_U = unfilled(width, classes), unfilled(classes)
        self.hook_out = HookPoint()

    def forward(self, post: Float[Tensor, "row position neuron"]) -> Float[Tensor, "row position answer"]:
        return self.hook_out(nn.functional.linear(post, self.W_U.T, self.b_U))
