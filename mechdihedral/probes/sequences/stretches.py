"""A model's answers on runs of positions, and the subgroup that the wrong ones lie in.

A model that knows only the coset H·y of the product y has errors ŷ·y⁻¹ in H, and one that knows y·H has y⁻¹·ŷ in H.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from jaxtyping import Float, Int
from scipy.special import bdtrc

from mechdihedral.core.task_model import TaskModel
from mechdihedral.core.words import answers_to, task_of
from mechdihedral.groups import Group
from mechdihedral.probes.claims import is_nearly_perfect

FIRST_STRETCH = 4  # tokens; each later one ends at twice the length of the one before
LEVEL = 0.001  # the chance that noise names a subgroup, in one stretch of positions

Side = Literal["right", "left", "both"]
Elements = Int[np.ndarray, "word position"]


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """The answers on the prefixes of some lengths.

    Attributes:
        shortest: The first of those lengths.
        longest: The last.
        accuracy: Over them all.
        subgroup: The names of the elements of the least subgroup H that holds the errors. It is the identity alone
            where there are none, and None where they fit no proper subgroup or are too few to tell.
        side: The cosets that the model knows: "right" for H·y, "left" for y·H, and "both" if H is normal.
        within: The part of the wrong answers that lie in the product's coset.
        null: The same for answers that have nothing to do with the word.
        step: Of training, for a snapshot.
    """

    shortest: int
    longest: int
    accuracy: float
    subgroup: tuple[str, ...] | None
    side: Side | None = None
    within: float | None = None
    null: float | None = None
    step: int | None = None


def _errors(group: Group, answers: np.ndarray, labels: np.ndarray, side: Side) -> np.ndarray:
    inverses = group.inverse[labels]
    return group.table[inverses, answers] if side == "left" else group.table[answers, inverses]


def _candidates(group: Group, errors: Elements) -> Iterator[Int[np.ndarray, " member"]]:
    """The rising chain of proper subgroups that the commonest errors generate."""
    counts = np.bincount(errors.ravel(), minlength=group.order)
    members = np.array([group.identity])
    for element in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        if element not in members:
            members = group.closure(group.table, np.union1d(members, element))
            if len(members) == group.order:
                return
            yield members


def _last_wrong(group: Group, errors: Elements) -> Int[np.ndarray, " _"]:
    """One error for each word that has any, since a word's errors are not independent."""
    is_wrong = errors[:, ::-1] != group.identity
    last = errors[np.arange(len(errors)), -1 - is_wrong.argmax(axis=1)]
    return last[is_wrong.any(axis=1)]


def with_subgroup(stretch: Stretch, group: Group, answers: Elements, labels: Elements) -> Stretch:
    """A stretch with the least proper subgroup, if any, that holds nearly all the errors of some different words.

    Half of the words propose subgroups. On the other half, one must hold the errors three quarters of the way from
    chance to all, and pass a binomial test that is corrected for the number proposed.
    """
    sides: tuple[Side, ...] = ("right", "left")
    proposed = [
        (members, side)
        for side in sides
        for members in _candidates(group, _errors(group, answers[::2], labels[::2], side))
    ]
    for members, side in sorted(proposed, key=lambda each: len(each[0])):
        is_inside = np.isin(_last_wrong(group, _errors(group, answers[1::2], labels[1::2], side)), members)
        # With few generators the products at one position are far from uniform, so also try other words' answers.
        mismatched = _last_wrong(group, _errors(group, np.roll(answers, 1, axis=0), labels, side))
        if not len(is_inside) or not len(mismatched):
            continue
        null = max((len(members) - 1) / (group.order - 1), float(np.isin(mismatched, members).mean()))
        p = bdtrc(is_inside.sum() - 1, len(is_inside), null)
        if is_nearly_perfect(is_inside, [null]) and p * len(proposed) <= LEVEL:
            is_normal = np.array_equal(group.cosets(members, "left"), group.cosets(members, "right"))
            names = tuple(group.names[member] for member in members)
            known: Side = "both" if is_normal else side
            return replace(stretch, subgroup=names, side=known, within=is_inside.mean(), null=null)
    return stretch


def score(
    model: TaskModel, words: int, length: int, seed: int, *, task_length: int
) -> tuple[Float[np.ndarray, " position"], dict[int, Stretch]]:
    """A model's accuracy along random words, and its stretches by their last length. A tie counts as wrong.

    The stretches end at powers of two, at the task's length, and with the words.
    """
    task = task_of(model)
    group = task.group
    tokens, labels = task.sample(words, seed=seed, length=length)
    answers, margin = answers_to(model, tokens)
    is_right = margin.numpy() > 0
    powers = [2**power for power in range(length.bit_length()) if 2**power >= FIRST_STRETCH]
    stretches = {}
    for start, stop in pairwise(sorted({0, *powers, task_length, length})):
        accuracy = float(is_right[:, start:stop].mean())
        trivial = (group.names[group.identity],) if accuracy == 1 else None
        stretches[stop] = Stretch(shortest=start + 1, longest=stop, accuracy=accuracy, subgroup=trivial)
        if accuracy < 1:
            # A short word may be drawn twice, and is evidence only once.
            different = sorted({word.tobytes(): row for row, word in enumerate(tokens[:, :stop].numpy())}.values())
            part = np.s_[different, start:stop]
            stretches[stop] = with_subgroup(stretches[stop], group, answers.numpy()[part], labels.numpy()[part])
    return is_right.mean(axis=0), stretches
