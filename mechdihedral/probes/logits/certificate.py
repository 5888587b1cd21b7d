"""The inputs on which an account of the logits proves that the model is right."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from mechdihedral.core.reading import Reader
from mechdihedral.errors import InputError
from mechdihedral.probes.logits.performance import logit_pieces
from mechdihedral.probes.logits.terms import Kernel
from mechdihedral.results.result import Row, Table
from mechdihedral.tasks import Task

TIED = 1e-5  # of the largest predicted logit; a smaller difference is float32's

MEANINGS = {
    "input": "the factors",
    "answer": "their product",
    "prediction": "the model's answer",
    "held_out": "whether training left this input out",
    "margin": "the account's logit for the right answer, less its highest other",
    "residual": "the largest gap between one of the model's logits and the account's",
    "certified": "whether the margin is over twice the residual: the model is then right",
}


@dataclass(frozen=True, kw_only=True)
class Case:
    """One input, in the user's own names.

    Attributes:
        input: As it is written, such as "r^2 · s".
        answer: The right one.
        prediction: The model's.
        held_out: Whether training left it out. None where no input is known to have been.
        margin: The account's logit for the right answer, less its highest other.
        residual: The largest gap between the model's logits and the account's.
        certified: Whether `margin` exceeds twice `residual`.
        tokens: The factors' indices.
    """

    input: str
    answer: str
    prediction: str
    held_out: bool | None
    margin: float
    residual: float
    certified: bool
    tokens: tuple[int, ...]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Cases(Table[Case]):
    """Some inputs, which print as a table and can be indexed or looped over."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.rows)

    def __getitem__(self, place: int) -> Case:
        return self.rows[place]

    def shown(self) -> list[Row]:
        """Each input by its name alone, and whether it was held out only where any was."""
        return [{name: row[name] for name in MEANINGS if row[name] is not None} for row in self.records()]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certificate:
    """An account against the model's logits, on every input, in the order of `task.tokens`.

    No logit is further than the residual from the account's. So where the account's margin exceeds twice the
    residual, no wrong class can reach the right one.

    Attributes:
        task: As the user gave it.
        margins: The account's logit for the right answer, less its highest other.
        residuals: The largest gap between the model's logits and the account's, both centred over the classes.
        predictions: The model's answers.
        held_out: The inputs that training left out. None where none is known to have been.
        rounding: A margin must exceed twice the residual by this much.
    """

    task: Task
    margins: Float[np.ndarray, " row"]
    residuals: Float[np.ndarray, " row"]
    predictions: Int[np.ndarray, " row"]
    held_out: Bool[np.ndarray, " row"] | None
    rounding: float

    @cached_property
    def slack(self) -> Float[np.ndarray, " row"]:
        """The margin less twice the residual. The model's own margin is at least this."""
        return self.margins - 2 * self.residuals

    @cached_property
    def holds(self) -> Bool[np.ndarray, " row"]:
        """Which inputs are certified."""
        return self.slack > self.rounding

    def worst(self, count: int) -> Cases:
        """The `count` inputs with the least slack, the worst first.

        Raises:
            InputError: If `count` is not a whole number from 1 up.
        """
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"The number of inputs to list is a whole number from 1 up, not {count!r}.")
        bar = np.partition(self.slack, min(count, len(self.slack)) - 1)[:count].max()  # so that only a few are sorted
        lowest = np.flatnonzero(self.slack <= bar)
        rows = lowest[np.argsort(self.slack[lowest], kind="stable")[:count]]
        return Cases(title="Where the account is worst", rows=tuple(map(self._case, rows)), legend=MEANINGS)

    def _case(self, row: np.integer) -> Case:
        task = self.task
        tokens = tuple(task.tokens[int(row)].tolist())
        return Case(
            input=task.spell(tokens),
            answer=task.names[task.labels[int(row)]],
            prediction=task.names[self.predictions[row]],
            held_out=None if self.held_out is None else bool(self.held_out[row]),
            margin=float(self.margins[row]),
            residual=float(self.residuals[row]),
            certified=bool(self.holds[row]),
            tokens=tokens,
        )


def _margins(task: Task, kernel: Kernel) -> Float[np.ndarray, " row"]:
    """They are all alike on the group's own table. On any other, the answer's g is not the identity."""
    group = task.group
    inverse_a, inverse_b = group.inverse[task.tokens.numpy()].T
    gap_of_answer = group.table[group.table[inverse_a, task.labels.numpy()], inverse_b]
    second, highest = np.sort(kernel)[-2:]
    best_other = np.where(kernel == highest, second, highest)
    return (kernel - best_other)[gap_of_answer]


def _compare(reader: Reader, kernel: Kernel) -> tuple[Float[np.ndarray, " row"], Int[np.ndarray, " row"]]:
    """Each input's largest residual and the model's answer, from one pass over the table."""
    group = reader.task.group
    order = group.order
    when_a_is_identity = torch.tensor(kernel[group.table[:, group.inverse].T], dtype=torch.float32)  # [b, c]
    divided_by = torch.tensor(group.table[group.inverse], dtype=torch.long).flatten()  # a⁻¹·c, in the row of (a, c)
    residuals = np.empty(reader.task.size)
    predictions = np.empty(reader.task.size, dtype=np.intp)
    for rows, given in logit_pieces(reader):
        logits = given.cpu()
        gaps = logits - logits.mean(dim=1, keepdim=True)
        predicted = when_a_is_identity.index_select(1, divided_by[rows]).view(order, -1, order)  # [b, a, c]
        gaps.view(-1, order, order).sub_(predicted.transpose(0, 1))
        residuals[rows] = gaps.abs_().amax(dim=1).numpy()
        predictions[rows] = logits.numpy().argmax(axis=1)
    return residuals, predictions


def certify(reader: Reader, kernel: Kernel) -> Certificate:
    """Test on every input the account that gives class c the logit `kernel[a⁻¹·c·b⁻¹]`."""
    task = reader.task
    given = task.as_given
    residuals, predictions = _compare(reader, kernel)
    if given.relabelling is not None:
        predictions = np.argsort(given.relabelling.answers)[predictions]
    in_given_order = np.argsort(task.given_rows())
    train_mask = reader.model.train_mask
    return Certificate(
        task=given,
        margins=_margins(task, kernel)[in_given_order],
        residuals=residuals[in_given_order],
        predictions=predictions[in_given_order],
        held_out=None if train_mask is None or train_mask.all() else ~train_mask[in_given_order],
        rounding=TIED * float(np.abs(kernel).max()),
    )
