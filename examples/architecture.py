"""A new architecture in one file: an MLP that adds its factors' embeddings, where the paper's concatenates them.

mechdihedral --plugin examples/architecture.py train D18 --arch summed
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral import InputError, models
from mechdihedral.tasks import Task


class SummedEmbedding(nn.Module):
    """Each factor has its own embedding, and they are added."""

    def __init__(self, task: Task, d_model: int) -> None:
        super().__init__()
        self.W_E = models.unfilled(task.length, task.order, d_model)

    def forward(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row 1 model"]:
        """The sum, at a single position."""
        factors = torch.arange(len(self.W_E), device=tokens.device)
        return self.W_E[factors, tokens].sum(dim=1, keepdim=True)


@models.register("summed")
class Summed(models.Design):
    """The summed embedding, one layer of neurons, and the logits."""

    name = "summed MLP"

    def check(self) -> None:
        """Refuse what `build` would ignore."""
        if self.architecture.layers > 1:
            raise InputError("The summed MLP has one layer.")

    def layout(self, task: Task) -> models.Layout:
        """Each weight's name, shape and initial standard deviation."""
        d_model = self.architecture.d_model
        width = self.architecture.width
        return {
            "embed.W_E": models.Weight((task.length, task.order, d_model), models.he_std(task.order)),
            **models.dense_layout("blocks.0.mlp", "in", d_model, width),
            **models.dense_layout("unembed", "U", width, task.order),
        }

    def build(self, task: Task) -> models.Model:
        """The module. `Stack` adds the unembedding, and the hooks that the probes read."""
        architecture = self.architecture
        embed = SummedEmbedding(task, architecture.d_model)
        neurons = models.Dense(architecture.d_model, architecture.width, architecture.activation)
        return models.Stack(task, architecture, embed, [neurons])
