"""The transformer. This is the one file that knows which TransformerLens is installed."""

import warnings
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn
from transformer_lens import HookedTransformer, HookedTransformerConfig

from mechdihedral.hooks import Readout, TaskModel, names
from mechdihedral.hooks.model import rename_hook
from mechdihedral.models.architecture import ACTIVATIONS, Architecture
from mechdihedral.models.layers import Neurons, unfilled
from mechdihedral.tasks import Task


class DeepMLP(Neurons):
    """Several layers of neurons in one block, as in the authors' deeper transformers."""

    def __init__(self, architecture: Architecture) -> None:
        width, activation = architecture.width, architecture.activation
        super().__init__(architecture.d_model, width, activation)
        self.deeper = nn.Sequential(*(Neurons(width, width, activation) for _ in range(architecture.mlp_layers - 1)))
        self.W_out, self.b_out = unfilled(width, architecture.d_model), unfilled(architecture.d_model)

    def forward(self, inputs: Float[Tensor, "row position model"]) -> Float[Tensor, "row position model"]:
        return self.deeper(super().forward(inputs)) @ self.W_out + self.b_out


class GroupTransformer(TaskModel, HookedTransformer):
    """A HookedTransformer without LayerNorm that carries its task."""

    def __init__(self, task: Task, architecture: Architecture) -> None:
        config = HookedTransformerConfig(
            n_layers=architecture.layers,
            d_model=architecture.d_model,
            d_head=architecture.d_model // architecture.heads,
            n_heads=architecture.heads,
            d_mlp=architecture.width,
            d_vocab=task.order,
            n_ctx=task.length,
            act_fn="relu",
            normalization_type=None,
            use_hook_tokens=True,
            init_weights=False,
            device="cpu",
        )
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            super().__init__(config)
        self.task, self.architecture, self.n_layers = task, architecture, architecture.n_layers
        self.earlier_positions_matter = architecture.layers > 1
        blocks: Any = self.blocks
        for block in blocks:
            block.mlp.act_fn = ACTIVATIONS[architecture.activation]
        if architecture.mlp_layers > 1:
            blocks[0].mlp = DeepMLP(architecture)
            self.setup()
            for layer, neurons in enumerate(blocks[0].mlp.deeper, start=1):
                rename_hook(self, neurons.hook_pre, names.pre(layer))
                rename_hook(self, neurons.hook_post, names.post(layer))

    def readout(self, layer: int) -> Readout:
        blocks: Any = self.blocks
        if layer == self.n_layers - 1:
            return Readout((blocks[-1].mlp.W_out @ self.unembed.W_U).detach(), to_logits=True)
        deep = self.architecture.mlp_layers > 1
        weights = blocks[0].mlp.deeper[layer].W_in if deep else blocks[layer].mlp.W_out
        return Readout(weights.detach(), to_logits=False)
