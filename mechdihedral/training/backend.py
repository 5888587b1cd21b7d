"""What the training loop asks of whatever computes the gradients, and which back end a run gets."""

from collections.abc import Callable
from typing import Literal, Protocol

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.models import Architecture, Weights
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.states import State

TUNED_KINDS = ("mlp", "rnn", "transformer")
TUNED_ACTIVATIONS = ("relu", "quadratic")
# Any other setting needs autograd.
TUNED_SETTINGS = ("kind", "layers", "width", "d_model", "activation", "heads", "mlp_layers", "equals_token")


class Backend(Protocol):
    """Holds the weights and the optimiser's state of some seeds, from a fresh start.

    An example is the number of a table's row, and is answered at its last position. In running products it is a word,
    which adds an axis of positions to the examples and to their logits.
    """

    def learn(self, rows: Int[np.ndarray, "step seed example *position"], first_step: int) -> None:
        """Take a step on each batch, at the rate and the penalty that the recipe has from `first_step` on."""

    def watcher(self, rows: Int[np.ndarray, "seed *example"]) -> Callable[[], Float[Tensor, "seed *example answer"]]:
        """A function that gives the logits of these rows, for the weights as they are when it is called."""

    def weights(self, member: int) -> Weights:
        """A copy of one seed's weights, on the CPU."""

    def keep(self, members: list[int]) -> None:
        """Go on with only these of the seeds."""

    def retire(self, below: float) -> None:
        """Drop the units whose strength has fallen below a share of the strongest's."""

    def state(self) -> State:
        """The weights and the optimiser's state, which may change at the next step."""

    def restore(self, state: State) -> None:
        """Take the `state` of a back end with the same seeds and settings, so as to take the same steps as it would."""


def backend_of(architecture: Architecture, recipe: Recipe) -> Literal["tuned", "autograd"]:
    """The back end that a run uses.

    Raises:
        InputError: If the recipe insists on the tuned one, which does not cover the run.
    """
    lacking = _obstacle(architecture, recipe)
    if lacking is not None and recipe.backend == "tuned":
        raise InputError(f"The tuned back end does not cover {lacking}; use the backend auto or autograd.")
    return "tuned" if lacking is None and recipe.backend != "autograd" else "autograd"


def _obstacle(architecture: Architecture, recipe: Recipe) -> str | None:
    """What the tuned back end lacks for a run, in a few words; None if it covers the run."""
    if architecture.kind not in TUNED_KINDS:
        return f"the architecture {architecture.kind}"
    if architecture.activation not in TUNED_ACTIVATIONS:
        return f"the activation {architecture.activation}"
    if recipe.optimizer == "sgd":
        return "the optimizer sgd"
    if architecture.layers > 1 and architecture.mlp_layers > 1:
        return "several MLP layers in each of several blocks"
    if architecture.recurrent and recipe.inner_rate != 1:
        return "a recurrent network's inner_rate"
    uncovered = [name for name in architecture.changed() if name not in TUNED_SETTINGS]
    uncovered += [name for name in ("clip", "smoothing") if getattr(recipe, name)]
    return uncovered[0] if uncovered else None
