"""Modules as anyone might write them in torch. The paper's two are filled with a built-in model's weights."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

Weights = dict[str, Tensor]


def linear(matrix: Float[Tensor, "input output"], bias: Float[Tensor, " output"]) -> nn.Linear:
    """The layer x·matrix + bias."""
    layer = nn.Linear(*matrix.shape)
    layer.load_state_dict({"weight": matrix.T, "bias": bias})
    return layer


class PlainMLP(nn.Module):
    """An embedding for each factor, and one hidden layer."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.left, self.right = map(nn.Embedding.from_pretrained, weights["embed.W_E"])
        self.hidden = linear(weights["blocks.0.mlp.W_in"], weights["blocks.0.mlp.b_in"])
        self.activation = nn.ReLU()
        self.output = linear(weights["unembed.W_U"], weights["unembed.b_U"])

    def forward(self, tokens: Int[Tensor, "row 2"]) -> Float[Tensor, "row answer"]:
        """The logits of each pair."""
        embedded = torch.cat([self.left(tokens[:, 0]), self.right(tokens[:, 1])], dim=1)
        return self.output(self.activation(self.hidden(embedded)))


class PlainTransformer(nn.Module):
    """One causal block, without normalization."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        block = {name.removeprefix("blocks.0."): weight for name, weight in weights.items()}
        self.heads = len(block["attn.W_Q"])
        self.embed = nn.Embedding.from_pretrained(weights["embed.W_E"])
        self.positions = nn.Parameter(weights["pos_embed.W_pos"])
        matrices = [block[f"attn.W_{part}"].transpose(0, 1).flatten(1) for part in "QKV"]
        biases = [block[f"attn.b_{part}"].flatten() for part in "QKV"]
        self.attention_in = linear(torch.cat(matrices, dim=1), torch.cat(biases))
        self.attention_out = linear(block["attn.W_O"].flatten(0, 1), block["attn.b_O"])
        self.up = linear(block["mlp.W_in"], block["mlp.b_in"])
        self.activation = nn.ReLU()
        self.down = linear(block["mlp.W_out"], block["mlp.b_out"])
        self.output = linear(weights["unembed.W_U"], weights["unembed.b_U"])

    def forward(self, tokens: Int[Tensor, "row 2"]) -> Float[Tensor, "row 2 answer"]:
        """The logits at both positions."""
        stream = self.embed(tokens) + self.positions
        by_head = self.attention_in(stream).unflatten(-1, (3, self.heads, -1))
        query, key, value = by_head.permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        stream = stream + self.attention_out(mixed.transpose(1, 2).flatten(2))
        stream = stream + self.down(self.activation(self.up(stream)))
        return self.output(stream)


class Recurrent(nn.Module):
    """An untrained reader of words: torch's fused GRU, or its cells in a Python loop."""

    def __init__(self, order: int, width: int, depth: int, *, fused: bool) -> None:
        super().__init__()
        self.embed = nn.Embedding(order, width)
        self.fused = nn.GRU(width, width, depth, batch_first=True) if fused else None
        self.cells = nn.ModuleList(nn.GRUCell(width, width) for _ in range(0 if fused else depth))
        self.output = nn.Linear(width, order)

    def forward(self, words: Int[Tensor, "row position"]) -> Float[Tensor, "row position answer"]:
        """The logits of each prefix."""
        hidden = self.embed(words)
        for cell in self.cells:
            states = [None]
            for inputs in hidden.unbind(dim=1):
                states.append(cell(inputs, states[-1]))
            hidden = torch.stack(states[1:], dim=1)
        return self.output(hidden if self.fused is None else self.fused(hidden)[0])


PLAIN: dict[str, type[nn.Module]] = {"mlp": PlainMLP, "transformer": PlainTransformer}
