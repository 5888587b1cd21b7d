"""Some seeds' runs from start to finish: rounds of steps, each judged, until every seed is done."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mechdihedral.hooks import TaskModel
from mechdihedral.runs import Run, Stop
from mechdihedral.tasks.scoring import Scores, table_scores
from mechdihedral.training import convergence, cost, history, machine
from mechdihedral.training.autograd import Autograd
from mechdihedral.training.backend import Backend
from mechdihedral.training.callbacks import Progress, asks_to_stop, find_callback
from mechdihedral.training.cohort import Cohort
from mechdihedral.training.convergence import Verdict
from mechdihedral.training.grokked import has_settled
from mechdihedral.training.origins import Origin
from mechdihedral.training.planning import backend_of, is_full_batch
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.recipes.curriculum import short_products
from mechdihedral.training.tuned import Tuned


def assemble(origin: Origin, recipe: Recipe, seeds: list[int]) -> Cohort:
    """A cohort of these seeds at step 0. There are at most `cost.cohort_size` of them."""
    task = origin.task
    if recipe.train_mask is None:
        train_masks = {seed: task.split(seed, recipe.train_fraction) for seed in seeds}
    else:
        train_masks = dict.fromkeys(seeds, recipe.train_mask.mask)
    return Cohort(
        task,
        recipe,
        train_masks,
        start=partial(_start_backend, origin, recipe),
        device=origin.device,
        work=cost.step_work(task, origin.architecture, recipe),
        curriculum=short_products(task) if recipe.curriculum else None,
    )


def _start_backend(origin: Origin, recipe: Recipe, seeds: list[int], attempt: int) -> Backend:
    task = origin.task
    architecture = origin.architecture
    weights = [origin.first_weights(seed, attempt) for seed in seeds]
    rows_at_once = cost.rows_at_once(task, architecture)
    if backend_of(architecture, recipe) == "tuned":
        work = cost.step_work(task, architecture, recipe)
        return Tuned(
            task,
            architecture,
            weights,
            recipe,
            device=origin.device,
            work=work,
            rows_at_once=rows_at_once,
            full_batch=is_full_batch(task, recipe),
        )
    (seed,) = seeds
    model = origin.build(weights[0])
    return Autograd(task, model, recipe, seed=seed, is_inner=architecture.design.is_inner, rows_at_once=rows_at_once)


def run_rounds(origin: Origin, recipe: Recipe, seeds: list[int], advance: Callable[[int], object]) -> list[TaskModel]:
    """Train some seeds side by side, until each has met its goal, used up its budget or been stopped.

    Returns:
        In the order of `seeds`, each one's best round, or the model at which its callback stopped it.
    """
    with machine.plain_torch(origin.device):
        cohort = assemble(origin, recipe, seeds)
    members = list(cohort.members)
    may_stop = recipe.callback is not None or recipe.goal == "test"
    should_stop = partial(_reason_to_stop, origin, cohort) if may_stop else None
    best: dict[int, tuple[TaskModel, Verdict]] = {}
    for rounds_done in range(recipe.rounds):
        if convergence.starts_afresh(rounds_done, recipe):
            cohort.start_afresh()
        cohort.run_round(advance, should_stop)
        with machine.plain_torch(origin.device):
            judged = [_judge(origin, cohort, index) for index in range(len(cohort.members))]
        if should_stop is not None and not cohort.stopped and not judged[0][1].diverged:
            cohort.stopped = should_stop()

        unfinished = []
        for index, (model, verdict) in enumerate(judged):
            seed = cohort.members[index].seed
            if cohort.stopped or seed not in best or convergence.replaces(verdict, best[seed][1]):
                best[seed] = (model, verdict)
            if not convergence.is_finished(verdict, rounds_done + 1, recipe):
                unfinished.append(index)
        if cohort.stopped or not unfinished:
            break
        cohort.keep(unfinished)

    trained = []
    for member in members:
        model, _ = best[member.seed]
        assert model.run is not None
        stop = cohort.stopped or _natural_end(model.run)
        model.run = replace(model.run, seconds=member.seconds, stop=stop, solved_at=member.solved_at)
        notes = model.run.ending
        model.run = replace(model.run, notes=notes)
        model.notes = (*origin.notes(member.train_mask), *notes)
        trained.append(model)
    return trained


def _judge(origin: Origin, cohort: Cohort, index: int) -> tuple[TaskModel, Verdict]:
    """A member's hooked model, scored on the whole table, and the verdict on its round."""
    member = cohort.members[index]
    recipe = cohort.recipe
    model = origin.build(cohort.backend.weights(index))
    began = time.perf_counter()
    scores = table_scores(model.answer, origin.task, member.train_mask)
    run = Run(
        title=f"{origin}, seed {member.seed}, {recipe.name} recipe",
        seed=member.seed,
        recipe=recipe.to_dict(),
        backend=backend_of(origin.architecture, recipe),
        train_mask=member.train_mask,
        history=list(member.history),
        train_accuracy=scores["train_accuracy"],
        test_accuracy=scores["test_accuracy"],
        seconds=member.seconds,
        snapshots=dict(member.snapshots),
    )
    model.run = run
    verdict = convergence.judge(model, scores, recipe)
    if not verdict.diverged:
        cohort.record(index, scores)
    model.run = replace(run, converged=verdict.met, diverged=verdict.diverged, history=list(member.history))
    member.seconds += time.perf_counter() - began
    return model, verdict


def _natural_end(run: Run) -> Stop:
    """Why a run ended that nothing stopped within a round."""
    if run.diverged:
        return "diverged"
    return "goal" if run.converged and run.recipe["goal"] != "test" else "budget"


def _reason_to_stop(origin: Origin, cohort: Cohort) -> Stop | None:
    """Why the cohort's one member ends at the latest point of its history, if it does."""
    recipe = cohort.recipe
    (member,) = cohort.members

    def whole_table() -> Scores:
        with machine.plain_torch(origin.device):
            return table_scores(origin.build(cohort.backend.weights(0)).answer, origin.task)

    is_settled = recipe.goal == "test" and has_settled(member, recipe.settle, whole_table)
    if recipe.callback is not None and _call_back(origin, cohort):
        return "callback"
    return "goal" if is_settled else None


def _call_back(origin: Origin, cohort: Cohort) -> bool:
    """Show the callback the latest point of the cohort's one member, and say whether it asks to stop."""
    assert cohort.recipe.callback is not None
    (member,) = cohort.members
    point = member.history[-1]
    weights = cohort.backend.weights(0)

    def build() -> TaskModel:
        model = origin.build(weights)
        model.train_mask = member.train_mask
        return model

    scores = {name: point[name] for name in history.COLUMNS}
    progress = Progress(seed=member.seed, step=cohort.step, epoch=point["epoch"], _build=build, **scores)
    callback = find_callback(cohort.recipe.callback)
    return asks_to_stop(callback(progress))
