"""The transformer under TransformerLens 3."""

import warnings

from jaxtyping import Float
from torch import Tensor
from transformer_lens import HookedTransformer, HookedTransformerConfig

from mechdihedral.core import names
from mechdihedral.core.hooked_model import rename_hook
from mechdihedral.models.architecture import ACTIVATIONS, Architecture
from mechdihedral.models.layers import Dense, Embedding, unfilled
from mechdihedral.models.lens.shared import GroupTransformer, config_settings, deeper_layers
from mechdihedral.tasks import Task


class DeepMLP(Dense):
    """Several layers of neurons in one block, as in the deeper transformers of the paper's authors."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture.d_model, architecture.width, architecture.activation)
        self.deeper = deeper_layers(architecture)
        self.W_out = unfilled(architecture.width, architecture.d_model)
        self.b_out = unfilled(architecture.d_model)

    def forward(self, inputs: Float[Tensor, "row position model"]) -> Float[Tensor, "row position model"]:
        """What the block adds to the residual stream."""
        first = super().forward(inputs)
        return self.deeper(first) @ self.W_out + self.b_out


class HookedGroupTransformer(GroupTransformer, HookedTransformer):  # type: ignore[misc]
    """A HookedTransformer that carries its task."""

    def __init__(self, task: Task, architecture: Architecture) -> None:
        settings = config_settings(task, architecture)
        if architecture.attention_scale is not None:
            settings["attn_scale"] = architecture.attention_scale
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            super().__init__(HookedTransformerConfig(**settings, use_hook_tokens=True, init_weights=False))
        self._adopt(task, architecture)
        if architecture.separate_embeddings:
            self.embed = Embedding(task.length, task.order, architecture.d_model)  # type: ignore[assignment]
            self.setup()
        if architecture.mlp_layers > 1:
            self._deepen()
        elif not architecture.attention_only:
            for block in self.blocks:
                block.mlp.act_fn = ACTIVATIONS[architecture.activation]

    def _deepen(self) -> None:
        """Give each block a deep MLP, and number the layers of neurons through all the blocks."""
        layers: list[Dense] = []
        for block in self.blocks:
            block.mlp = DeepMLP(self.architecture)
            layers += [block.mlp, *block.mlp.deeper]
        self.setup()
        for layer, neurons in reversed(list(enumerate(layers))):  # a later block gives up its name first
            rename_hook(self, neurons.hook_pre, names.pre(layer))
            rename_hook(self, neurons.hook_post, names.post(layer))
