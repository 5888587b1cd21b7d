"""Seeds that take their optimiser steps side by side."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool

from mechdihedral.models import Architecture, initial_weights
from mechdihedral.tasks import Task
from mechdihedral.training.batches import RowStream, batches
from mechdihedral.training.cost import step_work
from mechdihedral.training.history import Watch
from mechdihedral.training.machine import suits_numpy, tuned
from mechdihedral.training.parameters import Parameters
from mechdihedral.training.passes import Pass
from mechdihedral.training.recipe import Recipe


@dataclass
class Member:
    seed: int
    train_mask: Bool[np.ndarray, " row"]
    stream: RowStream
    history: list[dict[str, float]] = field(default_factory=list)
    snapshots: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)
    seconds: float = 0.0


class Cohort:
    def __init__(
        self,
        task: Task,
        architecture: Architecture,
        recipe: Recipe,
        seeds: list[int],
        device: torch.device,
        snapshots: int,
    ) -> None:
        self.task, self.architecture, self.recipe, self.device, self.step = task, architecture, recipe, device, 0
        masks = {seed: task.split(seed, recipe.train_fraction) for seed in seeds}
        self.members = [Member(seed, masks[seed], RowStream(seed, masks[seed], recipe.batch_size)) for seed in seeds]
        self.steps_per_epoch = task.train_size(recipe.train_fraction) // recipe.batch_size
        # Denser at the start, where the graphs form.
        self._snapshot_steps = set(np.round(np.linspace(0, 1, snapshots) ** 2 * recipe.steps).astype(int).tolist())
        self.start_afresh()

    def start_afresh(self) -> None:
        """From the seeds' initial weights; on later attempts, from their next draws."""
        task, attempt = self.task, self.step // max(2 * self.recipe.steps, 1)
        with torch.inference_mode():
            weights = [initial_weights(task, self.architecture, member.seed, attempt) for member in self.members]
            self.parameters = Parameters(weights, self.architecture, task.length, self.device)
        for member in self.members if self.recipe.curriculum else []:
            member.stream.lead_with_short_products(task, int(self.recipe.curriculum * self.recipe.steps))

    def keep(self, members: list[int]) -> None:
        self.members = [self.members[index] for index in members]
        with torch.inference_mode():
            self.parameters.keep_seeds(members)

    def run_round(self, advance: Callable[[int], object]) -> None:
        recipe, parameters, end = self.recipe, self.parameters, self.step + self.recipe.steps
        chunk, next_record = int(np.clip(recipe.steps // 40, 16, 256)), self.step + bool(self.step)
        masks = np.stack([member.train_mask for member in self.members])
        watch = Watch(self.task, self.architecture.kind, masks, self.device)
        work = len(self.members) * step_work(self.task, self.architecture, recipe)
        new_pass = partial(Pass, parameters, numpy_products=suits_numpy(work, recipe.matmul_precision, self.device))
        passes: dict[tuple[int, ...], Pass] = {}  # by a batch's sizes, which vary with the tokens that it holds
        with tuned(work, recipe.matmul_precision):
            while self.step < end:
                if self.step >= next_record:
                    if not self._record(watch.scores(new_pass(watch.batch, backward=False))):
                        break
                    next_record = self.step + min(self.step // 5, recipe.steps // 20)
                count = min(chunk, end - self.step)
                rows = np.stack([member.stream.take(count) for member in self.members], axis=1)
                for batch in batches(self.task, self.architecture.kind, rows, self.device):
                    if self.step % (2 * recipe.steps) in self._snapshot_steps:
                        self._snapshot()
                    if batch.sizes not in passes:
                        passes[batch.sizes] = new_pass(batch, backward=True)
                    passes[batch.sizes](batch)
                    rate, penalty = recipe.rate_at(self.step), recipe.penalty_at(self.step)
                    parameters.adam(rate, recipe.beta2, penalty, recipe.inner_rate)
                    self.step += 1
                if recipe.retire_below and parameters.retire(recipe.retire_below):
                    passes.clear()
                advance(count * len(self.members))
            if self._snapshot_steps:
                self._snapshot()

    def _snapshot(self) -> None:
        for index, member in enumerate(self.members):
            member.snapshots[self.step] = {name: w.numpy() for name, w in self.parameters.weights(index).items()}

    def clock(self) -> dict[str, float]:
        return {"step": self.step, "epoch": self.step / self.steps_per_epoch}

    def _record(self, scores: list[dict[str, float]]) -> bool:
        """Add to each history. False once every seed has diverged."""
        for member, each in zip(self.members, scores, strict=True):
            member.history.append(self.clock() | each)
        return any(np.isfinite(each["train_loss"]) for each in scores)
