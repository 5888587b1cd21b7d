"""Whether a round met its goal, what comes next, and which round is kept. docs/convergence.md gives the reasons."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from mechdihedral.core.runs import Stop
from mechdihedral.groups import Dihedral
from mechdihedral.tasks.randomness import sample
from mechdihedral.tasks.scoring import SAMPLED_ROWS, Scores, row_scores
from mechdihedral.training.recipe import Recipe

if TYPE_CHECKING:
    from mechdihedral.core.task_model import TaskModel
    from mechdihedral.probes import Analysis

GOOD_R2 = 0.95  # the least mean R² that the goal "fits" accepts


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """How one round of one seed ended.

    Attributes:
        met: Whether the recipe's goal was met, or None where it has none. This becomes `run.converged`.
        merit: Orders the rounds that fall short; higher is better.
        diverged: Whether the training loss is no longer finite.
    """

    met: bool | None
    merit: tuple[float, ...]
    diverged: bool = False


DIVERGED = Verdict(met=None, merit=(-math.inf,), diverged=True)


def judge(model: "TaskModel", scores: Scores, recipe: Recipe) -> Verdict:
    """Judge the model at the end of a round.

    The goals "train" and "none" read the training rows alone. "test" and "accuracy" also read the test rows, and
    "fits" the probes as well, so those three choose weights by what is later measured on them.

    Args:
        model: The round's model, which knows its `train_mask`.
        scores: Its `table_scores`, on both sides of the split.
        recipe: Names the goal.

    Returns:
        The round's verdict.
    """
    if not math.isfinite(scores["train_loss"]):
        return DIVERGED
    train_accuracy = scores["train_accuracy"]
    if recipe.goal == "none":
        return Verdict(met=None, merit=(train_accuracy,))
    # A random table has nothing to generalise or fit, whatever the goal.
    if recipe.goal == "train" or not model.task.is_group:
        return _judge_training_rows(model, train_accuracy, recipe.evenness)
    met = scores["accuracy"] == 1
    if met and recipe.goal == "fits":
        met = has_good_fits(model)
    return Verdict(met=met, merit=(train_accuracy, scores["accuracy"]))


def _judge_training_rows(model: "TaskModel", accuracy: float, least_evenness: float) -> Verdict:
    if accuracy < 1 or not least_evenness:
        return Verdict(met=accuracy == 1, merit=(accuracy, 0.0))
    found = evenness(model)
    return Verdict(met=found >= least_evenness, merit=(accuracy, found))


def evenness(model: "TaskModel") -> float:
    """The mean margin on a run's training rows, in standard deviations of those margins.

    A network that has learned the group treats all products alike, so its margins are nearly equal. One that patches
    some rows by other means has uneven margins, even when every answer is right. A large table is sampled.
    """
    assert model.train_mask is not None
    train_rows = np.flatnonzero(model.train_mask)
    rows = train_rows[sample(len(train_rows), SAMPLED_ROWS)]
    with torch.no_grad():
        logits = model.answer(model.task.tokens[rows])[:, -1]
    _, _, margins = row_scores(logits.float(), model.task.labels[rows])
    return float(margins.mean() / margins.std(correction=0))


def stop_after(verdict: Verdict, rounds_done: int, recipe: Recipe) -> Stop | None:
    """Why a seed stops after a whole round, or None if it goes on."""
    if verdict.diverged:
        return "diverged"
    if verdict.met and recipe.goal != "test":  # that goal stops a round itself, once the run has settled
        return "goal"
    return "budget" if rounds_done >= recipe.rounds else None


def replaces(latest: Verdict, best: Verdict) -> bool:
    """Whether the latest round is kept in place of the best so far. A further round can do harm."""
    return (bool(latest.met), latest.merit) >= (bool(best.met), best.merit)


def fit_quality(analysis: "Analysis") -> tuple[bool, bool]:
    """How far the paper's claim holds of a model. One without clusters passes neither test.

    Returns:
        Whether the first layer's mean R² reaches `GOOD_R2`, over neurons and over clusters, with fits of first order on
        a dihedral group. And whether every answer is right when each neuron is replaced by its fit.
    """
    from mechdihedral import hooks, probes

    model = analysis.reader.model
    fits = [probes.sinusoids(analysis, layer=layer) for layer in range(model.n_layers)]
    first = fits[0]
    if not first.members:
        return False, False
    over_clusters = np.mean([first.r2[neurons].mean() for neurons in first.members.values()])
    over_neurons = first.r2[first.live].mean()
    has_the_papers_form = first.order == 1 or not isinstance(model.task.group, Dihedral)
    is_fitted = has_the_papers_form and min(over_clusters, over_neurons) >= GOOD_R2
    with hooks.substitute(model, fits):
        accuracy = probes.performance(model).accuracy
    return bool(is_fitted), accuracy == 1


def has_good_fits(model: "TaskModel") -> bool:
    """Whether each group of a model passes both tests of `fit_quality`, which the goal "fits" asks for."""
    # Imported here and above, so that training loads the probes only for the goal "fits".
    from mechdihedral import probes

    return all(all(fit_quality(analysis)) for analysis in probes.Analysis(model).views().values())
