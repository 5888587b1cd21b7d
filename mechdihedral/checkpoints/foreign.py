"""Someone else's weights: find how they are meant to be read, and relabel them in the paper's convention."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from mechdihedral import tasks
from mechdihedral.checkpoints import layouts, orders
from mechdihedral.checkpoints.stored import Stored
from mechdihedral.errors import InputError
from mechdihedral.models import Weights
from mechdihedral.notes import percent, unsolved
from mechdihedral.tasks import Task
from mechdihedral.tasks.scoring import sampled_accuracy

MIN_ACCURACY = 0.9  # a wrong order can still agree with the right one on over half of a small table
GUESSED_ACTIVATIONS = ("relu", "gelu", "quadratic")


def _relabel(weights: Weights, order: Int[np.ndarray, " element"]) -> Weights:
    tokens = np.concatenate([order, np.arange(len(order), weights["embed.W_E"].shape[-2])])
    outputs = {name: weights[name][..., order] for name in ("unembed.W_U", "unembed.b_U")}
    return weights | outputs | {"embed.W_E": weights["embed.W_E"][..., tokens, :]}


def interpret(state: Weights, task: Task, activation: str | None, min_accuracy: float) -> Stored:
    """A state dict does not record the activation, so the first that fits is taken, and named."""
    layout, readings = layouts.readings(state, task)
    group, listings = orders.candidates(task.group)
    task, best = task if group is task.group else tasks.from_group(group, length=task.length), (0.0, "")
    for guess in [activation] if activation else GUESSED_ACTIVATIONS:
        options = [
            (name, Stored(task, replace(architecture, activation=guess), _relabel(weights, order)))
            for architecture, weights in readings
            for name, order in listings.items()
        ]
        scores = [sampled_accuracy(stored.build(), task) for _, stored in options]
        name, stored = options[int(np.argmax(scores))]
        if max(scores) >= min_accuracy:
            equals = ', a trailing "=" token' * stored.architecture.equals_token
            assumed = "" if activation else " (assumed)"
            found = f"Read as {layout} with {guess}{assumed}{equals} and elements in {name}"
            return _with_accuracy(replace(stored, notes=(f"{found}; results use this project's order.",)))
        best = max(best, (max(scores), name))
    raise InputError(
        f"No element order of {task.name} fits: the best, {best[1]}, scores {percent(best[0])}. Check the group, "
        "or give the table that it was trained on as the group (a .csv or .npy file)."
    )


def _with_accuracy(stored: Stored) -> Stored:
    from mechdihedral import probes  # imports TransformerLens, which a native file's errors should not wait for

    accuracy = probes.performance(stored.build()).accuracy
    warning = (unsolved(accuracy),)
    return stored if accuracy == 1 else replace(stored, notes=stored.notes + warning)
