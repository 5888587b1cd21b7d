"""The `fast` recipe. docs/training.md says what it changes, and where it has been checked."""

from dataclasses import replace
from typing import Any

from mechdihedral.models import Architecture
from mechdihedral.tasks import Task
from mechdihedral.training.recipe import Recipe

BASE = Recipe("fast", 0.0, 0.0, batch_size=1, steps=0, rounds=6, schedule="trapezoid", beta2=0.95, retire_below=1e-3)


def _dense(order: int) -> Recipe:
    """The gradient's signal falls with the order, so the batch grows and the rate and penalty shrink."""
    scale = 36 / order
    # Below D18 there are few irreps, and neurons pick up each other's harmonics unless pruned harder.
    small = max(scale, 1)
    return replace(
        BASE,
        learning_rate=min(2.9 / order, 0.03 * small, 0.05),
        penalty=3e-4 * scale**1.5 * small**2.5,
        batch_size=max(round(8 * order / small**2), 56),
        steps=max(600, round(2.7 * order)),
        penalty_ramp=0.3 if order < 128 else 0.5,
    )


def _transformer(order: int) -> Recipe:
    scale = 36 / order
    if order > 48:
        # Slow inner matrices and a late penalty keep the first frequency from crowding out the rest.
        sizes: Any = {"batch_size": 8 * order, "steps": max(1000, 8 * order), "penalty_ramp": min(order / 250, 0.9)}
        return replace(BASE, learning_rate=1.5 / order, penalty=1e-3 * scale, inner_rate=0.1, **sizes)
    shape: Any = {"batch_size": max(4 * order, 16), "steps": 2000, "schedule": "cosine", "beta2": 0.9}
    return replace(
        BASE, learning_rate=6e-3 * min(scale, 1) ** 0.5, penalty=5e-4 * scale**1.5, penalty_ramp=0.1, **shape
    )


def fast(task: Task, architecture: Architecture) -> Recipe:
    """A few large, noisy steps under a strong penalty, by a rule in the group's order."""
    order, depth, transformer = task.order, architecture.n_layers, architecture.kind == "transformer"
    base = _transformer(order) if transformer else _dense(order)
    rate, penalty, batch, steps = base.learning_rate, base.penalty, base.batch_size, base.steps
    if transformer:
        rate /= depth
    elif architecture.kind == "rnn" or depth > 1:
        rate, steps, batch = min(rate, 0.03) / 3 / max(depth / 2, 1), steps * 2, batch // 2
    if architecture.activation == "quadratic":
        rate /= 4
    if task.length > 2:
        base = replace(base, penalty_ramp=0.7, curriculum=0.3)
        batch, steps = 128 * (task.length - 1), 1500 * (task.length - 2) * (2 if transformer else 1)
        rate, penalty = min(rate, 0.01), (6e-4 if task.length == 3 else 2e-4) * 12 / order
    if not task.is_group:  # nothing to find, so the penalty would only get in the way of memorising
        rate, penalty, batch, steps = rate / 3, 1e-6 * (36 / order) ** 2, 8 * order, max(steps, order**2 // 2)
    shallow = depth == 1 and task.length == 2
    fails_often = order < 36 or (transformer and order > 128)  # a quarter of attempts or more end with impure neurons
    return replace(
        base,
        learning_rate=rate,
        penalty=min(penalty, 2e-3),
        batch_size=batch,
        steps=steps,
        rounds=base.rounds * (2 if shallow and task.is_group and fails_often else 1),
        goal="train",
        matmul_precision="highest" if shallow and batch * order <= 20_000 else "medium",
    )
