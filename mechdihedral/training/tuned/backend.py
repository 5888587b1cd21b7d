"""The tuned passes as a back end of the training loop."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.models import Weights
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.machine import SHARED_WORK
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.states import State
from mechdihedral.training.tuned import equals
from mechdihedral.training.tuned.batches import Batch, Examples
from mechdihedral.training.tuned.graphs import Graph
from mechdihedral.training.tuned.one_hot import OneHotBatches
from mechdihedral.training.tuned.parameters import Parameters
from mechdihedral.training.tuned.passes import Pass
from mechdihedral.training.tuned.sorted_bags import sorted_batches


class Tuned:
    """The weights and the optimiser of any number of seeds, from a fresh start. An example is a row's number.

    Args:
        blueprint: One for which `backend_of` gives "tuned".
        weights: Each seed's first weights.
    """

    def __init__(self, blueprint: Blueprint, weights: list[Weights]) -> None:
        task = blueprint.task
        architecture = blueprint.architecture
        self._blueprint = blueprint
        self._recipe = blueprint.recipe
        self._device = device = blueprint.device
        self._seeds = len(weights)
        vocabulary = weights[0]["embed.W_E"].shape[-2]
        self._passes: dict[tuple[int, ...], Pass] = {}  # by a batch's sizes, which vary with the tokens that it holds
        self._full_passes: list[Callable[[], object]] = []  # together they give the gradient of a full batch
        tokens = task.with_equals(task.tokens) if architecture.equals_token else task.tokens
        self._examples = Examples(tokens, task.labels)
        self._batches: Callable[[Int[np.ndarray, "step seed example"]], list[Batch]]
        if device.type == "cuda":
            self._batches = OneHotBatches(self._examples, architecture.kind, vocabulary, device)
        else:
            self._batches = partial(sorted_batches, self._examples, architecture.kind, vocabulary)
        self._last_settings: tuple[float, float] | None = None  # the rate and the penalty
        self._update_graph: Graph | None = None
        with torch.inference_mode():
            self.parameters = Parameters(weights, architecture, tokens.shape[1], device)

    @torch.inference_mode()
    def learn(self, rows: Int[np.ndarray, "step seed example"], first_step: int) -> None:
        """Take a step on each batch, at the rate and the penalty that the recipe has from `first_step` on."""
        for step, fill_gradients in enumerate(self._gradients(rows), first_step):
            fill_gradients()
            update = self._updater(self._recipe.rate_at(step), self._recipe.penalty_at(step))
            update()

    def _updater(self, rate: float, penalty: float) -> Callable[[], None]:
        """The optimiser's step. A CUDA graph holds the rate and the penalty, so it serves only while they stay put."""
        update = partial(_update, self.parameters, self._recipe, rate, penalty)
        if self._device.type != "cuda" or (rate, penalty) != self._last_settings:
            self._last_settings = (rate, penalty)
            self._update_graph = None
            return update
        if self._update_graph is None:
            self._update_graph = Graph([update], self._device)
        return self._update_graph

    def _gradients(self, rows: Int[np.ndarray, "step seed example"]) -> list[Callable[[], None]]:
        """For each step, the function that leaves its gradients in the parameters."""
        if rows.shape[2] > self._blueprint.rows_at_once:
            return [partial(self._gradient_in_pieces, batch_rows) for batch_rows in rows]
        if self._blueprint.is_full_batch:
            return [partial(self._full_gradient, rows[0])] * len(rows)
        return [partial(self._gradient, batch) for batch in self._batches(rows)]

    def _full_gradient(self, rows: Int[np.ndarray, "seed example"]) -> None:
        if not self._full_passes:
            self._full_passes = self._new_full_passes(rows)
        for full_pass in self._full_passes:
            full_pass()

    def _new_full_passes(self, rows: Int[np.ndarray, "seed example"]) -> list[Callable[[], object]]:
        # The tables save arithmetic at the price of many small calls, which is the wrong trade on a GPU.
        if self._device.type == "cuda" or not equals.applies(self.parameters.architecture, rows.shape[1]):
            (batch,) = self._batches(rows[None])
            return [partial(self._gradient, batch)]
        factors = self._examples.tokens[:, :-1]
        labels = self._examples.labels
        return [
            equals.EqualsPass(self.parameters, member, factors[own], labels[own], precise=self._recipe.precise_loss)
            for member, own in enumerate(torch.tensor(rows))
        ]

    def _gradient(self, batch: Batch) -> None:
        if batch.sizes not in self._passes:
            self._passes[batch.sizes] = self._new_pass(batch, backward=True)
        self._passes[batch.sizes](batch)

    def _gradient_in_pieces(self, rows: Int[np.ndarray, "seed example"]) -> None:
        count = rows.shape[1]
        total = torch.zeros_like(self.parameters.grad)
        for piece in np.array_split(rows, math.ceil(count / self._blueprint.rows_at_once), axis=1):
            (batch,) = self._batches(piece[None])
            if batch.sizes not in self._passes:
                self._passes.clear()  # each holds a whole piece's activations
            self._gradient(batch)
            total.add_(self.parameters.grad, alpha=piece.shape[1] / count)
        self.parameters.grad.copy_(total)

    def _new_pass(self, batch: Batch, *, backward: bool) -> Pass:
        blueprint = self._blueprint
        is_small = blueprint.step_work * self._seeds <= SHARED_WORK
        numpy_matmul = is_small and self._device.type == "cpu" and blueprint.precision == "highest"
        precise = self._recipe.precise_loss
        dtype = blueprint.gradient_type if backward else torch.float32  # the history scores the model that is returned
        return Pass(self.parameters, batch, backward=backward, numpy_matmul=numpy_matmul, precise=precise, dtype=dtype)

    @torch.inference_mode()
    def logits(self, rows: Int[np.ndarray, "seed example"]) -> Float[Tensor, "seed example answer"]:
        """The present logits of some rows."""
        (batch,) = self._batches(rows[None])
        return self._new_pass(batch, backward=False)(batch)

    def weights(self, member: int) -> Weights:
        """A copy of one seed's weights at full size, on the CPU."""
        return self.parameters.weights(member)

    @torch.inference_mode()
    def keep(self, members: list[int]) -> None:
        """Go on with only these of the seeds."""
        self.parameters.keep_seeds(members)
        self._seeds = len(members)
        self._forget_passes()

    @torch.inference_mode()
    def retire(self) -> None:
        """Drop the units whose strength has fallen below the recipe's `retire_below`."""
        below = self._recipe.retire_below
        if below and self.parameters.retire(below):
            self._forget_passes()

    def state(self) -> State:
        """The weights and the optimiser's state, which change at the next step."""
        return self.parameters.state()

    @torch.inference_mode()
    def restore(self, state: State) -> None:
        """The inverse of `state`."""
        self.parameters.restore(state)
        self._forget_passes()

    def _forget_passes(self) -> None:
        """They work on buffers that have been replaced."""
        self._passes.clear()
        self._full_passes.clear()
        self._update_graph = None


def _update(parameters: Parameters, recipe: Recipe, rate: float, penalty: float) -> None:
    """No method of `Tuned`, since a graph of one would make a cycle, and so hold the GPU's memory after the run."""
    with parameters.first_layer().kept_apart() if recipe.separate_neurons else nullcontext():
        parameters.update(recipe, rate, penalty)
