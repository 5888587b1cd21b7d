"""Recurrent networks that read the factors in order, through one shared embedding.

The Elman network is that of the paper's B.3.3. The GRU and the LSTM follow torch's equations, with one bias a gate.
"""

from typing import ClassVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mechdihedral.core.recurrence import See, Values, unroll
from mechdihedral.errors import InputError
from mechdihedral.models.architecture import Activation
from mechdihedral.models.design import Design, Layout, Weight, register
from mechdihedral.models.layers import Dense, Embedding, dense_layout, he_std, hook_point, unfilled
from mechdihedral.models.model import Model
from mechdihedral.tasks import Task


class Elman(Dense):
    """A recurrent layer. Its hooks see all positions at once, and an edit at one position reaches the next.

    Attributes:
        hooked: Its hook points, in the order in which a step passes them.
        gates: How many gates each neuron has. Their weights lie side by side in `W_gates` and `W_gates_rec`.
        noise: In training mode, each word's drive gets normal noise, with a standard deviation from 0 to this.
    """

    hooked: ClassVar[tuple[str, ...]] = ("hook_pre", "hook_post")
    carried: ClassVar[tuple[str, ...]] = ("hook_post",)
    gates: ClassVar[int] = 0
    noise = 0.0

    def __init__(self, fan_in: int, width: int, activation: Activation) -> None:
        super().__init__(fan_in, width, activation)
        self.W_rec = unfilled(width, width)

    def forward(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position neuron"]:
        """The activations at each position."""
        hooks = {name: getattr(self, name) for name in self.hooked}
        drive = self.drive(inputs)
        if self.training and self.noise:
            # Some words get next to none, or the network would come to depend on it.
            strengths = self.noise * torch.rand_like(drive[:, :1, :1])
            drive = drive.addcmul(torch.randn_like(drive), strengths)
        return unroll(self.step, drive.unbind(dim=1), hooks)["hook_post"]

    def step(self, drive: Float[Tensor, "row _"], previous: Values, see: See) -> None:
        """Compute one position, as `unroll` asks."""
        pre = torch.addmm(drive, previous["hook_post"], self.W_rec) if previous else drive
        see("hook_post", self.act_fn(see("hook_pre", pre)))


class Gated(Elman):
    """A recurrent layer with gates. `hook_pre` shows the preactivation of the candidate state."""

    def __init__(self, fan_in: int, width: int, activation: Activation) -> None:
        super().__init__(fan_in, width, "tanh")
        self.W_gates = unfilled(fan_in, self.gates * width)
        self.b_gates = unfilled(self.gates * width)
        self.W_gates_rec = unfilled(width, self.gates * width)

    def drive(self, inputs: Float[Tensor, "row position input"]) -> Float[Tensor, "row position _"]:
        """What the input adds to the candidate, and then to each gate."""
        to_gates = nn.functional.linear(inputs, self.W_gates.T, self.b_gates)
        return torch.cat([super().drive(inputs), to_gates], dim=-1)

    def _open(self, drive: Float[Tensor, "row _"], state: Float[Tensor, "row neuron"]) -> tuple[Tensor, ...]:
        """The candidate's drive, and then each gate."""
        width = state.shape[1]
        gates = torch.addmm(drive[:, width:], state, self.W_gates_rec).sigmoid()
        return drive[:, :width], *gates.split(width, dim=1)

    def _before(self, previous: Values, name: str, drive: Float[Tensor, "row _"]) -> Float[Tensor, "row neuron"]:
        return previous[name] if previous else drive.new_zeros(len(drive), len(self.W_rec))


class GatedUnit(Gated):
    """A GRU layer. `hook_post` shows its state."""

    gates = 2

    def step(self, drive: Float[Tensor, "row _"], previous: Values, see: See) -> None:
        """Compute one position, as `unroll` asks."""
        state = self._before(previous, "hook_post", drive)
        to_candidate, reset, keep = self._open(drive, state)
        pre = see("hook_pre", to_candidate + reset * (state @ self.W_rec))
        see("hook_post", torch.lerp(self.act_fn(pre), state, keep))


class MemoryCell(Gated):
    """An LSTM layer. `hook_cell` shows its cell, and `hook_post` its output."""

    hooked = ("hook_pre", "hook_cell", "hook_post")
    carried = ("hook_cell", "hook_post")
    gates = 3

    def __init__(self, fan_in: int, width: int, activation: Activation) -> None:
        super().__init__(fan_in, width, activation)
        self.hook_cell = hook_point()

    def step(self, drive: Float[Tensor, "row _"], previous: Values, see: See) -> None:
        """Compute one position, as `unroll` asks."""
        output = self._before(previous, "hook_post", drive)
        to_candidate, admit, keep, emit = self._open(drive, output)
        pre = see("hook_pre", torch.addmm(to_candidate, output, self.W_rec))
        cell = see("hook_cell", keep * self._before(previous, "hook_cell", drive) + admit * self.act_fn(pre))
        see("hook_post", emit * self.act_fn(cell))


@register("rnn")
class RNN(Design):
    """Starts as the MLP does. A recurrent matrix has the standard deviation 1/√width."""

    name = "RNN"
    recurrent = True
    layer: ClassVar[type[Elman]] = Elman

    def check(self) -> None:
        """Refuse an activation that gates would ignore."""
        if self.layer.gates and "activation" in self.architecture.changed():
            raise InputError(f"The {self.name} always uses tanh; leave out activation, or use the architecture rnn.")

    def layout(self, task: Task) -> Layout:
        """The embedding, each layer with its recurrent matrix and any gates, and the unembedding."""
        width = self.architecture.width
        gate_width = self.layer.gates * width
        entries = {"embed.W_E": Weight((task.order, self.architecture.d_model), he_std(task.order))}
        for layer, fan_in in enumerate(self.fan_ins(self.architecture.d_model)):
            module = f"blocks.{layer}.mlp"
            entries |= dense_layout(module, "in", fan_in, width)
            entries[f"{module}.W_rec"] = Weight((width, width), width**-0.5)
            if gate_width:
                entries |= dense_layout(module, "gates", fan_in, gate_width)
                entries[f"{module}.W_gates_rec"] = Weight((width, gate_width), width**-0.5)
        return entries | dense_layout("unembed", "U", width, task.order)

    def build(self, task: Task) -> Model:
        """A `Stack` of recurrent layers."""
        from mechdihedral.models.stack import Stack  # needs TransformerLens

        architecture = self.architecture
        fan_ins = self.fan_ins(architecture.d_model)
        layers = [self.layer(fan_in, architecture.width, architecture.activation) for fan_in in fan_ins]
        return Stack(task, architecture, Embedding(task.order, architecture.d_model), layers)

    def is_inner(self, weight: str) -> bool:
        """The recurrent matrices."""
        return weight.endswith("_rec")

    def work(self, task: Task) -> float:
        """The first layer's input is left out: it can be computed once for each token."""
        width = self.architecture.width
        recurrences = self.n_layers * (task.length - 1)
        square_products = (self.n_layers - 1 + recurrences) * (1 + self.layer.gates)
        return width * (task.order + square_products * width)


@register("gru")
class GRU(RNN):
    """Gated recurrent units, whose gates are the reset and the update."""

    name = "GRU"
    layer = GatedUnit


@register("lstm")
class LSTM(RNN):
    """Long short-term memory, whose gates are the input, the forget and the output."""

    name = "LSTM"
    layer = MemoryCell
