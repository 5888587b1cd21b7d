"""What the transformers of the two versions of TransformerLens share."""

from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.readout import Readout
from mechdihedral.core.shortcut import Activated, Affine, Rules
from mechdihedral.errors import InputError
from mechdihedral.models.architecture import ACTIVATIONS, Architecture
from mechdihedral.models.attention_tables import RESID_MID, attention_rules
from mechdihedral.models.layers import Dense
from mechdihedral.models.model import Model
from mechdihedral.tasks import Running, Task


def config_settings(task: Task, architecture: Architecture) -> dict[str, Any]:
    """The keywords that both versions' configs take."""
    equals = int(architecture.equals_token)
    masked = architecture.attention_mix is None and not architecture.bidirectional
    return {
        "n_layers": architecture.layers,
        "d_model": architecture.d_model,
        "d_head": architecture.head_width,
        "n_heads": architecture.heads,
        "d_mlp": architecture.width,
        "d_vocab": task.order + equals,
        "d_vocab_out": task.order,
        "n_ctx": task.length + equals,
        "act_fn": "relu",  # TransformerLens lacks some activations, so the real one is set afterwards
        "attn_only": architecture.attention_only,
        "attention_dir": "causal" if masked else "bidirectional",
        "normalization_type": architecture.normalization,
        "eps": architecture.norm_epsilon,
        "device": "cpu",
    }


def deeper_layers(architecture: Architecture) -> nn.Sequential:
    """The layers of a deep MLP after its first."""
    width = architecture.width
    layers = [Dense(width, width, architecture.activation) for _ in range(architecture.mlp_layers - 1)]
    return nn.Sequential(*layers)


def _mixed(mix: float, softmax: Float[Tensor, "row head query key"]) -> Float[Tensor, "row head query key"]:
    return mix * softmax + (1 - mix)


class GroupTransformer(Model):
    """Mixed into a transformer of TransformerLens, so that it carries its task."""

    # The two versions have these in common, under different types.
    cfg: Any
    ln_final: Any
    unembed: Any

    def _adopt(self, task: Task, architecture: Architecture) -> None:
        self.task = task
        self.architecture = architecture
        self.cfg.act_fn = architecture.activation
        self.n_layers = architecture.n_layers
        self.earlier_positions_matter = architecture.layers > 1
        if architecture.attention_mix is not None:
            for block in self.blocks:
                # The hook point itself mixes, so that hooks see the pattern that is used.
                block.attn.hook_pattern.forward = partial(_mixed, architecture.attention_mix)

    @property
    def longest_input(self) -> int:
        """It has an embedding for each position that it was trained on, and no more."""
        return self.task.length

    def forward(self, input: Tensor, *arguments: object, **options: object) -> Tensor:
        """TransformerLens's `forward`. Where the model has an "=" token and the input lacks it, it is added."""
        if isinstance(self.task, Running) and input.dim() <= 2 and input.shape[-1] > self.task.length:
            raise InputError(
                f"This transformer has learned {self.task.length} positions, and cannot read {input.shape[-1]} tokens."
            )
        are_factors = input.dim() <= 2 and input.shape[-1] == self.task.length
        if self.architecture.equals_token and are_factors:
            input = self.task.with_equals(torch.atleast_2d(input))
        input = input.to(next(self.parameters()).device)  # which a TransformerBridge does not do itself
        return super().forward(input, *arguments, **options)

    def designed_readout(self, layer: int) -> Readout:
        """The next layer's `W_in` inside a deep MLP, and otherwise the way out through the block's `W_out`."""
        mlp_layers = self.architecture.mlp_layers
        block, place = divmod(layer, mlp_layers)
        if place < mlp_layers - 1:
            following = self.blocks[block].mlp.deeper[place]
            return Readout(following.W_in.detach(), to_logits=False)
        written = self.blocks[block].mlp.W_out.detach()
        if block < self.architecture.layers - 1:
            return Readout(written, to_logits=False)
        scale = names.SCALE if self.architecture.normalization else None
        return Readout(written @ self._unembedding(), to_logits=True, scale=scale)

    def designed_rules(self) -> Rules | None:
        """Those of the paper's transformer: one block with one layer of neurons, and no norm."""
        architecture = self.architecture
        if (architecture.layers, architecture.n_layers) != (1, 1) or architecture.normalization:
            return None
        weights = {name: weight.detach() for name, weight in self.stored().items()}
        mlp = {name.removeprefix("blocks.0.mlp."): weight for name, weight in weights.items()}
        return {
            **attention_rules(self.task, architecture, weights),
            names.pre(0): Affine(RESID_MID, mlp["W_in"], mlp["b_in"]),
            names.post(0): Activated(names.pre(0), ACTIVATIONS[architecture.activation]),
            names.resid_post(0): Affine(names.post(0), mlp["W_out"], mlp["b_out"], plus=RESID_MID),
            names.LOGITS: Affine(names.resid_post(0), weights["unembed.W_U"], weights["unembed.b_U"]),
        }

    def _unembedding(self) -> Float[Tensor, "model answer"]:
        """`W_U`, with the final norm's gain and centring folded in."""
        weights = self.unembed.W_U.detach()
        norm = self.architecture.normalization
        if norm in ("LN", "RMS"):
            weights = self.ln_final.w.detach()[:, None] * weights
        if norm in ("LN", "LNPre"):
            weights = weights - weights.mean(dim=0)
        return weights
