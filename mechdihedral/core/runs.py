"""The record of how a model was trained."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float

from mechdihedral.notes import Note, percent
from mechdihedral.results.printing import Block
from mechdihedral.results.result import Result, Row

Stop = Literal["goal", "budget", "callback", "diverged"]

# The goals that look beyond the training rows, and what a run that was chosen by one no longer shows.
SELECTING_GOALS = {
    "accuracy": "its test accuracy is not held out",
    "fits": "its test accuracy is not held out, and its good fits are not evidence",
}
UNMET_GOALS = {
    "train": "its training margins are uneven, which often goes with impure neurons",
    "fits": "its fits fall short of R² 0.95 or of 100% accuracy",
}
TINY_TABLE = 400  # rows; up to here, a model that fits 90% of a group's table can still get the rest wrong
WHOLE_TABLE = (
    "If seeds keep failing, the table may be too small for its training rows to settle the rest; "
    "to train on all of it, pass train_fraction=1 (--train-fraction 1)."
)
EDITED = Note(
    "Warning: the model or its weights have changed since this run. Its accuracies are those of the present model, "
    "whose test rows may have been trained on; its history and snapshots are of the earlier one.",
    "caution",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Run(Result):
    """Travels with a trained model as `model.run`. Its rows are the history.

    Attributes:
        seed: Decides the initial weights, the split and the batches.
        recipe: Every setting, with the recipe's name under "name".
        train_mask: Which rows of the table were trained on. None for running products, which have no split.
        history: The step, the epoch, and the loss and accuracy on each side of the split, at intervals. For running
            products it counts "tokens" and not epochs, and its scores are those of fresh words: "test" over every
            position, and "train" over the positions that training had reached.
        train_accuracy: Over all the training rows. For running products, both accuracies are of fresh words.
        test_accuracy: Over all the other rows; NaN if there are none.
        seconds: The time that training took.
        converged: Whether the recipe's own goal was met; None where it has none.
        diverged: Whether the weights became NaN.
        backend: What computed the gradients: "tuned" or "autograd".
        edited: Whether the weights have changed since. The two accuracies are then measured again.
        snapshots: For some steps, the weights by name.
        stop: What ended the run: its "goal", its "budget", its "callback", or that it "diverged". None in older files.
        solved_at: Under the goal "test", the first step of the history at which the whole table was solved.
        word_length: For running products, the length of the words that were scored.
    """

    seed: int
    recipe: Row
    train_mask: Bool[np.ndarray, " row"] | None
    history: list[dict[str, float]]
    train_accuracy: float
    test_accuracy: float
    seconds: float
    converged: bool | None = None
    diverged: bool = False
    backend: str = "tuned"
    edited: bool = False
    snapshots: dict[int, dict[str, Float[np.ndarray, "..."]]] = field(default_factory=dict)
    stop: Stop | None = None
    solved_at: int | None = None
    word_length: int | None = None

    @property
    def solved(self) -> bool:
        """Whether every row of the table is answered rightly, or every position of the words that were scored."""
        return self.train_accuracy == 1 and (self.test_accuracy == 1 or self._holds_nothing_out)

    @property
    def _holds_nothing_out(self) -> bool:
        return self.train_mask is not None and bool(self.train_mask.all())

    @property
    def selected(self) -> bool:
        """Whether the test rows or the fits decided when training stopped."""
        return self._chose_a_round or (self.recipe.get("goal") == "test" and self.stop == "goal")

    @property
    def _chose_a_round(self) -> bool:
        return self.recipe.get("goal") in SELECTING_GOALS and self.recipe["rounds"] > 1

    @property
    def _lacks_rows(self) -> bool:
        """Whether a run that is unsolved may be so for want of training rows."""
        is_tiny = self.train_mask is not None and self.train_mask.size <= TINY_TABLE
        return is_tiny and self.train_accuracy == 1 and not self.edited

    @property
    def steps(self) -> int:
        """The optimiser steps behind the weights."""
        return int(self.history[-1]["step"]) if self.history else 0

    @property
    def tokens(self) -> int | None:
        """For running products, the tokens of all the words that the weights were trained on."""
        return None if self.word_length is None else int(self.history[-1]["tokens"])

    @property
    def ending(self) -> tuple[Note, ...]:
        """How the run ended, where a callback or the test rows could end it."""
        rows, whole = ("test rows", "table") if self.word_length is None else ("test words", "words")
        if self.stop == "callback":
            text = f"Its callback stopped this run at step {self.steps}."
        elif self.recipe.get("goal") != "test" or self.diverged:
            return ()
        elif self.stop == "goal":
            text = (
                f"It solved its {rows} at step {self.solved_at}, and so stopped at step {self.steps}. "
                f"That stop looks at the {rows}; no gradient does."
            )
        elif self.solved_at is None:
            text = f"It stopped at its budget of {self.steps} steps, with the {whole} still unsolved."
        else:
            text = f"It solved its {rows} at step {self.solved_at}, and stopped at its budget of {self.steps} steps."
        return (Note(text, "provenance"),)

    @property
    def scores(self) -> str:
        """The two accuracies, in words."""
        if self.word_length is not None:
            return f"{percent(self.test_accuracy)} over all positions of fresh words of length {self.word_length}"
        if self._holds_nothing_out:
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
            text = f"Warning: this run has not reached 100% ({self.scores})."
            if self._lacks_rows:
                text += f" It has not generalised from its training rows, so try another seed. {WHOLE_TABLE}"
            warnings.append(Note(text, "unsolved"))
        elif self.converged is False and goal in UNMET_GOALS:
            warnings.append(Note(f"Warning: this run has not converged: {UNMET_GOALS[goal]}.", "caution"))
        if self._chose_a_round:
            text = f'Warning: this run was selected by goal="{goal}", so {SELECTING_GOALS[goal]}.'
            warnings.append(Note(text, "caution"))
        if self.edited:
            warnings.append(EDITED)
        return tuple(warnings)

    def records(self) -> list[Row]:
        """The history, without scores for test rows where there are none."""
        if not self._holds_nothing_out:
            return list(self.history)
        return [{name: point[name] for name in point if not name.startswith("test_")} for point in self.history]

    def details(self) -> Row:
        """The settings and the outcome."""
        of_words = {} if self.word_length is None else {"word_length": self.word_length, "tokens": self.tokens}
        return {
            "seed": self.seed,
            "recipe": self.recipe,
            "backend": self.backend,
            "train_accuracy": self.train_accuracy,
            "test_accuracy": self.test_accuracy,
            **of_words,
            "solved": self.solved,
            "converged": self.converged,
            "selected": self.selected,
            "stop": self.stop,
            "solved_at": self.solved_at,
            "edited": self.edited,
            "seconds": self.seconds,
            "warnings": self.warnings,
        }

    def blocks(self) -> list[Block]:
        """The outcome in a line, and any warnings. The history is left to `to_frame`."""
        effort = f"{self.steps} steps" if self.tokens is None else f"{self.steps} steps and {self.tokens:,} tokens"
        outcome = f"{self.title}: {self.scores} after {effort}, {self.seconds:.1f} s"
        return [Block(title=outcome, notes=[*self.ending, *self.warnings])]
