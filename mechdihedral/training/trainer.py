"""Task and recipe to trained, hooked models."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import torch

from mechdihedral import models, tasks
from mechdihedral.errors import InputError
from mechdihedral.models import Architecture
from mechdihedral.models.architecture import count_weights
from mechdihedral.progress import bar
from mechdihedral.runs import Run
from mechdihedral.tasks import Task
from mechdihedral.tasks.scoring import table_scores
from mechdihedral.training import convergence
from mechdihedral.training.cohort import Cohort
from mechdihedral.training.convergence import Verdict
from mechdihedral.training.cost import cohort_size
from mechdihedral.training.planning import plan
from mechdihedral.training.recipe import Recipe

MAX_SNAPSHOTS = 1000


def train(task: Task | str, arch: str | Architecture = "mlp", *, seed: int = 0, **options: Any) -> Any:
    """Train one hooked model; `model.run` holds its history. The options are those of `train_many`."""
    (model,) = train_many(task, arch, seeds=[seed], **options)
    if model.run.diverged:
        rate = model.run.recipe["learning_rate"]
        raise InputError(f"Training diverged to NaN at a learning rate of {rate:g}; use a lower one.")
    return model


def train_many(
    task: Task | str,
    arch: str | Architecture = "mlp",
    *,
    seeds: Iterable[int],
    recipe: str | Recipe = "fast",
    device: str | torch.device = "cpu",
    snapshots: int = 0,
    progress: bool = True,
    **options: Any,
) -> list[Any]:
    """Train several seeds side by side, and return their models in the order of `seeds`.

    `options` are fields of `Architecture` (layers, width, activation, ...) or `Recipe` (learning_rate, penalty,
    ...), or `epochs`. `snapshots` keeps that many copies of the weights for `probes.trajectory`.
    A seed that diverges comes back with `run.diverged` set.
    """
    task = tasks.resolve(task)
    architecture, recipe = plan(task, arch, recipe, **options)
    place, seeds = models.find_device(device), list(seeds)
    if not 0 <= snapshots <= (most := min(MAX_SNAPSHOTS, 10**9 // count_weights(task, architecture))):
        raise InputError(f"snapshots must be from 0 to {most} for this model, not {snapshots}.")
    size = cohort_size(task, architecture, recipe, place)
    trained: dict[int, Any] = {}
    with bar(len(seeds) * recipe.steps, f"{task} {architecture}", shown=progress) as steps:

        def advance(count: int) -> None:
            steps.total += recipe.steps * (steps.n + count > steps.total)  # a further round
            steps.update(count)

        for start in range(0, len(seeds), size):
            cohort = Cohort(task, architecture, recipe, seeds[start : start + size], place, snapshots)
            trained |= {model.run.seed: model for model in _finish(cohort, advance)}
    return [trained[seed] for seed in seeds]


def _finish(cohort: Cohort, advance: Callable[[int], object]) -> Iterator[Any]:
    """Run rounds until each seed has converged or used up its budget."""
    recipe = cohort.recipe
    best: dict[int, tuple[Any, Verdict]] = {}
    for rounds_done in range(recipe.rounds):
        start = time.perf_counter()
        if convergence.starts_afresh(rounds_done, recipe):
            cohort.start_afresh()
        cohort.run_round(advance)
        seconds_each = (time.perf_counter() - start) / len(cohort.members)
        unfinished = []
        for index, member in enumerate(cohort.members):
            member.seconds += seconds_each
            latest, verdict = _judge(cohort, index)
            if member.seed not in best or convergence.replaces(verdict, best[member.seed][1]):
                best[member.seed] = (latest, verdict)
            if convergence.is_finished(verdict, rounds_done + 1, recipe):
                model, _ = best[member.seed]
                model.run = replace(model.run, seconds=member.seconds)
                yield model
            else:
                unfinished.append(index)
        if not unfinished:
            return
        cohort.keep(unfinished)


def _judge(cohort: Cohort, index: int) -> tuple[Any, Verdict]:
    """A member's hooked model, scored on the whole table, and the verdict on its round."""
    member, weights, recipe = cohort.members[index], cohort.parameters.weights(index), cohort.recipe
    model = models.build(cohort.task, cohort.architecture, weights, device=cohort.device)
    start = time.perf_counter()
    model.run = Run(
        title=f"{cohort.task} {cohort.architecture}, seed {member.seed}, {recipe.name} recipe",
        seed=member.seed, recipe=asdict(recipe), train_mask=member.train_mask, history=list(member.history),
        train_accuracy=0.0, test_accuracy=0.0, seconds=member.seconds, snapshots=dict(member.snapshots),
    )  # fmt: skip
    scores = table_scores(lambda tokens: model(tokens.to(cohort.device)), cohort.task, member.train_mask)
    accuracies = {name: scores[name] for name in ("train_accuracy", "test_accuracy")}
    model.run = replace(model.run, **accuracies)
    verdict = convergence.judge(model, scores, recipe)
    if verdict.diverged:
        model.run = replace(model.run, train_accuracy=0.0, test_accuracy=0.0, diverged=True)
        return model, verdict
    sides = (f"{side}_{measure}" for side in ("train", "test") for measure in ("loss", "accuracy"))
    member.history.append(cohort.clock() | {name: scores[name] for name in sides})
    member.seconds += time.perf_counter() - start
    model.run = replace(model.run, converged=verdict.met, history=list(member.history))
    return model, verdict
