"""The optimisers, for both back ends. Before each step the back end sets the rate, and adds the penalty's gradient."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from mechdihedral.training.recipe import Recipe

Groups = list[dict[str, Any]]  # torch.optim's groups of parameters

ADAM_EPSILON = 1e-8  # torch's default


class Flat(NamedTuple):
    """Many weights end to end, with their state. Each is a list of pieces, as torch's fused kernels take it."""

    value: list[Tensor]
    mean: list[Tensor]
    square: list[Tensor]
    grad: list[Tensor]
    steps: list[Tensor]


def create(groups: Groups, recipe: Recipe) -> torch.optim.Optimizer:
    """The recipe's optimiser, from torch.optim."""
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum, weight_decay=recipe.weight_decay)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    betas = (recipe.momentum, recipe.beta2)
    return kind(groups, betas=betas, eps=ADAM_EPSILON, weight_decay=recipe.weight_decay, fused=True)


def flat_step(flat: Flat, rate: float, penalty: float, recipe: Recipe) -> None:
    """Adam's or AdamW's step, by the kernel behind `fused=True`, whose wrapper would cost more than a small step."""
    if recipe.optimizer == "adamw":
        add_penalty(flat.grad, flat.value, penalty)
        kernel = torch._fused_adamw_
        decay = recipe.weight_decay
    else:  # Adam adds its decay to the gradient, so the decay can carry the penalty's gradient too
        kernel = torch._fused_adam_
        decay = 2 * penalty + recipe.weight_decay
    kernel(
        flat.value,
        flat.grad,
        flat.mean,
        flat.square,
        [],  # AMSGrad's maxima
        flat.steps,
        lr=rate,
        beta1=recipe.momentum,
        beta2=recipe.beta2,
        weight_decay=decay,
        eps=ADAM_EPSILON,
        amsgrad=False,
        maximize=False,
    )


def add_penalty(grads: list[Tensor], values: list[Tensor], penalty: float) -> None:
    """Add the gradient of penalty·Σθ²."""
    if penalty:
        for grad, value in zip(grads, values, strict=True):
            grad.add_(value, alpha=2 * penalty)
