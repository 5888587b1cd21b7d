"""The hooked MLP and RNN: an embedding, layers of neurons, and a readout."""

from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint

from mechdihedral.errors import InputError
from mechdihedral.hooks import HookedTaskModel, Readout
from mechdihedral.models.architecture import Architecture, layout
from mechdihedral.models.layers import Neurons, RecurrentNeurons, Unembed, unfilled
from mechdihedral.tasks import Task


class HookedStack(HookedTaskModel):
    layer_type: type[Neurons]

    def __init__(self, task: Task, architecture: Architecture) -> None:
        super().__init__()
        self.task, self.n_layers = task, architecture.n_layers
        self.architecture = self.cfg = architecture  # ActivationCache reads cfg.n_layers
        shapes = {name: shape for name, (shape, _) in layout(task, architecture).items()}
        self.hook_tokens, self.hook_embed = HookPoint(), HookPoint()
        self.embed = nn.ParameterDict({"W_E": unfilled(*shapes["embed.W_E"])})
        self.blocks: Any = nn.ModuleList()
        for layer in range(self.n_layers):
            fan_in, width = shapes[f"blocks.{layer}.mlp.W_in"]
            self.blocks.append(nn.ModuleDict({"mlp": self.layer_type(fan_in, width, architecture.activation)}))
        self.unembed = Unembed(architecture.width, task.order)
        self.setup()

    def _embed(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row position input"]:
        raise NotImplementedError

    def forward(self, tokens: Int[Tensor, "*shape"]) -> Float[Tensor, "row position answer"]:
        tokens = torch.atleast_2d(tokens).to(self.unembed.W_U.device)
        if tokens.shape[1:] != (self.task.length,) or ((tokens < 0) | (tokens >= self.task.order)).any():
            raise InputError(
                f"Tokens for {self.task} have shape [batch, {self.task.length}] and values from 0 to "
                f"{self.task.order - 1}; task.tokens and task.encode(a, b) make them."
            )
        hidden = self.hook_embed(self._embed(self.hook_tokens(tokens)))
        for block in self.blocks:
            hidden = block["mlp"](hidden)
        return self.unembed(hidden)

    def readout(self, layer: int) -> Readout:
        if layer == self.n_layers - 1:
            return Readout(self.unembed.W_U.detach(), to_logits=True)
        return Readout(self.blocks[layer + 1]["mlp"].W_in.detach(), to_logits=False)


class HookedMLP(HookedStack):
    """Each factor has its own embedding. They are concatenated, so the hooks have one position."""

    layer_type = Neurons

    def _embed(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row position input"]:
        factors = torch.arange(self.task.length, device=tokens.device)
        return self.embed["W_E"][factors, tokens].flatten(1)[:, None]


class HookedRNN(HookedStack):
    """An Elman network that reads the factors in order through one shared embedding (B.3.3)."""

    layer_type = RecurrentNeurons
    earlier_positions_matter = True
    hooks_run_once = False

    def _embed(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row position input"]:
        return self.embed["W_E"][tokens]
