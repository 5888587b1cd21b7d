"""Accuracy, loss and margin over the table."""

from collections.abc import Iterator
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Source
from mechdihedral.core import names
from mechdihedral.core.reading import Reader
from mechdihedral.core.shortcut import EVERY
from mechdihedral.notes import percent
from mechdihedral.probes.registry import Columns, register
from mechdihedral.results.result import Result, Row
from mechdihedral.tasks import Running
from mechdihedral.tasks.scoring import MEASURES, Scores, Tally

SCORES = "scores"  # the key under which an analysis keeps its `baseline`


def tally_for(reader: Reader) -> Tally:
    """An empty tally that knows the model's split."""
    return Tally(reader.task, reader.model.train_mask)


def logit_pieces(reader: Reader) -> Iterator[tuple[slice, Float[Tensor, "row answer"]]]:
    """The rows of the table and their logits, in pieces that are quick to go over several times."""
    read = reader.of_features({names.LOGITS: EVERY})
    for rows in reader.pieces(small=True):
        yield rows, read(rows)[0]


def score(reader: Reader) -> Scores:
    """The scores of the logits that a reader gives."""
    tally = tally_for(reader)
    for rows, logits in logit_pieces(reader):
        tally.add(rows, logits)
    return tally.means()


def readable(scores: Scores) -> Row:
    """For printing: each side of the split where both have rows, and otherwise the whole table."""
    by_side = has_sides(scores)
    shown: Row = {}
    for name, value in scores.items():
        if name.startswith(("train_", "test_")) == by_side:
            shown[name.replace("_", " ")] = percent(value) if name.endswith("accuracy") else value
    return shown


def has_sides(scores: Scores) -> bool:
    """Whether the split is known, and leaves some rows for testing."""
    return scores.get("test_accuracy", -1) >= 0  # NaN without test rows


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Performance(Result):
    """A model's scores.

    Attributes:
        scores: "accuracy", "loss" and "margin" and, where the split is known, each with "train_" and "test_".
        inputs: What was scored, in words.
    """

    scores: Scores
    inputs: str = "the table"

    @property
    def accuracy(self) -> float:
        """Over the whole table or, for running products, every position of fresh words."""
        return self.scores["accuracy"]

    @property
    def brief(self) -> str:
        """The accuracy in words."""
        if not has_sides(self.scores):
            return f"{percent(self.accuracy)} of {self.inputs}"
        return f"train {percent(self.scores['train_accuracy'])}, test {percent(self.scores['test_accuracy'])}"

    def records(self) -> list[Row]:
        """One row of every score."""
        return [self.scores]

    def shown(self) -> list[Row]:
        """Accuracies as percentages."""
        return [readable(self.scores)]

    def headline(self) -> str:
        """The accuracy over the whole table and, since a memoriser does well on that, on each side of the split."""
        whole = f"The model gets {percent(self.accuracy)} of {self.inputs} right"
        if self.accuracy == 1 or not has_sides(self.scores):
            return f"{whole}."
        train, test = percent(self.scores["train_accuracy"]), percent(self.scores["test_accuracy"])
        return f"{whole}: {train} of its training rows, and {test} of those held out."


def baseline(analysis: Analysis) -> Scores:
    """The scores of the model as it was analysed, measured once."""
    if isinstance(analysis.task, Running):  # the words are fresh, so there is no split
        of_words = analysis.shared(SCORES, analysis.model.table_scores)
        return {measure: of_words[measure] for measure in MEASURES}
    return dict(analysis.shared(SCORES, lambda: score(analysis.reader)))


def _columns(analysis: Analysis, layer: int) -> Columns:
    scores = baseline(analysis)
    if isinstance(analysis.task, Running):
        return Columns(run={"test_accuracy": scores["accuracy"], "test_loss": scores["loss"]})
    return Columns(
        run={name: scores.get(name) for name in ("train_accuracy", "test_accuracy", "train_loss", "test_loss")}
    )


@register(needs=(), per_layer=False, mixtures=True, running=True, surveyed=False, columns=_columns)
def performance(source: Source) -> Performance:
    """Accuracy, loss and mean margin. Given a model, it measures under whatever hooks are active.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.

    Returns:
        The scores over the whole table and each side of the split. A tie counts as wrong. Running products are
        scored at every position of fresh words of the task's length.

    Raises:
        InputError: If the source cannot be read.

    Example:
        >>> import mechdihedral as md
        >>> md.probes.performance(md.train("D18", progress=False)).accuracy
        1.0
    """
    analysis = Analysis.of(source)
    task = analysis.task
    return Performance(
        title=f"Performance: {task}",
        notes=analysis.reader.notes,
        scores=baseline(analysis),
        inputs=f"the positions of random words of length {task.length}" if isinstance(task, Running) else "the table",
    )
