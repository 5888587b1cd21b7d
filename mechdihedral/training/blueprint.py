"""All that decides a run except its seed, and what follows from it: the first weights, the work and the memory."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from mechdihedral import models
from mechdihedral.core.matmul import has_bfloat16
from mechdihedral.core.task_model import TaskModel
from mechdihedral.models import Architecture, Weights
from mechdihedral.models.weights import MAX_WEIGHTS, count_weights
from mechdihedral.notes import Note
from mechdihedral.options.recipe import Precision
from mechdihedral.tasks import Running, Task
from mechdihedral.training.backend import backend_of
from mechdihedral.training.machine import SHARED_WORK
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.separation import separated

# Multiply-adds a step for a whole cohort. On a CPU, larger ones fall out of the cache and gain nothing.
COHORT_WORK = {"cpu": 1.5e8, "cuda": 2e10}
BFLOAT16_WORK = 5e8  # multiply-adds of one seed's step, as `fast` has from D96 on; smaller runs take a second or two
ACTIVATIONS_AT_ONCE = 2**26  # 256 MB of float32; with their gradients, a few times that


@dataclass(frozen=True)
class Blueprint:
    """Starts each seed from its own draw of weights, and makes hooked models of the weights that follow."""

    task: Task
    architecture: Architecture
    recipe: Recipe
    device: torch.device

    def first_weights(self, seed: int, attempt: int) -> Weights:
        """The weights that an attempt starts from. Attempts are counted from 0."""
        weights = self._drawn(seed, attempt)
        return separated(weights, self.task) if self.recipe.separate_neurons else weights

    def _drawn(self, seed: int, attempt: int) -> Weights:
        drawn = models.initial_weights(self.task, self.architecture, seed, attempt)
        scale = self.recipe.embedding_scale
        return {name: weight * scale if name == "embed.W_E" else weight for name, weight in drawn.items()}

    def build(self, weights: Weights) -> TaskModel:
        """A new model with these weights."""
        return models.build(self.task, self.architecture, weights, device=self.device)

    def notes(self, train_mask: Bool[np.ndarray, " row"] | None) -> tuple[Note, ...]:
        """What a model trained on these rows must say about where it came from."""
        return ()

    @cached_property
    def backend(self) -> str:
        """What computes the gradients: "tuned" or "autograd"."""
        return backend_of(self.architecture, self.recipe)

    @cached_property
    def step_work(self) -> float:
        """Roughly the multiply-adds of one seed's step at full width."""
        token_tables = self.task.length * self.task.order * self.architecture.d_model * self.architecture.width
        forward = self.recipe.batch_size * self.architecture.design.work(self.task) + token_tables
        return 3.0 * forward  # the backward pass has two products for each of the forward's

    @property
    def precision(self) -> Precision:
        """One of torch's own precisions. Under "auto", a small step gains nothing from less than the highest."""
        if self.recipe.matmul_precision != "auto":
            return self.recipe.matmul_precision
        return "medium" if self.step_work > SHARED_WORK else "highest"

    @property
    def gradient_type(self) -> torch.dtype:
        """The type in which the tuned back end computes the gradient. The weights and the optimiser stay in float32.

        The precision "medium" allows bfloat16, which doubles the speed of the products, but torch takes that up only on
        processors with AMX. So the one model on which it has been compared with float32 asks for it outright.
        """
        pays = self.device.type == "cpu" and self.step_work >= BFLOAT16_WORK and has_bfloat16()
        is_allowed = self.precision == "medium" and self.architecture.is_one_layer_relu_mlp
        return torch.bfloat16 if pays and is_allowed and not self.recipe.precise_loss else torch.float32

    @cached_property
    def rows_at_once(self) -> int:
        """The most rows whose activations are held together. A larger batch is run in pieces."""
        architecture = self.architecture
        stream = 4 * architecture.d_model * architecture.layers  # with a transformer's queries, keys and values
        neurons = architecture.width * architecture.n_layers
        each_row = self.task.length * (stream + neurons) + self.task.order
        return max(ACTIVATIONS_AT_ONCE // each_row, 1)

    @cached_property
    def is_full_batch(self) -> bool:
        """Whether every step is on all the training rows of a table."""
        return self.recipe.batch_size == self.recipe.train_rows(self.task) and not self.recipe.curriculum

    @property
    def cohort_size(self) -> int:
        """How many seeds train side by side. Autograd gains nothing from company, and a stop is for one seed alone."""
        if self.backend == "autograd" or self.recipe.may_stop:
            return 1
        by_work = int(COHORT_WORK[self.device.type] / self.step_work)
        by_memory = MAX_WEIGHTS // count_weights(self.task, self.architecture)
        return max(min(by_work, by_memory), 1)

    @cached_property
    def digest(self) -> str:
        """Differs between any two blueprints that could give different runs under one recipe."""
        return self._digest(f"{self} {self.architecture!r} {self.device.type}")

    def _digest(self, text: str, weights: Iterable[Tensor] = ()) -> str:
        """Of some text, what decides the task's examples, and some weights."""
        task = self.task
        if isinstance(task, Running):
            examples = [torch.tensor(each) for each in (task.table, task.alphabet, task.length)]
        else:
            examples = [task.tokens, task.labels]
        digest = hashlib.sha256(text.encode())
        for tensor in (*examples, *weights):
            digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def __str__(self) -> str:
        return f"{self.task} {self.architecture}"
