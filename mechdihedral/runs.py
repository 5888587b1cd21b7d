"""The record of how a model was trained."""

from dataclasses import dataclass, field
from html import escape

import numpy as np
from jaxtyping import Bool, Float

from mechdihedral.notes import Note, percent
from mechdihedral.results import Result, Row

# The goals that look beyond the training rows, and what a run that was chosen by one no longer shows.
SELECTING_GOALS = {
    "accuracy": "its test accuracy is not held out",
    "fits": "its test accuracy is not held out, and its good fits are not evidence",
}
UNMET_GOALS = {
    "train": "its training margins are uneven, which often goes with impure neurons",
    "fits": "its fits fall short of R² 0.95 or of 100% accuracy",
}
EDITED = Note(
    "Warning: the weights have changed since this run. Its accuracies are those of the present weights, whose test "
    "rows may have been trained on; its history and snapshots are of the earlier ones.",
    "caution",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Run(Result):
    """Travels with a trained model as `model.run`. Its rows are the history.

    Attributes:
        seed: Decides the initial weights, the split and the batches.
        recipe: Every setting, with the recipe's name under "name".
        train_mask: Which rows of the table were trained on.
        history: The step, the epoch, and the loss and accuracy on each side of the split, at intervals.
        train_accuracy: Over all the training rows.
        test_accuracy: Over all the other rows; NaN if there are none.
        seconds: The time that training took.
        converged: Whether the recipe's own goal was met; None where it has none.
        diverged: Whether the weights became NaN.
        backend: What computed the gradients: "tuned" or "autograd".
        edited: Whether the weights have changed since. The two accuracies are then measured again.
        snapshots: For some steps, the weights by name.
    """

    seed: int
    recipe: Row
    train_mask: Bool[np.ndarray, " row"]
    history: list[dict[str, float]]
    train_accuracy: float
    test_accuracy: float
    seconds: float
    converged: bool | None = None
    diverged: bool = False
    backend: str = "tuned"
    edited: bool = False
    snapshots: dict[int, dict[str, Float[np.ndarray, "..."]]] = field(default_factory=dict)

    @property
    def solved(self) -> bool:
        """Whether every row of the table is answered rightly."""
        return self.train_accuracy == 1 and (self.test_accuracy == 1 or bool(self.train_mask.all()))

    @property
    def selected(self) -> bool:
        """Whether the test rows or the fits decided when training stopped."""
        return self.recipe.get("goal") in SELECTING_GOALS and self.recipe["rounds"] > 1

    @property
    def scores(self) -> str:
        """The two accuracies, in words."""
        if self.train_mask.all():
            return f"train {percent(self.train_accuracy)}, no test rows"
        return f"train {percent(self.train_accuracy)}, test {percent(self.test_accuracy)}"

    @property
    def warnings(self) -> tuple[Note, ...]:
        """What goes with the run wherever it is shown."""
        goal = self.recipe.get("goal", "none")
        warnings = []
        if self.diverged:
            warnings.append(Note("Warning: this run diverged to NaN.", "caution"))
        elif not self.solved:
            warnings.append(Note(f"Warning: this run has not reached 100% ({self.scores}).", "unsolved"))
        elif self.converged is False and goal in UNMET_GOALS:
            warnings.append(Note(f"Warning: this run has not converged: {UNMET_GOALS[goal]}.", "caution"))
        if self.selected:
            text = f'Warning: this run was selected by goal="{goal}", so {SELECTING_GOALS[goal]}.'
            warnings.append(Note(text, "caution"))
        if self.edited:
            warnings.append(EDITED)
        return tuple(warnings)

    def records(self) -> list[Row]:
        """The history."""
        return list(self.history)

    def details(self) -> Row:
        """The settings and the outcome."""
        return {
            "seed": self.seed,
            "recipe": self.recipe,
            "backend": self.backend,
            "train_accuracy": self.train_accuracy,
            "test_accuracy": self.test_accuracy,
            "solved": self.solved,
            "converged": self.converged,
            "selected": self.selected,
            "edited": self.edited,
            "seconds": self.seconds,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        steps = self.history[-1]["step"] if self.history else 0
        headline = f"{self.title}: {self.scores} after {steps} steps, {self.seconds:.1f} s"
        return "\n".join([headline, *self.warnings])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
