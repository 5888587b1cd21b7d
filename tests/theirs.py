"""Small models as other people would save them."""

import numpy as np
import torch

from mechdihedral import models


def relabelled(table, order):
    """The table of someone whose element i is our order[i]."""
    return np.argsort(order)[table[np.ix_(order, order)]]


def lookup_mlp(table):
    """An MLP in Chughtai et al.'s layout that answers any table: neuron (a, b) fires for that input alone."""
    size = len(table)
    marks = 4 * torch.eye(size) - 2
    return {
        "W_x": marks.repeat_interleave(size, dim=1),
        "W_y": marks.repeat(1, size),
        "W": torch.eye(size**2).repeat(2, 1),
        "W_U": torch.eye(size)[torch.tensor(table).ravel()],
    }


def lookup_logits(state, activation):
    """What that MLP computes, written out."""
    pre = state["W_x"][:, None] + state["W_y"]
    return (activation(pre) @ state["W_U"]).flatten(0, 1)


def their_mlp(model, order):
    """A trained MLP in Chughtai et al.'s layout, which has no biases, with their element i being our order[i]."""
    weights = models.weights_of(model)
    ones = torch.ones(2, model.task.order, 1)
    embeddings = torch.cat([weights["embed.W_E"], ones], dim=2)[:, order]
    halves = weights["blocks.0.mlp.W_in"].chunk(2)
    matrix = torch.cat([part for half in halves for part in (half, weights["blocks.0.mlp.b_in"][None] / 2)])
    return {"W_x": embeddings[0], "W_y": embeddings[1], "W": matrix, "W_U": weights["unembed.W_U"][:, order]}


def hooked_state(model):
    """A transformer as a plain HookedTransformer's state dict: with its buffers, and no record of its settings."""
    return models.weights_of(model) | {"blocks.0.attn.IGNORE": torch.tensor(-torch.inf)}


def saved(data, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(data, path, **options)
    return path


def logits_of(model):
    return model(model.task.tokens)[:, -1].detach()
