"""Weights in the layout that the tuned passes multiply by."""

import torch

from mechdihedral.models import Architecture, Weights


def pack(weights: Weights, architecture: Architecture, length: int) -> Weights:
    """Biases become rows, an MLP's first matrix is split by factor, and heads and Q, K and V lie side by side."""
    packed = dict(weights)
    if architecture.kind == "mlp":
        packed["blocks.0.mlp.W_in"] = packed["blocks.0.mlp.W_in"].unflatten(0, (length, -1))
    if architecture.kind == "transformer":
        packed["embed.W_E"] = torch.cat([packed["embed.W_E"], packed.pop("pos_embed.W_pos")])
        for block in range(architecture.layers):
            attention = f"blocks.{block}.attn"
            matrices = [packed.pop(f"{attention}.W_{part}").transpose(0, 1).flatten(1) for part in "QKV"]
            packed[f"{attention}.W_QKV"] = torch.cat(matrices, dim=1)
            packed[f"{attention}.b_QKV"] = torch.cat([packed.pop(f"{attention}.b_{part}").flatten() for part in "QKV"])
            packed[f"{attention}.W_O"] = packed[f"{attention}.W_O"].flatten(0, 1)
    return {name: torch.atleast_2d(tensor) for name, tensor in packed.items()}


def unpack(packed: Weights, architecture: Architecture, length: int) -> Weights:
    """The inverse of `pack`, as copies on the CPU."""
    weights = {name: tensor[0] if ".b_" in name else tensor for name, tensor in packed.items()}
    if architecture.kind == "mlp":
        weights["blocks.0.mlp.W_in"] = weights["blocks.0.mlp.W_in"].flatten(0, 1)
    if architecture.kind == "transformer":
        embeddings = weights["embed.W_E"]
        weights["embed.W_E"], weights["pos_embed.W_pos"] = embeddings[:-length], embeddings[-length:]
        for block in range(architecture.layers):
            attention, by_head = f"blocks.{block}.attn", (3, architecture.heads, -1)
            matrices = weights.pop(f"{attention}.W_QKV").unflatten(1, by_head).movedim(0, 2)
            biases = weights.pop(f"{attention}.b_QKV").unflatten(0, by_head)
            for part, matrix, bias in zip("QKV", matrices, biases, strict=True):
                weights[f"{attention}.W_{part}"], weights[f"{attention}.b_{part}"] = matrix, bias
            weights[f"{attention}.W_O"] = weights[f"{attention}.W_O"].unflatten(0, by_head[1:])
    return {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in weights.items()}
