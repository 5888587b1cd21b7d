"""The transformer. Its module is TransformerLens's own, which `lens` adapts for each version of that library."""

from importlib.metadata import version

import numpy as np

from mechdihedral.errors import InputError
from mechdihedral.models.design import Design, Layout, Weight, Weights, register
from mechdihedral.models.layers import dense_layout
from mechdihedral.models.model import Model
from mechdihedral.tasks import Task

BRIDGED = not version("transformer-lens").startswith("3.")  # version 4 removed HookedTransformer

NORM_WEIGHTS = {"LN": ("w", "b"), "RMS": ("w",)}  # the other normalizations have none
INNER_MATRICES = ("W_Q", "W_K", "W_V", "W_O", "W_out")


@register("transformer")
class Transformer(Design):
    """Pre-norm blocks with learned positions, read at the last position.

    As in the code of the paper's authors, weights start with the standard deviation 1/√d_model, but for W_in
    (1/√width) and W_U (1/√|G|). Biases start at zero, and a normalization's gains at one.
    """

    attends = True
    settings = (
        "mlp_layers",
        "d_head",
        "normalization",
        "equals_token",
        "attention_mix",
        "bidirectional",
        "attention_scale",
        "norm_epsilon",
        "attention_only",
        "separate_embeddings",
    )

    def check(self) -> None:
        """Refuse settings that exclude each other."""
        architecture = self.architecture
        if architecture.mlp_layers > 1 and architecture.attention_only:
            raise InputError("An attention-only transformer has no MLP; leave out mlp_layers or attention_only.")
        if architecture.separate_embeddings and architecture.equals_token:
            raise InputError('No factor\'s embedding holds "="; leave out separate_embeddings or equals_token.')

    @property
    def name(self) -> str:
        """What titles call it."""
        return "attention-only transformer" if self.architecture.attention_only else "transformer"

    @property
    def n_layers(self) -> int:
        """The MLP layers of all the blocks."""
        if self.architecture.attention_only:
            return 0
        return self.architecture.layers * self.architecture.mlp_layers

    def describe(self) -> str:
        """A few words for a title."""
        extras = []
        if self.architecture.mlp_layers > 1:
            extras.append(f"{self.architecture.mlp_layers} MLP layers")
        if self.architecture.separate_embeddings:
            extras.append("separate embeddings")
        return f"{super().describe()} with {' and '.join(extras)}" if extras else super().describe()

    def layout(self, task: Task) -> Layout:
        """The weights of a HookedTransformer, under its names."""
        d_model = self.architecture.d_model
        equals = int(self.architecture.equals_token)  # one more token, at one more position
        factors = (task.length,) if self.architecture.separate_embeddings else ()
        entries = {
            "embed.W_E": Weight((*factors, task.order + equals, d_model), d_model**-0.5),
            "pos_embed.W_pos": Weight((task.length + equals, d_model), d_model**-0.5),
        }
        entries |= self._norm_layout()
        for block in range(self.architecture.layers):
            entries |= self._attention_layout(f"blocks.{block}.attn")
            if not self.architecture.attention_only:
                entries |= self._mlp_layout(f"blocks.{block}.mlp")
        return entries | dense_layout("unembed", "U", d_model, task.order, task.order**-0.5)

    def _norm_layout(self) -> Layout:
        norms = ["ln_final"]
        for block in range(self.architecture.layers):
            norms.append(f"blocks.{block}.ln1")
            if not self.architecture.attention_only:
                norms.append(f"blocks.{block}.ln2")
        leaves = NORM_WEIGHTS.get(self.architecture.normalization or "", ())
        return {f"{norm}.{leaf}": Weight((self.architecture.d_model,), 0.0) for leaf in leaves for norm in norms}

    def _attention_layout(self, module: str) -> Layout:
        d_model = self.architecture.d_model
        heads = self.architecture.heads
        d_head = self.architecture.head_width
        entries = {}
        for part in "QKV":
            entries[f"{module}.W_{part}"] = Weight((heads, d_model, d_head), d_model**-0.5)
            entries[f"{module}.b_{part}"] = Weight((heads, d_head), 0.0)
        entries[f"{module}.W_O"] = Weight((heads, d_head, d_model), d_model**-0.5)
        entries[f"{module}.b_O"] = Weight((d_model,), 0.0)
        return entries

    def _mlp_layout(self, module: str) -> Layout:
        d_model = self.architecture.d_model
        width = self.architecture.width
        entries = dense_layout(module, "in", d_model, width, width**-0.5)
        for deeper in range(self.architecture.mlp_layers - 1):
            entries |= dense_layout(f"{module}.deeper.{deeper}", "in", width, width, width**-0.5)
        return entries | dense_layout(module, "out", width, d_model, d_model**-0.5)

    def initial_weights(self, task: Task, random: np.random.Generator) -> Weights:
        """The layout's draws, with every normalization's gain at one."""
        weights = super().initial_weights(task, random)
        for name, weight in weights.items():
            if name.endswith(".w"):
                weight.fill_(1)
        return weights

    def build(self, task: Task) -> Model:
        """A HookedTransformer or, under TransformerLens 4, a TransformerBridge."""
        if BRIDGED:
            from mechdihedral.models.lens.bridged import BridgedGroupTransformer

            return BridgedGroupTransformer.boot(task, self.architecture)
        from mechdihedral.models.lens.hooked import HookedGroupTransformer

        return HookedGroupTransformer(task, self.architecture)

    def is_inner(self, weight: str) -> bool:
        """The attention matrices and W_out."""
        return weight.endswith(INNER_MATRICES)

    def work(self, task: Task) -> float:
        """The last block need only run at the last position."""
        architecture = self.architecture
        block_runs = 1 + task.length * (architecture.layers - 1)
        block = architecture.d_model * (2 * architecture.width + architecture.d_model)
        deeper = (architecture.mlp_layers - 1) * architecture.width**2
        return block_runs * block + deeper + architecture.d_model * task.order
