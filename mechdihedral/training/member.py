"""One seed of a cohort: the record of its run so far, and the model that it ends with."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from mechdihedral.core.runs import Run, Stop
from mechdihedral.core.task_model import TaskModel
from mechdihedral.models import Weights, weights_of
from mechdihedral.tasks.scoring import Scores
from mechdihedral.training import convergence, history, machine
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.callbacks import Progress, asks_to_stop
from mechdihedral.training.convergence import Verdict
from mechdihedral.training.states import State
from mechdihedral.training.streams import stream_of


class Round(NamedTuple):
    """One seed at the end of a round.

    Attributes:
        model: With that round's weights.
        scores: Its `table_scores`.
        verdict: How it did.
        history: The run's, up to then.
        snapshot_steps: Those of the run's snapshots up to then.
    """

    model: TaskModel
    scores: Scores
    verdict: Verdict
    history: list[dict[str, float]]
    snapshot_steps: list[int]

    def state(self) -> State:
        """The round, with its weights in place of its model."""
        return self._asdict() | {"model": weights_of(self.model), "verdict": asdict(self.verdict)}


class Member:
    """One seed's run, but for its present weights, which the back end holds.

    Attributes:
        stream: Its batches and its split.
        best: The round that it would end with.
        stop: Why it ended; None while it trains.
    """

    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self._blueprint = blueprint
        self._recipe = blueprint.recipe
        self.seed = seed
        self.stream = stream_of(blueprint.task, blueprint.recipe, seed)
        self.history: list[dict[str, float]] = []
        self.snapshots: dict[int, dict[str, np.ndarray]] = {}
        self.seconds = 0.0
        self.solved_at: int | None = None
        self.best: Round | None = None
        self.stop: Stop | None = None

    def _build(self, weights: Weights) -> TaskModel:
        model = self._blueprint.build(weights)
        model.train_mask = self.stream.train_mask
        return model

    def record(self, step: int, scores: Scores) -> None:
        """Add a point to the history, in place of any earlier scores of that step."""
        if self.history and self.history[-1]["step"] == step:
            self.history.pop()
        clock = {"step": step, **self.stream.clock(step)}
        self.history.append(clock | {name: scores.get(name, math.nan) for name in history.COLUMNS})

    def snapshot(self, step: int, weights: Weights) -> None:
        """Keep the weights of a step."""
        self.snapshots[step] = {name: weight.numpy() for name, weight in weights.items()}
        count = self._recipe.snapshots
        if self._recipe.goal == "test" and isinstance(count, int) and len(self.snapshots) > count:
            del self.snapshots[history.spare(sorted(self.snapshots))]

    def end_round(self, step: int, rounds_done: int, weights: Weights, stopped: Stop | None) -> None:
        """Score a round's model on the whole table, keep it if it is the best so far, and say whether to `stop`.

        Args:
            step: The run's, at the round's end.
            rounds_done: With this one.
            weights: Those of that step.
            stopped: Why the round was cut short, if it was.
        """
        if isinstance(self._recipe.snapshots, int) and self._recipe.snapshots:  # a count includes the last weights
            self.snapshot(step, weights)
        with machine.plain_torch(self._blueprint.device):
            model = self._build(weights)
            began = time.perf_counter()
            scores = model.table_scores()
            verdict = convergence.judge(model, scores, self._recipe)
        if not verdict.diverged:
            self.record(step, scores)
        self.seconds += time.perf_counter() - began
        if self._recipe.may_stop and not stopped and not verdict.diverged:
            stopped = self.reason_to_stop(lambda: weights)
        if stopped or self.best is None or convergence.replaces(verdict, self.best.verdict):
            self.best = Round(model, scores, verdict, history=list(self.history), snapshot_steps=list(self.snapshots))
        self.stop = stopped or convergence.stop_after(verdict, rounds_done, self._recipe)

    def reason_to_stop(self, weights: Callable[[], Weights]) -> Stop | None:
        """Why the run ends at the latest point of its history, if it does. `weights` copies those of that point."""
        point = self.history[-1]
        is_settled = self._recipe.goal == "test" and self._has_settled(point, weights)
        if self._recipe.callback is not None:
            copied = weights()  # now, since the callback may ask for its model later
            progress = Progress(
                seed=self.seed,
                step=int(point["step"]),
                epoch=point.get("epoch", math.nan),
                _build=lambda: self._build(copied),
                **{name: point[name] for name in history.COLUMNS},
            )
            if asks_to_stop(self._recipe.callback, progress):
                return "callback"
        return "goal" if is_settled else None

    def _has_settled(self, point: dict[str, float], weights: Callable[[], Weights]) -> bool:
        """Whether the table is solved, and first was at least the recipe's `settle` steps ago. Sets `solved_at`."""
        step = int(point["step"])
        is_waiting = self.solved_at is not None and step < self.solved_at + self._recipe.settle
        sample_is_solved = point["train_accuracy"] == 1 and point["test_accuracy"] == 1
        if is_waiting or not sample_is_solved:  # the whole table is dear, so it is scored last
            return False
        with machine.plain_torch(self._blueprint.device):
            if self._build(weights()).table_scores()["accuracy"] < 1:
                return False
        if self.solved_at is None:
            self.solved_at = step
        return step >= self.solved_at + self._recipe.settle

    def result(self) -> TaskModel:
        """The model of the best round, with the record of its run."""
        best = self.best
        assert best is not None
        snapshots = {step: self.snapshots[step] for step in best.snapshot_steps}
        last_step = int(best.history[-1]["step"])
        if last_step in snapshots and not best.verdict.diverged:  # a fresh start at that step may have overwritten it
            snapshots[last_step] = {name: weight.numpy() for name, weight in weights_of(best.model).items()}
        run = Run(
            title=f"{self._blueprint}, seed {self.seed}, {self._recipe.name} recipe",
            seed=self.seed,
            recipe=self._recipe.to_dict(),
            backend=self._blueprint.backend,
            train_mask=self.stream.train_mask,
            history=best.history,
            train_accuracy=best.scores["train_accuracy"],
            test_accuracy=best.scores.get("test_accuracy", math.nan),
            seconds=self.seconds,
            converged=best.verdict.met,
            diverged=best.verdict.diverged,
            snapshots=snapshots,
            stop=self.stop,
            solved_at=self.solved_at,
            word_length=self.stream.word_length,
        )
        best.model.run = replace(run, notes=run.ending)
        best.model.notes = (*self._blueprint.notes(self.stream.train_mask), *run.ending)
        return best.model

    def state(self) -> State:
        """All that changes as it trains, but for `best`."""
        return {
            "stream": self.stream.state(),
            "history": self.history,
            "snapshots": list(self.snapshots.items()),
            "seconds": self.seconds,
            "solved_at": self.solved_at,
            "stop": self.stop,
        }

    def restore(self, state: State, best: State | None) -> None:
        """Take a member's `state`, and that of its best round if it has one."""
        self.stream.restore(state["stream"])
        self.history = state["history"]
        self.snapshots = dict(state["snapshots"])
        self.seconds = state["seconds"]
        self.solved_at = state["solved_at"]
        self.stop = state["stop"]
        if best is not None:
            model = self._build(best["model"])
            verdict = Verdict(**best["verdict"] | {"merit": tuple(best["verdict"]["merit"])})
            self.best = Round(model, best["scores"], verdict, best["history"], best["snapshot_steps"])
