"""Hooked MLPs whose neurons are written by hand, so that the right answer is known."""

import numpy as np
import torch

from mechdihedral import models, tasks
from mechdihedral.models import Architecture


def model_from_parts(task, parts, activation="relu", noise=0.0):
    """The preactivation is Σ parts[factor, token]. Each neuron votes for the answers on which it is most active."""
    parts = torch.tensor(parts + noise * np.random.default_rng(1).normal(size=parts.shape), dtype=torch.float32)
    width = parts.shape[2]
    post = models.architecture.ACTIVATIONS[activation](parts[range(task.length), task.tokens].sum(1))
    by_answer = torch.zeros(task.order, width).index_add(0, task.labels, post - post.mean(0)) * task.order / task.size
    weights = {
        "embed.W_E": parts,
        "blocks.0.mlp.W_in": torch.eye(width).repeat(task.length, 1),
        "blocks.0.mlp.b_in": torch.zeros(width),
        "unembed.W_U": by_answer.T,
        "unembed.b_U": torch.zeros(task.order),
    }
    return models.build(task, Architecture(width=width, d_model=width, activation=activation), weights)


def waves(n, frequency, phases):
    """Parts [factor, element, neuron] from phases [factor, half, neuron]."""
    angles = 2 * np.pi * frequency * np.arange(n)[:, None] / n
    return np.cos(angles + np.asarray(phases)[:, :, None]).reshape(len(phases), -1, np.shape(phases)[-1])


def spread(count=36):
    """Phases for a and b that cover the torus evenly."""
    side = round(count**0.5)
    return np.mgrid[:side, :side].reshape(2, -1) * 2 * np.pi / side + [[0.3], [1.1]]


def with_generator(n, frequency, k, count=36):
    """By the definition, and not the formula: u(a·sr^k) = -u(a) and w(sr^k·b) = -w(b)."""
    table, rotations = tasks.dihedral(n).table, np.arange(n)
    parts = waves(n, frequency, spread(count)[:, None].repeat(2, axis=1))
    parts[0, table[rotations, n + k]] = -parts[0, rotations]
    parts[1, table[n + k, rotations]] = -parts[1, rotations]
    return parts


def with_axis(n, frequency, t, count=36):
    """A healthy cluster whose axis may lie between reflections."""
    delta, (a, b) = np.pi - 2 * np.pi * t * np.gcd(n, frequency) / n, spread(count)
    return waves(n, frequency, [[a, delta - a], [b, delta + b]])


def dihedral(n, *clusters, **options):
    return model_from_parts(tasks.dihedral(n), np.concatenate(clusters, axis=2), **options)


def unit(vector):
    return np.asarray(vector, dtype=float) / np.linalg.norm(vector)


def with_hinge(group, irrep, hinge, count=36, seed=0, hinge_b=None):
    """Parts u(a) = pᵀρ(a)q and w(b) = qᵀρ(b)s, with random p and s. `hinge` is q, or one q for each neuron."""
    matrices = group.irreps[irrep].matrices
    shape = (count, matrices.shape[1])
    outer = np.random.default_rng(seed).normal(size=(2, *shape))
    p, s = outer / np.linalg.norm(outer, axis=2, keepdims=True)
    q_a = np.broadcast_to(hinge, shape)
    q_b = q_a if hinge_b is None else np.broadcast_to(hinge_b, shape)
    u = np.einsum("ni,xij,nj->xn", p, matrices, q_a)
    w = np.einsum("ni,xij,nj->xn", q_b, matrices, s)
    return np.stack([u, w])


def on(task, *clusters, **options):
    return model_from_parts(task, np.concatenate(clusters, axis=2), **options)


def hinge_at(group, point):
    """The hinge in a permutation group's standard irrep whose orbit is that of a point under the permutations."""
    centred = unit(np.array(point) - np.mean(point))
    overlaps = centred[group.images] @ centred
    return np.linalg.eigh(np.einsum("g,gij->ij", overlaps, group.irreps["standard"].matrices)).eigenvectors[:, -1]
