"""The one search for the reading of someone else's model whose answers are a group's.

A reading is one way to run a model: which of its tokens are elements, whether "=" follows them, how many heads it
has. `attach` and `load` each list those that are open. Where the answers do not single one out, they ask the user.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral._util.progress import bar
from mechdihedral.core.passes import quick_matmuls
from mechdihedral.tasks import AtChance, Recognition, Task, Unrecognised, WrongGroup
from mechdihedral.tasks.recognition import MIN_ACCURACY
from mechdihedral.tasks.scoring import Forward

CLEAR_LEAD = 0.1  # in accuracy, for one reading to be believed over another
BATCH_ROWS = 512  # few enough for a language model's logits, and for the progress bar to move

R = TypeVar("R")


@dataclass(frozen=True)
class Fit(Generic[R]):
    """A reading, and the group that its answers follow."""

    reading: R
    found: Recognition


def chosen_classes(
    forward: Forward, inputs: Int[Tensor, "row factor"], *, progress: bool = False
) -> Int[Tensor, " row"]:
    """The class that a model gives each input."""
    chosen = []
    with bar(len(inputs), "Reading the module's answers", shown=progress and len(inputs) > BATCH_ROWS) as done:
        for tokens in inputs.split(BATCH_ROWS):
            with quick_matmuls():
                chosen.append(forward(tokens)[:, -1].argmax(-1).cpu())
            done.update(len(tokens))
    return torch.cat(chosen)


def answers_of(forward: Forward, task: Task, *, progress: bool = False) -> Int[Tensor, "*factors"]:
    """The same for a whole table, with an axis for each factor."""
    return chosen_classes(forward, task.tokens, progress=progress).reshape([task.order] * task.length)


def search(by_size: Iterable[tuple[int, Sequence[R]]], recognise: Callable[[R], Recognition]) -> list[Fit[R]]:
    """The readings that fit best.

    Args:
        by_size: Each number of elements with its readings, the likeliest first. Another number is tried only while
            none has fitted well, so a lazy iterable saves work.
        recognise: Gives `tasks.recognise` of a reading's answers.

    Returns:
        The best fit, and after it those that the answers cannot tell from it. At chance none is better than another,
        so they keep their order. The list is empty only if there were no readings.

    Raises:
        Unrecognised: If no reading fits, or one shows that the model has learned something else than was expected.
    """
    fits: dict[int, list[Fit[R]]] = {}
    failures: list[Unrecognised] = []
    other_groups: dict[int, WrongGroup] = {}
    for size, readings in by_size:
        for reading in readings:
            try:
                fit = Fit(reading, recognise(reading))
                fits.setdefault(size, []).append(fit)
            except WrongGroup as failure:
                other_groups.setdefault(size, failure)
            except Unrecognised as failure:
                failures.append(failure)
        if any(fit.found.accuracy >= MIN_ACCURACY for fit in fits.get(size, [])):
            return _rivals([fits[size]])

    if other_groups:  # the largest, since the first elements alone may be a subgroup
        raise other_groups[max(other_groups)]
    rivals = _rivals([*fits.values()]) if fits else []
    telling = [failure for failure in failures if not isinstance(failure, AtChance)]
    if telling and all(fit.found.at_chance for fit in rivals):  # a model is at chance only if it is so in every reading
        raise telling[0]
    if failures and not rivals:
        raise failures[0]
    return rivals


def _rivals(by_size: list[list[Fit[R]]]) -> list[Fit[R]]:
    ranked = [sorted(fits, key=lambda fit: -fit.found.accuracy) for fits in by_size]
    of_best_size = max(ranked, key=lambda fits: fits[0].found.accuracy)
    best = of_best_size[0].found
    if best.at_chance:
        return by_size[0]
    return [fit for fit in of_best_size if best.accuracy - fit.found.accuracy < CLEAR_LEAD]
