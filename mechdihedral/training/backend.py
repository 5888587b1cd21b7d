"""Which back end computes a run's gradients."""

from typing import Literal

from mechdihedral.errors import InputError
from mechdihedral.models import Architecture
from mechdihedral.training.recipe import Recipe

TUNED_KINDS = ("mlp", "rnn", "transformer")
TUNED_ACTIVATIONS = ("relu", "quadratic")
# Any other setting needs autograd.
TUNED_SETTINGS = ("kind", "layers", "width", "d_model", "activation", "heads", "mlp_layers", "equals_token")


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
