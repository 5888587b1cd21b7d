"""The record of how a model was trained."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from mechdihedral.results import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Run(Result):
    """Travels with a trained model as `model.run`. Its rows are the history."""

    seed: int
    recipe: dict[str, Any]  # every setting, with the recipe's name under "name"
    train_mask: Bool[np.ndarray, " row"]
    history: list[dict[str, float]]  # step, epoch, train_loss, test_loss, train_accuracy, test_accuracy
    train_accuracy: float
    test_accuracy: float
    seconds: float
    converged: bool | None = None  # the recipe's own test; None where it has none
    snapshots: dict[int, dict[str, Float[np.ndarray, "..."]]] = field(default_factory=dict)  # step -> weights

    @property
    def solved(self) -> bool:
        return self.train_accuracy == 1 and self.test_accuracy == 1

    def records(self) -> list[dict[str, Any]]:
        return list(self.history)

    def details(self) -> dict[str, Any]:
        names = ("seed", "recipe", "train_accuracy", "test_accuracy", "solved", "converged", "seconds")
        return {name: getattr(self, name) for name in names}


def percent(accuracy: float) -> str:
    """Two decimals, and 100% only when every answer is right."""
    return "100%" if accuracy == 1 else f"{min(accuracy, 0.9999):.2%}"


def shortfall(train_accuracy: float, test_accuracy: float) -> tuple[str, ...]:
    """The note that goes wherever a run short of 100% is shown."""
    if train_accuracy == 1 and test_accuracy == 1:
        return ()
    scores = f"train {percent(train_accuracy)}, test {percent(test_accuracy)}"
    return (f"Warning: this run has not reached 100% ({scores}).",)
