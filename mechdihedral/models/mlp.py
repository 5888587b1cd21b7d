"""The paper's MLP: an embedding for each factor, concatenated, and then layers of neurons."""

from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.models.design import Design, Layout, Weight, register
from mechdihedral.models.layers import Dense, Embedding, dense_layout, he_std
from mechdihedral.models.model import Model
from mechdihedral.tasks import Task


class FactorEmbedding(Embedding):
    """Each factor has its own embedding. They are concatenated, so the hooks have one position."""

    def forward(self, tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row 1 input"]:
        """The factors' embeddings, side by side."""
        return rearrange(super().forward(tokens), "row factor model -> row 1 (factor model)")


@register("mlp")
class MLP(Design):
    """He-normal weights and zero biases. An embedding's fan-in is |G|."""

    name = "MLP"

    def layout(self, task: Task) -> Layout:
        """The embeddings, each layer, and the unembedding."""
        width = self.architecture.width
        embedding = (task.length, task.order, self.architecture.d_model)
        entries = {"embed.W_E": Weight(embedding, he_std(task.order))}
        for layer, fan_in in enumerate(self.fan_ins(task.length * self.architecture.d_model)):
            entries |= dense_layout(f"blocks.{layer}.mlp", "in", fan_in, width)
        return entries | dense_layout("unembed", "U", width, task.order)

    def build(self, task: Task) -> Model:
        """A `Stack` of dense layers."""
        from mechdihedral.models.stack import Stack  # needs TransformerLens

        architecture = self.architecture
        fan_ins = self.fan_ins(task.length * architecture.d_model)
        layers = [Dense(fan_in, architecture.width, architecture.activation) for fan_in in fan_ins]
        return Stack(task, architecture, FactorEmbedding(task.length, task.order, architecture.d_model), layers)

    def work(self, task: Task) -> float:
        """The first layer is left out: it can be computed once for each token."""
        width = self.architecture.width
        return width * (task.order + (self.n_layers - 1) * width)
