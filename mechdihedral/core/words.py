"""Running a model of running products on words: its answers, and reading and setting its state."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mechdihedral.core import names
from mechdihedral.core.matmul import LARGE
from mechdihedral.core.passes import quick_matmuls, run
from mechdihedral.core.task_model import TaskModel
from mechdihedral.tasks import Running
from mechdihedral.tasks.scoring import margins

TOKENS_AT_ONCE = 2**13  # whose values stay in the processor's cache
PAIRS_AT_ONCE = 2**18  # of positions, likewise, in a model that attends
ROWS_AT_ONCE = 32  # at least, for which a recurrence's steps are quick
MOST_TOKENS = 2**15  # which bounds the memory that those take
SAMPLE_SEED = 1
SAMPLED_STATES = 8192  # at least, from which the mean states are taken
STATES_PER_ELEMENT = 64  # likewise
FEWEST_WORDS = 32
SAMPLED_LENGTH = 32  # at most, unless shorter words miss some product


def task_of(model: TaskModel) -> Running:
    """The task of a model that is known to be of running products."""
    assert isinstance(model.task, Running)
    return model.task


def batches(model: TaskModel, tokens: Int[Tensor, "row position"]) -> list[slice]:
    """The rows of some words, as many at a time as the model runs quickly in a fixed amount of memory."""
    length = tokens.shape[1]
    if names.pattern(0) in model.hook_dict:
        rows = max(min(TOKENS_AT_ONCE // length, PAIRS_AT_ONCE // length**2), 1)
    else:
        rows = max(TOKENS_AT_ONCE // length, min(ROWS_AT_ONCE, MOST_TOKENS // length))
    return [slice(start, start + rows) for start in range(0, len(tokens), rows)]


def _values(model: TaskModel, hooks: Sequence[str], tokens: Int[Tensor, "row position"]) -> list[Tensor]:
    """Some hooks' values on one batch, [row, position, feature], as float32 on the CPU."""
    # Looking for large products slows every call, of which a recurrence makes many.
    has_large_steps = len(tokens) * max(weight.numel() for weight in model.parameters()) >= LARGE
    with quick_matmuls() if has_large_steps else nullcontext():
        values = run(model, hooks, tokens, position=None)
    return [each.flatten(2).float().cpu() for each in values]


def answers_to(
    model: TaskModel, tokens: Int[Tensor, "row position"]
) -> tuple[Int[Tensor, "row position"], Float[Tensor, "row position"]]:
    """The model's answer at each position of some words, and the right answer's margin, which must be above 0."""
    labels = task_of(model).products(tokens)
    answers = torch.empty(tokens.shape, dtype=torch.long)
    margin = torch.empty(tokens.shape)
    for rows in batches(model, tokens):
        (logits,) = _values(model, [names.LOGITS], tokens[rows])
        answers[rows] = logits.argmax(dim=-1)
        margin[rows] = margins(logits, labels[rows])
    return answers, margin.nan_to_num(nan=0.0)  # a model that has overflowed gives no answer


class States:
    """Some of a model's hooks side by side, as one vector at each position.

    Args:
        model: Of running products.
        hooks: Their names. With `model.carried`, the vector is all that one position hands to the next.

    Attributes:
        widths: How many features each hook has.
    """

    def __init__(self, model: TaskModel, hooks: Sequence[str]) -> None:
        self.model = model
        self.hooks = tuple(hooks)
        self.widths = [value.shape[2] for value in _values(model, hooks, model.task.some_inputs(1))]

    def read(
        self, tokens: Int[Tensor, "row position"]
    ) -> tuple[Int[Tensor, "row position"], Float[Tensor, "row position feature"]]:
        """The model's answers on some words, and their states as float32 on the CPU."""
        answers = torch.empty(tokens.shape, dtype=torch.long)
        states = torch.from_numpy(np.empty((*tokens.shape, sum(self.widths)), np.float32))  # NumPy takes larger pages
        for rows in batches(self.model, tokens):
            *values, logits = _values(self.model, [*self.hooks, names.LOGITS], tokens[rows])
            answers[rows] = logits.argmax(dim=-1)
            torch.cat(values, dim=-1, out=states[rows])
        return answers, states

    def of_every_product(self) -> tuple[Int[Tensor, "row position"], Float[Tensor, "row later feature"]] | None:
        """Random words, and the states in their later halves, where every element is some prefix's product.

        Before that half, even an untrained model's state follows the product. The words are no longer than the
        task's, unless a few generators need more. It is None if the longest that the model reads still miss an element.
        """
        task = task_of(self.model)
        longest = self.model.longest_input
        wanted = max(SAMPLED_STATES, STATES_PER_ELEMENT * task.order)
        length = min(task.length, SAMPLED_LENGTH, longest)
        while True:
            tokens, labels = task.sample(max(2 * wanted // length, FEWEST_WORDS), seed=SAMPLE_SEED, length=length)
            if len(labels[:, length // 2 :].unique()) == task.order:
                _, states = self.read(tokens)
                return tokens, states[:, length // 2 :]
            if length == longest:
                return None
            length = min(2 * length, longest)

    def set_to(self, states: Float[Tensor, "row feature"], position: int) -> AbstractContextManager:
        """Give each word of a batch its state at one position, for the length of a block."""

        def overwrite(part: Tensor, value: Tensor, hook: nn.Module) -> Tensor:
            edited = value.clone()
            edited[:, position] = part.to(value).reshape_as(value[:, position])
            return edited

        parts = states.split(self.widths, dim=1)
        edits = [(name, partial(overwrite, part)) for name, part in zip(self.hooks, parts, strict=True)]
        return self.model.hooks([*edits])

    def answers_from(
        self, states: Float[Tensor, "row feature"], position: int, tokens: Int[Tensor, "row position"]
    ) -> Int[Tensor, "row position"]:
        """The model's answers on some words, each of which is given its state at one position."""
        answers = []
        for rows in batches(self.model, tokens):
            with self.set_to(states[rows], position):
                (logits,) = _values(self.model, [names.LOGITS], tokens[rows])
            answers.append(logits.argmax(dim=-1))
        return torch.cat(answers)

    def advance(
        self, states: Float[Tensor, "row feature"], tokens: Int[Tensor, " row"]
    ) -> tuple[Float[Tensor, "row answer"], Float[Tensor, "row feature"]]:
        """The logits and the state that a recurrent model gives from some states, on one more token each."""
        words = tokens[:, None].expand(-1, 2)
        logits = torch.empty(len(tokens), self.model.task.order)
        after = torch.empty(states.shape)
        for rows in batches(self.model, words):
            with self.set_to(states[rows], 0):  # which takes the place of the first token
                *values, given = _values(self.model, [*self.hooks, names.LOGITS], words[rows])
            logits[rows] = given[:, 1]
            torch.cat([value[:, 1] for value in values], dim=-1, out=after[rows])
        return logits, after
