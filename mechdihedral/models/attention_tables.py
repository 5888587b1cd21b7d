"""A transformer's first attention at its last position, from tables of what each token gives at each position."""

import torch
from einops import einsum, rearrange
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.shortcut import Forward, shared
from mechdihedral.models.architecture import Architecture
from mechdihedral.models.design import Weights
from mechdihedral.tasks import Task

RESID_MID = "blocks.0.hook_resid_mid"


def attention_rules(task: Task, architecture: Architecture, weights: Weights) -> dict[str, Forward]:
    """The hooks of block 0 from its pattern to `RESID_MID`, as functions of the tokens. It must have no norm."""
    own = {name.removeprefix("blocks.0.attn."): weight for name, weight in weights.items()}
    stream = own["embed.W_E"] + own["pos_embed.W_pos"][:, None]  # [position, token, model]
    positions, vocabulary, _ = stream.shape
    projecting = "position token model, head model feature -> position token head feature"
    queries = einsum(stream[-1:], own["W_Q"], projecting)[0] + own["b_Q"]
    keys = einsum(stream, own["W_K"], projecting) + own["b_K"]
    values = einsum(stream, own["W_V"], projecting) + own["b_V"]
    scale = architecture.attention_scale or architecture.head_width**0.5
    mix = 1 if architecture.attention_mix is None else architecture.attention_mix
    scores = einsum(queries / scale, keys, "query head feature, position key head feature -> query position key head")
    scores = scores.reshape(-1, architecture.heads)
    written = einsum(values, own["W_O"], "position token head feature, head feature model -> position token head model")
    heads = torch.arange(architecture.heads, device=stream.device)

    @shared
    def places(tokens: Int[Tensor, "row factor"]) -> Int[Tensor, "row position"]:
        """Each token's place in a table that runs over the positions and the tokens."""
        every = task.with_equals(tokens) if architecture.equals_token else tokens
        return every.to(stream.device) + vocabulary * torch.arange(positions, device=stream.device)

    def query(tokens: Int[Tensor, "row factor"]) -> Int[Tensor, " row"]:
        return places(tokens)[:, -1] % vocabulary

    @shared
    def pattern(tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "row head position"]:
        pairs = places(tokens).T + positions * vocabulary * query(tokens)
        softmax = nn.functional.embedding(pairs, scores).softmax(dim=0)  # which is slow along a short last axis
        return rearrange(mix * softmax + (1 - mix), "position row head -> row head position").contiguous()

    def gathered(table: Float[Tensor, "position token head _"], bags: int) -> Forward:
        """The pattern's sums of a table's rows: one for each head, or one in all."""
        rows = table.reshape(-1, table.shape[-1])

        def gather(tokens: Int[Tensor, "row factor"]) -> Float[Tensor, "_ feature"]:
            indices = (places(tokens)[:, None] * len(heads) + heads[:, None]).view(len(tokens) * bags, -1)
            amounts = pattern(tokens).view(indices.shape)
            return nn.functional.embedding_bag(indices, rows, per_sample_weights=amounts, mode="sum")

        return gather

    by_head = gathered(values, bags=len(heads))
    of_heads = shared(gathered(written, bags=1))
    direct = stream[-1] + own["b_O"]
    return {
        names.pattern(0): pattern,
        names.heads(0): lambda tokens: by_head(tokens).unflatten(0, (len(tokens), -1)),
        "blocks.0.hook_attn_out": lambda tokens: of_heads(tokens) + own["b_O"],
        RESID_MID: shared(lambda tokens: nn.functional.embedding(query(tokens), direct).add_(of_heads(tokens))),
    }
