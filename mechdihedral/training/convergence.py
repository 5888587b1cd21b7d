"""The test that ends the `fast` recipe."""

from typing import Any

import numpy as np

from mechdihedral import hooks, probes
from mechdihedral.groups import Dihedral

CONVERGED_R2 = 0.95


def has_converged(model: Any, scores: dict[str, float], goal: str) -> bool:
    """100% on train and test. For the goal "fits", also 100% with every neuron replaced by its fit, at mean R² 0.95.

    A random table has nothing to generalise or fit, so its training rows alone count.
    """
    if not model.task.is_group:
        return scores["train_accuracy"] == 1
    if scores["accuracy"] < 1 or goal == "accuracy":
        return scores["accuracy"] == 1
    analysis = probes.Analysis(model)
    fits = [probes.sinusoids(analysis, layer=layer) for layer in range(model.n_layers)]
    if fits[0].order > 1 and isinstance(model.task.group, Dihedral):  # the paper's claim is first order
        return False
    first = fits[0]
    if not first.members:
        return False
    by_cluster = np.mean([first.r2[neurons].mean() for neurons in first.members.values()])
    if min(by_cluster, first.r2[first.live].mean()) < CONVERGED_R2:
        return False
    with hooks.substitute(model, fits):
        return probes.performance(model).accuracy == 1
