"""MLPs whose logits are exactly those of Algorithm 1."""

import itertools

import numpy as np
import torch

from mechdihedral import models
from mechdihedral.groups import Dihedral
from mechdihedral.models import Architecture


def hinge_model(task, alphas):
    """Gives class c the logit Σ α·qᵀρ(a⁻¹·c·b⁻¹)q, for some irreps ρ and a fixed q in each.

    With p and s running over the axes, that is Σ (pᵀρ(a)q)·(qᵀρ(b)s)·(pᵀρ(c)s). Two squared neurons make each product.
    """
    a_parts, b_parts, outgoing = [], [], []
    for name, alpha in alphas.items():
        matrices = task.group.irreps[name].matrices
        q = hinge_of(task, name)
        for p, s, sign in itertools.product(range(len(q)), range(len(q)), (1, -1)):
            a_parts.append((matrices @ q)[:, p])
            b_parts.append(sign * (q @ matrices)[:, s])
            outgoing.append(sign * alpha / 4 * matrices[:, p, s])
    width = len(outgoing)
    weights = {
        "embed.W_E": torch.tensor(np.array([a_parts, b_parts])).mT.float(),
        "blocks.0.mlp.W_in": torch.eye(width).repeat(2, 1),
        "blocks.0.mlp.b_in": torch.zeros(width),
        "unembed.W_U": torch.tensor(np.array(outgoing)).float(),
        "unembed.b_U": torch.zeros(task.order),
    }
    return models.build(task, Architecture(width=width, d_model=width, activation="quadratic"), weights)


def hinge_of(task, name):
    """In a plane of D_n, the direction that s negates; elsewhere one that nothing fixes."""
    irrep = task.group.irreps[name]
    if isinstance(task.group, Dihedral):
        return np.linalg.eigh(irrep.matrices[task.group.element("s")]).eigenvectors[:, 0]
    q = np.random.default_rng(0).normal(size=irrep.dimension)
    return q / np.linalg.norm(q)
