"""The record of how a model was trained."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from mechdihedral.notes import percent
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
    diverged: bool = False
    snapshots: dict[int, dict[str, Float[np.ndarray, "..."]]] = field(default_factory=dict)  # step -> weights

    @property
    def solved(self) -> bool:
        return self.train_accuracy == 1 and self.test_accuracy == 1

    @property
    def scores(self) -> str:
        return f"train {percent(self.train_accuracy)}, test {percent(self.test_accuracy)}"

    @property
    def warnings(self) -> tuple[str, ...]:
        """What goes with the run wherever it is shown."""
        if self.diverged:
            return ("Warning: this run diverged to NaN.",)
        if not self.solved:
            return (f"Warning: this run has not reached 100% ({self.scores}).",)
        if self.converged is False:
            return ("Warning: this run has not converged: its fits fall short of R² 0.95 or of 100% accuracy.",)
        return ()

    def __repr__(self) -> str:
        steps = self.history[-1]["step"] if self.history else 0
        return "\n".join([f"{self.title}: {self.scores} after {steps} steps, {self.seconds:.1f} s", *self.warnings])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def records(self) -> list[dict[str, Any]]:
        return list(self.history)

    def details(self) -> dict[str, Any]:
        names = ("seed", "recipe", "train_accuracy", "test_accuracy", "solved", "converged", "seconds", "warnings")
        return {name: getattr(self, name) for name in names}
