"""A seed's batches: its training rows in some order, or fresh words. The loop knows a task only through these."""

import math
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.tasks import Running, Task, seeded
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.states import State

SHORTEST_WORD = 2  # one product
WATCHED_ROWS = 256  # of each side of the split; the last point of a round uses them all
WATCHED_TOKENS = 4096


class RowStream:
    """A seed's batches, reshuffled each epoch. Rows left over after the last full batch sit that epoch out.

    The batches do not depend on how many are taken at a time.

    Attributes:
        train_mask: The recipe's split, or else one drawn from the seed.
    """

    word_length = None

    def __init__(self, task: Task, recipe: Recipe, seed: int) -> None:
        self._task = task
        self._recipe = recipe
        self._random = seeded(seed, "batches")
        given = recipe.train_mask
        self.train_mask = task.split(seed, recipe.train_fraction) if given is None else given.mask
        self._rows = np.flatnonzero(self.train_mask)
        self._batch_size = recipe.batch_size
        self._steps_per_epoch = len(self._rows) // recipe.batch_size
        self._ready = np.empty((0, recipe.batch_size), dtype=np.int64)

    def clock(self, step: int) -> dict[str, float]:
        """How much has been trained on after some steps, for the history."""
        return {"epoch": step / self._steps_per_epoch}

    @cached_property
    def _leading_chances(self) -> Float[np.ndarray, " train_row"]:
        """Chances for the rows under which each factor is the identity half the time.

        Under uniform inputs, no subset of a long product's factors says anything about the answer, so the first
        gradients are noise.
        """
        is_identity = self._task.tokens.numpy()[self._rows] == self._task.group.identity
        other_elements = self._task.order - 1.0
        weights = other_elements ** is_identity.sum(axis=1)
        return weights / weights.sum()

    def take(self, first_step: int, most: int) -> Int[np.ndarray, "step example"]:
        """The rows of the next batches: `most` of them, or those that are left of a fresh start's curriculum."""
        recipe = self._recipe
        since_start = first_step % (2 * recipe.steps)  # every other round starts afresh
        if recipe.curriculum and since_start == 0:
            self._ready = self._ready[:0]
        leading = min(most, int(recipe.curriculum * recipe.steps) - since_start)
        if leading > 0:  # these are drawn with replacement
            return self._random.choice(self._rows, (leading, self._batch_size), p=self._leading_chances)
        return self._shuffled(most)

    @cached_property
    def watched(self) -> tuple[Int[np.ndarray, " example"], Int[Tensor, " example"]]:
        """A fixed sample of the training rows and then one of the test rows, with their labels."""
        rows = np.hstack([_sample(self._rows), _sample(np.flatnonzero(~self.train_mask))])
        return rows, self._task.labels[rows]

    def sides(self, step: int) -> dict[str, slice]:
        """Which of the `watched` rows are on each side of the split."""
        boundary = min(WATCHED_ROWS, len(self._rows))
        return {"train": slice(boundary), "test": slice(boundary, None)}

    def state(self) -> State:
        """Where the stream has got to."""
        return {"random": self._random.bit_generator.state, "ready": self._ready}

    def restore(self, state: State) -> None:
        """Go on from the `state` of a stream that was made in the same way."""
        self._random.bit_generator.state = state["random"]
        self._ready = state["ready"]

    def _shuffled(self, steps: int) -> Int[np.ndarray, "step example"]:
        if self._batch_size == len(self._rows):  # a full batch is the same in any order
            return np.tile(self._rows, (steps, 1))
        missing = steps - len(self._ready)
        if missing > 0:
            epochs = [self._epoch() for _ in range(math.ceil(missing / self._steps_per_epoch))]
            self._ready = np.concatenate([self._ready, *epochs])
        taken = self._ready[:steps]
        self._ready = self._ready[steps:]
        return taken

    def _epoch(self) -> Int[np.ndarray, "epoch_step example"]:
        shuffled = self._random.permutation(self._rows)
        whole_batches = shuffled[: self._steps_per_epoch * self._batch_size]
        return whole_batches.reshape(-1, self._batch_size)


def _sample(rows: Int[np.ndarray, " row"]) -> Int[np.ndarray, " chosen"]:
    return seeded(0, "history").choice(rows, min(WATCHED_ROWS, len(rows)), replace=False)


class WordStream:
    """A seed's fresh words. Over the recipe's curriculum their length grows geometrically, to the task's.

    A batch of shorter words has more of them, so that every step has about the same number of tokens.

    Attributes:
        word_length: The task's.
    """

    train_mask = None

    def __init__(self, task: Running, recipe: Recipe, seed: int) -> None:
        self._random = seeded(seed, "batches")
        self._task = task
        self.word_length = task.length
        self._recipe = recipe
        self._tokens = 0

    def _length_at(self, step: int) -> int:
        factor = self.word_length / SHORTEST_WORD
        return round(SHORTEST_WORD * factor ** self._recipe.growth_at(step))

    def clock(self, step: int) -> dict[str, float]:
        """How much has been trained on so far, for the history."""
        return {"tokens": self._tokens}

    def take(self, first_step: int, most: int) -> Int[np.ndarray, "1 example position"]:
        """The next batch alone, since the one after it may have another shape."""
        length = self._length_at(first_step)
        count = self._recipe.batch_size * self.word_length // length
        words = self._random.choice(self._task.alphabet, (1, count, length))
        self._tokens += words.size
        return words

    @cached_property
    def watched(self) -> tuple[Int[np.ndarray, "example position"], Int[Tensor, "example position"]]:
        """Some fixed words, with their labels."""
        tokens, labels = self._task.sample(WATCHED_TOKENS // self.word_length)
        return tokens.numpy(), labels

    def sides(self, step: int) -> dict[str, slice]:
        """Of the `watched` words, "train" stands for the positions that training has reached, and "test" for all."""
        reached = self._length_at(max(step - 1, 0))
        return {"train": slice(reached), "test": slice(None)}

    def state(self) -> State:
        """Where the stream has got to."""
        return {"random": self._random.bit_generator.state, "tokens": self._tokens}

    def restore(self, state: State) -> None:
        """Go on from the `state` of a stream that was made in the same way."""
        self._random.bit_generator.state = state["random"]
        self._tokens = state["tokens"]


def stream_of(task: Task, recipe: Recipe, seed: int) -> RowStream | WordStream:
    """The stream that a seed trains on."""
    return WordStream(task, recipe, seed) if isinstance(task, Running) else RowStream(task, recipe, seed)
