"""The transformer under TransformerLens 4."""

from typing import Any, Self

import transformer_lens
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformer_lens.hook_points import HookPoint
from transformer_lens.model_bridge import TransformerBridge

from mechdihedral.core import names
from mechdihedral.models.architecture import ACTIVATIONS, Architecture
from mechdihedral.models.design import Weights
from mechdihedral.models.layers import look_up, unfilled
from mechdihedral.models.lens.shared import GroupTransformer, config_settings, deeper_layers
from mechdihedral.models.weights import layout
from mechdihedral.tasks import Task


class SeparateEmbeddings(nn.Embedding):
    """What the bridge's embedding becomes where each factor has its own."""

    def forward(self, tokens: Int[Tensor, "row position"]) -> Float[Tensor, "row position model"]:
        """Each factor's vector."""
        return look_up(self.weight, tokens)


class BridgedGroupTransformer(GroupTransformer, TransformerBridge):  # type: ignore[misc]
    """A TransformerBridge that carries its task, and gives and takes weights in the HookedTransformer layout."""

    tokens_hook = "embed.hook_in"
    _own_hooks: dict[str, HookPoint]  # those of deep MLPs, which the bridge does not know

    @classmethod
    def boot(cls, task: Task, architecture: Architecture) -> Self:
        """Make one. A bridge has no constructor that starts from a config."""
        library: Any = transformer_lens  # the pinned version lacks these names
        config = library.TransformerBridgeConfig(**config_settings(task, architecture))
        model = library.model_bridge.TransformerBridge.boot_native(config)
        model.__class__ = cls
        model._adopt(task, architecture)
        head = model.unembed.original_component
        head.bias = nn.Parameter(head.bias)  # the bridge makes it a buffer, which would never be trained
        if architecture.attention_scale is not None:  # set afterwards, since booting refuses a scale of 1
            model.cfg.attn_scale = architecture.attention_scale
            for block in model.blocks:
                block.attn.original_component.scale = architecture.attention_scale
        if architecture.separate_embeddings:
            embedding = model.embed.original_component
            embedding.__class__ = SeparateEmbeddings
            embedding.weight = unfilled(task.length, task.order, architecture.d_model)
        if architecture.mlp_layers > 1:
            model._own_hooks = {}
            for index in range(architecture.layers):
                model._deepen(index)
        elif not architecture.attention_only:
            for block in model.blocks:
                block.mlp.original_component.act = ACTIVATIONS[architecture.activation]
        return model

    def _deepen(self, block: int) -> None:
        """Put a block's further layers where its activation was. Layers are numbered through all the blocks."""
        mlp = self.blocks[block].mlp.original_component
        mlp.deeper = deeper_layers(self.architecture)  # here, `parameters` and `state_dict` find them
        activation = ACTIVATIONS[self.architecture.activation]
        first_pre = HookPoint()
        first_post = HookPoint()

        def through_all_layers(pre: Tensor) -> Tensor:
            return mlp.deeper(first_post(activation(first_pre(pre))))

        mlp.act = through_all_layers
        first = block * self.architecture.mlp_layers
        points: dict[str, Any] = {names.pre(first): first_pre, names.post(first): first_post}
        for layer, neurons in enumerate(mlp.deeper, start=first + 1):
            points[names.pre(layer)] = neurons.hook_pre
            points[names.post(layer)] = neurons.hook_post
        for name, point in points.items():
            point.name = name
        self._own_hooks |= points

    @property
    def hook_dict(self) -> dict[str, HookPoint]:  # type: ignore[override]
        """The bridge's hook points, and those of a deep MLP."""
        return super().hook_dict | self.__dict__.get("_own_hooks", {})

    def _is_valid_bridge_path(self, hf_path: str) -> bool:
        """Without this, `state_dict` and `load_state_dict` would drop the further layers of a deep MLP."""
        return ".deeper." in hf_path or super()._is_valid_bridge_path(hf_path)  # type: ignore[misc]

    def stored(self) -> Weights:
        """Views of the live weights, under a HookedTransformer's names and in its shapes."""
        live = self.state_dict(keep_vars=True)
        entries = layout(self.task, self.architecture)
        return {name: self._view(live, name, shape) for name, (shape, _) in entries.items()}

    def _view(self, live: Weights, name: str, shape: tuple[int, ...]) -> Tensor:
        if ".deeper." in name:
            return live[name]
        module, leaf = name.rsplit(".", 1)
        if module.endswith(("attn", "mlp")):  # W_Q is in the submodule q, and b_out in out
            module = f"{module}.{leaf[2:].lower()}"
        if leaf.startswith("b"):
            return live[f"{module}.bias"].view(shape)
        weight = live[f"{module}.weight"]
        if leaf in ("W_Q", "W_K", "W_V"):
            return rearrange(weight, "(head feature) model -> head model feature", head=shape[0])
        if leaf in ("W_O", "W_in", "W_out", "W_U"):  # torch keeps a linear map as [out, in]
            return weight.T.view(shape)
        return weight.view(shape)
