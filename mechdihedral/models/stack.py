"""The frame of every model that is not a transformer: an embedding, layers of neurons, and an unembedding."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.hooked_model import HookedTaskModel
from mechdihedral.core.readout import Readout
from mechdihedral.core.shortcut import Activated, Affine, Rule, Rules
from mechdihedral.errors import InputError
from mechdihedral.models.architecture import Architecture
from mechdihedral.models.layers import Dense, Unembed, hook_point
from mechdihedral.models.model import Model
from mechdihedral.tasks import Task


class Stack(Model, HookedTaskModel):
    """Runs an embedding and some layers in turn, under the hook names that the probes read.

    Its weights are called "embed.…", "blocks.0.mlp.…" and so on, then "unembed.W_U" and "unembed.b_U".

    Args:
        task: What the model is for.
        architecture: What it was built from.
        embed: Maps tokens [row, factor] to [row, position, input]. The answer is read at the last position.
        layers: Each feeds the next, and the last feeds the logits.
    """

    def __init__(self, task: Task, architecture: Architecture, embed: nn.Module, layers: Sequence[Dense]) -> None:
        super().__init__()
        self.task = task
        self.architecture = architecture
        self.cfg = architecture  # ActivationCache reads cfg.n_layers
        self.n_layers = len(layers)
        self.earlier_positions_matter = architecture.recurrent
        self.hooks_run_once = not architecture.recurrent
        self.carried = tuple(
            f"blocks.{index}.mlp.{name}" for index, layer in enumerate(layers) for name in layer.carried
        )
        self.hook_tokens = hook_point()
        self.hook_embed = hook_point()
        self.embed = embed
        self.blocks = nn.ModuleList(nn.ModuleDict({"mlp": layer}) for layer in layers)
        self.unembed = Unembed(layers[-1].W_in.shape[1], task.order)
        self.setup()

    def forward(self, tokens: Int[Tensor, "*shape"]) -> Float[Tensor, "row position answer"]:
        """The logits of a batch of tokens, or of one input.

        Raises:
            InputError: If the tokens are not the task's.
        """
        tokens = torch.atleast_2d(tokens).to(self.W_U.device)
        self._check(tokens)
        tokens = self.hook_tokens(tokens)
        hidden = self.hook_embed(self.embed(tokens))
        for block in self.blocks:
            hidden = block.mlp(hidden)
        return self.unembed(hidden)

    def _check(self, tokens: Tensor) -> None:
        task = self.task
        outside = (tokens < 0) | (tokens >= task.order)
        if tokens.dim() != 2 or tokens.shape[1] not in task.lengths or outside.any():
            lengths = task.length if len(task.lengths) == 1 else f"1 to {task.lengths[-1]}"
            raise InputError(
                f"Tokens for {task} have shape [batch, {lengths}] and values from 0 to {task.order - 1}; "
                "task.encode(a, b) makes one row."
            )

    def designed_readout(self, layer: int) -> Readout:
        """The next layer's incoming weights, or `W_U` for the last layer."""
        if layer == self.n_layers - 1:
            return Readout(self.W_U.detach(), to_logits=True)
        return Readout(self.blocks[layer + 1].mlp.incoming.detach(), to_logits=False)

    def designed_rules(self) -> Rules | None:
        """Those of the paper's MLP, whose first layer is a sum of one table row for each factor."""
        if self.architecture.kind != "mlp":
            return None
        layers = [block.mlp for block in self.blocks]
        # With zeros in the other factors' places, embeddings side by side become a sum.
        embedding = torch.block_diag(*self.W_E).unflatten(0, (self.task.length, -1))
        first_layer = self.W_E @ layers[0].W_in.unflatten(0, (self.task.length, -1))
        first_layer[0] += layers[0].b_in
        rules: dict[str, Rule] = {names.EMBED: embedding, names.pre(0): first_layer}
        for index, layer in enumerate(layers):
            rules[names.post(index)] = Activated(names.pre(index), layer.act_fn)
            if index:
                rules[names.pre(index)] = Affine(names.post(index - 1), layer.W_in.detach(), layer.b_in.detach())
        return rules | {names.LOGITS: Affine(names.post(len(layers) - 1), self.W_U.detach(), self.b_U.detach())}

    @property
    def W_E(self) -> Float[Tensor, "*factor token model"]:
        """The embedding. An MLP has one for each factor."""
        return self.embed.get_parameter("W_E")

    @property
    def W_in(self) -> Tensor:
        """A copy of the weights into each layer's neurons, [layer, input, neuron].

        The first layer of a deep model may have another number of inputs than the rest. The tensor is then a nested
        one, and `W_in[layer]` is still that layer's matrix.
        """
        matrices = [block.mlp.W_in for block in self.blocks]
        if len({matrix.shape for matrix in matrices}) == 1:
            return torch.stack(matrices)
        return torch.nested.as_nested_tensor(matrices, layout=torch.jagged)

    @property
    def b_in(self) -> Float[Tensor, "layer neuron"]:
        """A copy of the biases of each layer's neurons."""
        return torch.stack([block.mlp.b_in for block in self.blocks])

    @property
    def W_U(self) -> Float[Tensor, "neuron answer"]:
        """The weights into the logits."""
        return self.unembed.W_U

    @property
    def b_U(self) -> Float[Tensor, " answer"]:
        """The biases of the logits."""
        return self.unembed.b_U
