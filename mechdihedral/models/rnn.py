"""An Elman network that reads the factors in order, through one shared embedding (the paper's B.3.3)."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.models.architecture import Activation
from mechdihedral.models.design import Design, Layout, Weight, register
from mechdihedral.models.layers import Dense, dense_layout, he_std, unfilled
from mechdihedral.models.model import Model
from mechdihedral.tasks import Task


class SharedEmbedding(nn.Module):
    """One embedding for all the factors, each at its own position."""

    def __init__(self, task: Task, d_model: int) -> None:
        super().__init__()
        self.W_E = unfilled(task.order, d_model)

    def forward(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row position model"]:
        """Each token's embedding."""
        return self.W_E[tokens]


class Elman(Dense):
    """A recurrent layer. Its hooks see all positions at once, as in the other architectures.

    An edit at one position must reach the next, so the hooks run once a position, each time with one more
    position filled in. A cache keeps the last call, which is complete.
    """

    def __init__(self, fan_in: int, width: int, activation: Activation) -> None:
        super().__init__(fan_in, width, activation)
        self.W_rec = unfilled(width, width)

    def forward(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        """The state at each position."""
        pre = list(self.drive(inputs).unbind(dim=1))
        for position in range(1, len(pre)):
            states = self.fire(torch.stack(pre, dim=1))
            pre[position] = pre[position] + states[:, position - 1] @ self.W_rec
        return self.fire(torch.stack(pre, dim=1))


@register("rnn")
class RNN(Design):
    """Starts as the MLP does. The recurrent matrix has the standard deviation 1/√width."""

    name = "RNN"
    recurrent = True

    def _fan_ins(self) -> list[int]:
        later = [self.architecture.width for _ in range(1, self.n_layers)]
        return [self.architecture.d_model, *later]

    def layout(self, task: Task) -> Layout:
        """The embedding, each layer with its recurrent matrix, and the unembedding."""
        width = self.architecture.width
        entries = {"embed.W_E": Weight((task.order, self.architecture.d_model), he_std(task.order))}
        for layer, fan_in in enumerate(self._fan_ins()):
            module = f"blocks.{layer}.mlp"
            entries |= dense_layout(module, "in", fan_in, width)
            entries[f"{module}.W_rec"] = Weight((width, width), width**-0.5)
        return entries | dense_layout("unembed", "U", width, task.order)

    def build(self, task: Task) -> Model:
        """A `Stack` of Elman layers."""
        from mechdihedral.models.stack import Stack  # needs TransformerLens

        architecture = self.architecture
        layers = [Elman(fan_in, architecture.width, architecture.activation) for fan_in in self._fan_ins()]
        return Stack(task, architecture, SharedEmbedding(task, architecture.d_model), layers)

    def work(self, task: Task) -> float:
        """The first layer's input is left out: it can be computed once for each token."""
        width = self.architecture.width
        recurrences = self.n_layers * (task.length - 1)
        square_products = self.n_layers - 1 + recurrences
        return width * (task.order + square_products * width)
