"""Weights in the layout that the tuned passes multiply by."""

import torch
from einops import rearrange

from mechdihedral.models import Architecture, Weights

FIRST_MATRIX = "blocks.0.mlp.W_in"


def pack(weights: Weights, architecture: Architecture, length: int) -> Weights:
    """Biases become rows, an MLP's first matrix is split by factor, and heads and Q, K and V lie side by side."""
    packed = dict(weights)
    if architecture.kind == "mlp":
        first = packed[FIRST_MATRIX]
        packed[FIRST_MATRIX] = rearrange(first, "(factor model) neuron -> factor model neuron", factor=length)
    if architecture.kind == "transformer":
        packed["embed.W_E"] = torch.cat([packed["embed.W_E"], packed.pop("pos_embed.W_pos")])
        for block in range(architecture.layers):
            _pack_attention(packed, f"blocks.{block}.attn")
    return {name: torch.atleast_2d(tensor) for name, tensor in packed.items()}


def _pack_attention(weights: Weights, module: str) -> None:
    matrices = [weights.pop(f"{module}.W_{part}") for part in "QKV"]
    biases = [weights.pop(f"{module}.b_{part}") for part in "QKV"]
    weights[f"{module}.W_QKV"] = rearrange(matrices, "part head model feature -> model (part head feature)")
    weights[f"{module}.b_QKV"] = rearrange(biases, "part head feature -> (part head feature)")
    weights[f"{module}.W_O"] = rearrange(weights[f"{module}.W_O"], "head feature model -> (head feature) model")


def unpack(packed: Weights, architecture: Architecture, length: int) -> Weights:
    """The inverse of `pack`, as copies on the CPU."""
    weights = {name: tensor[0] if ".b_" in name else tensor for name, tensor in packed.items()}
    if architecture.kind == "mlp":
        weights[FIRST_MATRIX] = rearrange(weights[FIRST_MATRIX], "factor model neuron -> (factor model) neuron")
    if architecture.kind == "transformer":
        embeddings = weights["embed.W_E"]
        weights["embed.W_E"] = embeddings[:-length]
        weights["pos_embed.W_pos"] = embeddings[-length:]
        for block in range(architecture.layers):
            _unpack_attention(weights, f"blocks.{block}.attn", architecture.heads)
    return {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in weights.items()}


def _unpack_attention(weights: Weights, module: str, heads: int) -> None:
    joined_matrices = weights.pop(f"{module}.W_QKV")
    joined_biases = weights.pop(f"{module}.b_QKV")
    matrices = rearrange(joined_matrices, "model (part head feature) -> part head model feature", part=3, head=heads)
    biases = rearrange(joined_biases, "(part head feature) -> part head feature", part=3, head=heads)
    for part, matrix, bias in zip("QKV", matrices, biases, strict=True):
        weights[f"{module}.W_{part}"] = matrix
        weights[f"{module}.b_{part}"] = bias
    output = weights[f"{module}.W_O"]
    weights[f"{module}.W_O"] = rearrange(output, "(head feature) model -> head feature model", head=heads)
