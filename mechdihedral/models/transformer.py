"""The transformer. This is the one file that knows which TransformerLens is installed."""

import warnings
from functools import partial
from importlib.metadata import version
from typing import Any

import torch
import transformer_lens
from jaxtyping import Float
from torch import Tensor, nn
from transformer_lens.model_bridge import TransformerBridge

from mechdihedral.hooks import Readout, TaskModel, names
from mechdihedral.hooks.model import rename_hook, transformer_readout
from mechdihedral.models.architecture import ACTIVATIONS, Architecture, Weights, layout
from mechdihedral.models.layers import Neurons, unfilled
from mechdihedral.tasks import Task

BRIDGED = not version("transformer-lens").startswith("3.")  # version 4 removed HookedTransformer
Base: Any = TransformerBridge if BRIDGED else transformer_lens.HookedTransformer


def _deeper_layers(architecture: Architecture) -> nn.Sequential:
    width = architecture.width
    return nn.Sequential(*(Neurons(width, width, architecture.activation) for _ in range(architecture.mlp_layers - 1)))


def _mixed(mix: float, softmax: Tensor) -> Tensor:
    return mix * softmax + (1 - mix)


class _Transformer(TaskModel, Base):
    """What the two versions share."""

    @staticmethod
    def _settings(task: Task, architecture: Architecture) -> dict[str, Any]:
        masked = architecture.attention_mix is None and not architecture.bidirectional
        return {
            "attention_dir": "causal" if masked else "bidirectional",
            "eps": architecture.norm_epsilon,
            "n_layers": architecture.layers,
            "d_model": architecture.d_model,
            "d_head": architecture.head_width,
            "n_heads": architecture.heads,
            "d_mlp": architecture.width,
            "d_vocab": task.order + architecture.equals_token,
            "d_vocab_out": task.order,
            "n_ctx": task.length + architecture.equals_token,
            "act_fn": "relu",
            "normalization_type": architecture.normalization,
            "device": "cpu",
        }

    def _describe(self, task: Task, architecture: Architecture) -> None:
        self.task, self.architecture, self.n_layers = task, architecture, architecture.n_layers
        self.earlier_positions_matter = architecture.layers > 1
        if architecture.attention_mix is not None:
            for block in self.blocks:
                # The hook point itself mixes, so that hooks see the pattern that is used.
                block.attn.hook_pattern.forward = partial(_mixed, architecture.attention_mix)

    def forward(self, input: Any, *args: Any, **kwargs: Any) -> Any:
        if self.architecture.equals_token and input.dim() == 2 and input.shape[1] == self.task.length:
            input = self.task.with_equals(input)
        return super().forward(input, *args, **kwargs)

    def readout(self, layer: int) -> Readout:
        if layer < self.architecture.mlp_layers - 1:
            return Readout(self.deeper[layer].W_in.detach(), to_logits=False)
        return transformer_readout(self, layer // self.architecture.mlp_layers, self.task.order)


class DeepMLP(Neurons):
    """Several layers of neurons in one block, as in the authors' deeper transformers."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture.d_model, architecture.width, architecture.activation)
        self.deeper = _deeper_layers(architecture)
        self.W_out, self.b_out = unfilled(architecture.width, architecture.d_model), unfilled(architecture.d_model)

    def forward(self, inputs: Float[Tensor, "row position model"]) -> Float[Tensor, "row position model"]:
        return self.deeper(super().forward(inputs)) @ self.W_out + self.b_out


class HookedGroupTransformer(_Transformer):
    """A HookedTransformer that carries its task."""

    def __init__(self, task: Task, architecture: Architecture) -> None:
        settings: Any = self._settings(task, architecture) | {"use_hook_tokens": True, "init_weights": False}
        if architecture.attention_scale is not None:
            settings["attn_scale"] = architecture.attention_scale
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            super().__init__(transformer_lens.HookedTransformerConfig(**settings))
        self._describe(task, architecture)
        for block in self.blocks:
            block.mlp.act_fn = ACTIVATIONS[architecture.activation]
        if architecture.mlp_layers > 1:
            self.blocks[0].mlp = DeepMLP(architecture)
            self.setup()
            for layer, neurons in enumerate(self.deeper, start=1):
                rename_hook(self, neurons.hook_pre, names.pre(layer))
                rename_hook(self, neurons.hook_post, names.post(layer))

    @property
    def deeper(self) -> Any:
        return self.blocks[0].mlp.deeper


class BridgedGroupTransformer(_Transformer):
    """A TransformerBridge that carries its task, and gives and takes weights in the HookedTransformer layout."""

    tokens_hook = "embed.hook_in"

    @classmethod
    def boot(cls, task: Task, architecture: Architecture) -> Any:
        with torch.random.fork_rng(devices=[]):  # booting draws initial weights
            model = Base.boot_native(transformer_lens.TransformerBridgeConfig(**cls._settings(task, architecture)))
        model.__class__ = cls
        model._describe(task, architecture)
        for block in model.blocks:
            block.mlp.original_component.act = ACTIVATIONS[architecture.activation]
            if architecture.attention_scale is not None:
                # The bridge's config refuses a scale of 1.
                block.attn.original_component.scale = model.cfg.attn_scale = architecture.attention_scale
        if architecture.mlp_layers > 1:
            model._deepen()
        return model

    def _deepen(self) -> None:
        """Put the further layers where the activation was. The bridge's `hook_post` then belongs to the last."""
        self.deeper, first_post = _deeper_layers(self.architecture), transformer_lens.hook_points.HookPoint()
        mlp, activation = self.blocks[0].mlp, ACTIVATIONS[self.architecture.activation]
        mlp.original_component.act = lambda pre: self.deeper(first_post(activation(pre)))
        points: dict[str, Any] = {names.post(0): first_post}
        for layer, neurons in enumerate(self.deeper, start=1):
            points |= {names.pre(layer): neurons.hook_pre, names.post(layer): neurons.hook_post}
        for name, point in points.items():
            point.name = name
        self._own_hooks = points

    @property
    def hook_dict(self) -> dict[str, Any]:
        return super().hook_dict | self.__dict__.get("_own_hooks", {})

    def stored(self) -> Weights:
        live = self.state_dict(keep_vars=True)
        return {
            name: self._view(live, name, shape) for name, (shape, _) in layout(self.task, self.architecture).items()
        }

    def _view(self, live: Weights, name: str, shape: tuple[int, ...]) -> Tensor:
        """A weight of the bridge as a view in the HookedTransformer layout."""
        module, leaf = name.rsplit(".", 1)
        if ".deeper." in module:
            return getattr(self.deeper[int(module.rsplit(".", 1)[1])], leaf)
        kind = "bias" if leaf[0] == "b" else "weight"
        if module.endswith(("attn", "mlp")):
            module += f".{leaf[2:].lower()}"
        tensor = live[f"{module}.{kind}"]
        if leaf in ("W_Q", "W_K", "W_V"):
            return tensor.unflatten(0, (shape[0], -1)).mT
        return tensor.T.view(shape) if leaf in ("W_O", "W_in", "W_out", "W_U") else tensor.view(shape)


def transformer(task: Task, architecture: Architecture) -> Any:
    return (BridgedGroupTransformer.boot if BRIDGED else HookedGroupTransformer)(task, architecture)
