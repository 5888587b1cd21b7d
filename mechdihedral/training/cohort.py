"""Seeds that take their optimiser steps side by side, round after round: the one loop that both back ends run in."""

import heapq
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import groupby

import numpy as np
import torch

from mechdihedral.core.runs import Stop
from mechdihedral.core.task_model import TaskModel
from mechdihedral.training import history, machine
from mechdihedral.training.autograd import Autograd
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.member import Member
from mechdihedral.training.resuming import Checkpoint
from mechdihedral.training.states import State
from mechdihedral.training.tuned import Tuned

# Over steps and seeds; large batches or many seeds would otherwise take gigabytes. A CPU sorts them, in its cache.
ROWS_DRAWN_AT_ONCE = {"cpu": 100_000, "cuda": 1_000_000}

Advance = Callable[[int], object]  # told of the steps as they are taken, summed over the seeds


class Cohort:
    """Trains some seeds, until each has met its goal, used up its budget or been stopped.

    Rounds are equally long. The first starts from new weights, the second goes on from it, and so on in turn.

    Args:
        blueprint: What they share.
        seeds: At most `blueprint.cohort_size` of them.
        checkpoint: Where the run is saved as it goes. If it holds a state, the run goes on from there.

    Attributes:
        step: The steps taken, over all rounds.
        training: The seeds that have not yet stopped.
        backend: Holds their weights.
    """

    def __init__(self, blueprint: Blueprint, seeds: list[int], checkpoint: Checkpoint | None = None) -> None:
        self._blueprint = blueprint
        self._recipe = blueprint.recipe
        self._checkpoint = checkpoint
        self.step = 0
        self._rounds_done = 0
        self._clock = time.perf_counter()  # up to when the members' seconds are counted
        saved = None if checkpoint is None else checkpoint.read()
        with machine.plain_torch(blueprint.device):
            self._everyone = [Member(blueprint, seed) for seed in seeds]
            self.training = self._everyone
            if saved is None:
                self._start_afresh()
            else:
                self._restore(saved)

    def run(self, advance: Advance) -> list[TaskModel]:
        """Take the steps that are left, and give each seed's best round, or the model at which it was stopped."""
        while self.training:
            stopped = self._run_round(advance)
            for index, member in enumerate(self.training):
                member.end_round(self.step, self._rounds_done, self.backend.weights(index), stopped)
            self._prepare_round()
        return [member.result() for member in self._everyone]

    def _start_afresh(self) -> None:
        """Begin an attempt, with new weights and a new optimiser."""
        blueprint = self._blueprint
        attempt = self._rounds_done // 2
        weights = [blueprint.first_weights(member.seed, attempt) for member in self.training]
        self.backend: Tuned | Autograd
        if blueprint.backend == "tuned":
            self.backend = Tuned(blueprint, weights)
        else:
            self.backend = Autograd(blueprint, weights[0], self.training[0].seed)

    def _run_round(self, advance: Advance) -> Stop | None:
        """Take what is left of a round's steps, unless every seed diverges. Gives the reason, if the run is stopped."""
        recipe = self._recipe
        start = self._rounds_done * recipe.steps
        end = start + recipe.steps
        records = history.recorded_steps(recipe, start)
        retirements = range(start + history.stride(recipe), end, history.stride(recipe))
        snapshots = [] if self._rounds_done % 2 else [start + step for step in history.snapshot_steps(recipe)]
        first = self.step + 1 if self.step > start else start  # a checkpoint is saved after its own step's pause
        pauses = (step for step, _ in groupby(heapq.merge(records, retirements, snapshots, [end])) if step >= first)
        work = self._blueprint.step_work * len(self.training)
        stepping = partial(machine.stepping, self._blueprint.device, self._blueprint.precision, work)
        stopped = None
        with ExitStack() as settings:
            settings.enter_context(stepping())
            self._clock = time.perf_counter()
            for pause in pauses:
                self._learn_until(pause, advance)
                if isinstance(self.backend, Tuned) and (pause in retirements or start < pause == end):
                    self.backend.retire()
                if pause in snapshots:
                    for index, member in enumerate(self.training):
                        member.snapshot(pause, self.backend.weights(index))
                if pause in records and not self._record():
                    break
                if pause in records and recipe.may_stop:
                    settings.close()  # a callback runs under the caller's own settings of torch
                    (alone,) = self.training  # such a run has no company
                    stopped = alone.reason_to_stop(partial(self.backend.weights, 0))
                    settings.enter_context(stepping())
                if stopped:
                    break
                if self._checkpoint is not None and self._checkpoint.is_due and start < pause < end:
                    self._count_time()
                    self._checkpoint.save(self.state)
        self._count_time()
        self._rounds_done += 1
        return stopped

    def _learn_until(self, step: int, advance: Advance) -> None:
        rows_a_step = self._recipe.batch_size * len(self.training)
        most = max(ROWS_DRAWN_AT_ONCE[self._blueprint.device.type] // rows_a_step, 1)
        while self.step < step:
            count = min(most, step - self.step)
            rows = np.stack([member.stream.take(self.step, count) for member in self.training], axis=1)
            self.backend.learn(rows, self.step)
            self.step += len(rows)
            advance(len(rows) * len(self.training))

    def _record(self) -> bool:
        """Add a point to each history, and say whether any seed's loss is still finite."""
        examples, labels = zip(*(member.stream.watched for member in self.training), strict=True)
        sides = self.training[0].stream.sides(self.step)  # which are alike for every seed
        scores = history.scores(self.backend.logits(np.stack(examples)), torch.stack(labels), sides)
        for member, own in zip(self.training, scores, strict=True):
            member.record(self.step, own)
        return any(math.isfinite(own["train_loss"]) for own in scores)

    def _count_time(self) -> None:
        now = time.perf_counter()
        for member in self.training:
            member.seconds += (now - self._clock) / len(self.training)
        self._clock = now

    def _prepare_round(self) -> None:
        """Drop the seeds that are done. If going on from the old weights did not help the rest, they get new ones."""
        unfinished = [index for index, member in enumerate(self.training) if member.stop is None]
        self.training = [self.training[index] for index in unfinished]
        if not unfinished:
            return
        with machine.plain_torch(self._blueprint.device):
            if self._rounds_done % 2 == 0:
                self._start_afresh()
            elif isinstance(self.backend, Tuned):
                self.backend.keep(unfinished)

    def state(self) -> State:
        """All that the rest of the run depends on."""
        cohort = {
            "step": self.step,
            "everyone": [member.state() for member in self._everyone],
            "backend": self.backend.state() if self.training else None,
        }
        best = [member.best.state() | {"seed": member.seed} for member in self._everyone if member.best is not None]
        return {"cohort": cohort, "rounds_done": self._rounds_done, "best": best}

    def _restore(self, state: State) -> None:
        cohort = state["cohort"]
        self.step = cohort["step"]
        self._rounds_done = state["rounds_done"]
        best = {kept["seed"]: kept for kept in state["best"]}
        for member, saved in zip(self._everyone, cohort["everyone"], strict=True):
            member.restore(saved, best.get(member.seed))
        self.training = [member for member in self._everyone if member.stop is None]
        if self.training:
            self._start_afresh()
            self.backend.restore(cohort["backend"])
