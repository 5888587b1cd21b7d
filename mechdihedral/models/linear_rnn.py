"""A linear RNN whose step is a product of Householder matrices, as in Siems et al.'s DeltaProduct."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from mechdihedral.core.recurrence import See, Values, unroll
from mechdihedral.models.architecture import Architecture
from mechdihedral.models.design import Design, Layout, Weight, register
from mechdihedral.models.layers import Dense, Embedding, dense_layout, he_std, hook_point, unfilled
from mechdihedral.models.model import Model
from mechdihedral.tasks import Task


class Householder(Dense):
    """A state that each token multiplies by matrices I − β·k·kᵀ, and a layer of neurons that reads it.

    The token gives each unit vector k, and each β between 0 and 2, where the matrix is a reflection. Every head has a
    state of its own, and `hook_state` shows them side by side. The neurons see each scaled to unit length.
    """

    carried = ("hook_state",)

    def __init__(self, fan_in: int, architecture: Architecture) -> None:
        size = architecture.heads * architecture.head_width
        super().__init__(size, architecture.width, architecture.activation)
        self.heads = architecture.heads
        self.reflections = architecture.reflections
        self.start = unfilled(size)
        self.W_keys = unfilled(fan_in, self.reflections * size)
        self.W_betas = unfilled(fan_in, self.reflections * self.heads)
        self.b_betas = unfilled(self.reflections * self.heads)
        self.hook_state = hook_point()

    @property
    def incoming(self) -> Float[Tensor, "input _"]:
        """The weights to the keys."""
        return self.W_keys

    def forward(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        """The activations at each position."""
        states = unroll(self.step, inputs.unbind(dim=1), {"hook_state": self.hook_state})["hook_state"]
        by_head = rearrange(states, "row position (head size) -> row position head size", head=self.heads)
        return super().forward(nn.functional.normalize(by_head, dim=-1).flatten(2))

    def step(self, given: Float[Tensor, "row input"], previous: Values, see: See) -> None:
        """Compute one position, as `unroll` asks."""
        rows = len(given)
        keys = (given @ self.W_keys).view(rows, self.reflections, self.heads, -1)
        betas = 2 * torch.addmm(self.b_betas, given, self.W_betas).sigmoid().view(rows, self.reflections, -1, 1)
        state = previous["hook_state"] if previous else self.start.expand(rows, -1)
        state = state.reshape(rows, self.heads, -1)
        for key, beta in zip(nn.functional.normalize(keys, dim=-1).unbind(dim=1), betas.unbind(dim=1), strict=True):
            along_key = (state * key).sum(dim=-1, keepdim=True)
            state = state - beta * along_key * key
        see("hook_state", state.flatten(1))


@register("linear_rnn")
class LinearRNN(Design):
    """Starts as the MLP does, with a standard normal first state."""

    name = "linear RNN"
    recurrent = True
    settings = ("d_head", "reflections")

    def layout(self, task: Task) -> Layout:
        """The embedding, each layer's state, keys, strengths and neurons, and the unembedding."""
        architecture = self.architecture
        size = architecture.heads * architecture.head_width
        entries = {"embed.W_E": Weight((task.order, architecture.d_model), he_std(task.order))}
        for layer, fan_in in enumerate(self.fan_ins(architecture.d_model)):
            module = f"blocks.{layer}.mlp"
            entries[f"{module}.start"] = Weight((size,), 1.0)
            entries[f"{module}.W_keys"] = Weight((fan_in, architecture.reflections * size), he_std(fan_in))
            entries |= dense_layout(module, "betas", fan_in, architecture.reflections * architecture.heads)
            entries |= dense_layout(module, "in", size, architecture.width)
        return entries | dense_layout("unembed", "U", architecture.width, task.order)

    def build(self, task: Task) -> Model:
        """A `Stack` of Householder layers."""
        from mechdihedral.models.stack import Stack  # needs TransformerLens

        architecture = self.architecture
        layers = [Householder(fan_in, architecture) for fan_in in self.fan_ins(architecture.d_model)]
        return Stack(task, architecture, Embedding(task.order, architecture.d_model), layers)

    def work(self, task: Task) -> float:
        """Every weight serves once at each position."""
        return task.length * super().work(task)
