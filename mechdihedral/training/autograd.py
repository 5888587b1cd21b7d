"""The plain back end: any hooked model, trained by autograd and torch.optim."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.models import Weights, weights_of
from mechdihedral.models.rnn import Elman
from mechdihedral.models.weights import fill
from mechdihedral.tasks import Running, seeded
from mechdihedral.training import optimizers
from mechdihedral.training.blueprint import Blueprint
from mechdihedral.training.separation import FirstLayer
from mechdihedral.training.states import State


class Autograd:
    """One seed's weights and optimiser, from a fresh start.

    An example is the number of a table's row, and is answered at its last position. In running products it is a word,
    which adds an axis of positions to the examples and to their logits.

    Args:
        blueprint: Builds the model. Parameters that do not require gradients stay as they are.
        weights: The first ones.
        seed: Decides whatever the model leaves to chance, such as dropout, and the recipe's noise.
    """

    def __init__(self, blueprint: Blueprint, weights: Weights, seed: int) -> None:
        self._task = blueprint.task
        self._recipe = blueprint.recipe
        self._device = blueprint.device
        self._rows_at_once = blueprint.rows_at_once
        self._model = model = blueprint.build(weights).train()
        self._first_chance = int(seeded(seed, "dropout").integers(2**62))
        self._parameters: list[Tensor] = [each for each in model.parameters() if each.requires_grad]
        self._noisy = [each for each in model.modules() if isinstance(each, Elman)]
        # Made once, so that a weight which no batch reaches still feels the penalty.
        self._grads = [torch.zeros_like(parameter) for parameter in self._parameters]
        for parameter, grad in zip(self._parameters, self._grads, strict=True):
            parameter.grad = grad
        self._optimizer = optimizers.create(self._groups(blueprint.architecture.design.is_inner), self._recipe)

    def _groups(self, is_inner: Callable[[str], bool]) -> optimizers.Groups:
        # Matched by address, since `stored` may give views of the parameters.
        addresses = {weight.data_ptr() for name, weight in self._model.stored().items() if is_inner(name)}
        outer = [each for each in self._parameters if each.data_ptr() not in addresses]
        inner = [each for each in self._parameters if each.data_ptr() in addresses]
        return [{"params": outer, "factor": 1.0}, {"params": inner, "factor": self._recipe.inner_rate}]

    def learn(self, rows: Int[np.ndarray, "step 1 example *position"], first_step: int) -> None:
        """Take a step on each batch, at the rate and the penalty that the recipe has from `first_step` on."""
        batches = torch.from_numpy(rows[:, 0]).to(self._device)
        with _borrowed_generators() as generators:
            for step, batch in enumerate(batches, first_step):
                for generator in generators:
                    generator.manual_seed(self._first_chance + step)
                self._step(batch, step)

    def _step(self, batch: Int[Tensor, "example *position"], step: int) -> None:
        for layer in self._noisy:
            layer.noise = self._recipe.noise * self._recipe.growth_at(step)
        self._optimizer.zero_grad(set_to_none=False)
        for piece in batch.split(self._rows_at_once):
            logits, labels = self._logits_and_labels(piece)
            if self._recipe.precise_loss:
                logits = logits.double()
            total_loss = torch.nn.functional.cross_entropy(
                logits.flatten(end_dim=-2), labels.flatten(), reduction="sum", label_smoothing=self._recipe.smoothing
            )
            (total_loss / batch.numel()).backward()
        if self._recipe.clip:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._recipe.clip, foreach=True)
        with torch.no_grad():
            optimizers.add_penalty(self._grads, self._parameters, self._recipe.penalty_at(step))
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.rate_at(step) * group["factor"]
        with FirstLayer.of(self._model.stored()).kept_apart() if self._recipe.separate_neurons else nullcontext():
            self._optimizer.step()

    def _logits_and_labels(
        self, batch: Int[Tensor, "example *position"]
    ) -> tuple[Float[Tensor, "example *position answer"], Int[Tensor, "example *position"]]:
        """Words are answered at every position, and a table's rows at their last."""
        if isinstance(self._task, Running):
            return self._model(batch), self._task.products(batch).to(self._device)
        tokens, labels = self._table
        return self._model(tokens[batch])[:, -1], labels[batch]

    @cached_property
    def _table(self) -> tuple[Int[Tensor, "row position"], Int[Tensor, " row"]]:
        return self._task.tokens.to(self._device), self._task.labels.to(self._device)

    @torch.no_grad()
    def logits(self, rows: Int[np.ndarray, "1 *example"]) -> Float[Tensor, "1 *example answer"]:
        """The present logits of some examples."""
        self._model.eval()
        logits, _ = self._logits_and_labels(torch.from_numpy(rows[0]).to(self._device))
        self._model.train()
        return logits[None]

    def weights(self, member: int) -> Weights:
        """A copy of the weights, on the CPU."""
        return weights_of(self._model)

    def state(self) -> State:
        """The weights and the optimiser's state."""
        return {"weights": self.weights(0), "optimizer": list(self._optimizer.state_dict()["state"].items())}

    def restore(self, state: State) -> None:
        """The inverse of `state`."""
        fill(self._model, state["weights"])
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": dict(state["optimizer"])})


@contextmanager
def _borrowed_generators() -> Iterator[list[torch.Generator]]:
    """torch's own random generators, whose states come back after the block."""
    generators = [torch.default_generator, *torch.cuda.default_generators]
    states = [generator.get_state() for generator in generators]
    try:
        yield generators
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
