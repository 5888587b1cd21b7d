"""A trained model's answers are a multiplication table: which group's, and in what order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np
from jaxtyping import Int, Shaped
from torch import Tensor

from mechdihedral import groups
from mechdihedral.checks import real_number
from mechdihedral.errors import InputError
from mechdihedral.groups import registry, repair
from mechdihedral.groups.group import Listing
from mechdihedral.notes import percent
from mechdihedral.tasks.catalog import TaskLike, from_group, resolve
from mechdihedral.tasks.task import Task

MIN_ACCURACY = 0.9  # a wrong order can still agree with the right one on over half of a small table
MIN_REPAIRED = 0.75  # a group that keeps fewer of the answers was made up by the repair, and not found
MOST_VARIED_GUESSES = 0.8  # a row of guesses holds about 1 − 1/e = 63% of the elements
CHANCE_SIGMAS = 4  # the best of several orders is taken, so luck has some room

Answers = Int[np.ndarray, "*factors"]


class Unrecognised(InputError):
    """A model's answers are not those of the expected group, or of any."""


class AtChance(Unrecognised):
    """A model's answers are no better than guesses."""


class WrongGroup(Unrecognised):
    """A model's answers are the table of another group than the expected one."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Recognition:
    """What a model's answers turned out to be.

    Attributes:
        task: The task to report in, in this project's order.
        order: For each of our elements, the model's token and class. So the model takes `order[tokens]`, and
            `logits[..., order]` are in our order.
        description: Of the model's order, such as "the order r^k·s".
        accuracy: The share of the answers that are right, when they are read so.
    """

    task: Task
    order: Int[np.ndarray, " element"]
    description: str
    accuracy: float

    @property
    def relabelled(self) -> bool:
        """Whether the model's order differs from ours."""
        return not np.array_equal(self.order, np.arange(self.task.order))

    @property
    def at_chance(self) -> bool:
        """Whether guessing could do as well."""
        chance = 1 / self.task.order
        luck = CHANCE_SIGMAS * sqrt(chance * (1 - chance) / self.task.size)
        # Guesses that depend on one factor alone are not independent, and stray further.
        return self.accuracy < min(chance + max(luck, chance), MIN_ACCURACY)

    def relabel_rows(self, values: Shaped[np.ndarray, " row"]) -> Shaped[np.ndarray, " row"]:
        """A value for each input, such as a training mask, from the model's order into ours."""
        by_factor = values.reshape([self.task.order] * self.task.length)
        return by_factor[np.ix_(*[self.order] * self.task.length)].ravel()


def recognise(
    answers: Int[np.ndarray, "*factors"] | Int[Tensor, "*factors"],
    expected: TaskLike | None = None,
    *,
    min_accuracy: float = MIN_ACCURACY,
) -> Recognition:
    """Find the group, and the order of its elements, that a model's answers follow.

    The orders in which people list each group come first, since they fix the irreps' names. If none gives every
    answer, the table is mended where it breaks associativity, and matched to a group by an isomorphism. That
    needs products of two; longer products are tried in the known orders only.

    Args:
        answers: `answers[a, b]` is the class that the model gives its tokens a and b. One axis for each factor.
        expected: The group or task that it should be. By default any will do.
        min_accuracy: The share of the answers that must be right. At 0, a model at chance is taken to have
            the expected group in our order.

    Returns:
        The task, the order and the accuracy.

    Raises:
        WrongGroup: The answers are those of another group, which the message names.
        AtChance: They are no better than guesses.
        Unrecognised: They fall short of `min_accuracy` in some other way.

    Example:
        >>> import mechdihedral as md
        >>> found = md.tasks.recognise(md.groups.Dihedral(5).table.T)
        >>> found.task, found.description
        (D5, 'the order r^k·s')
    """
    min_accuracy = real_number("min_accuracy", min_accuracy, 0)
    if min_accuracy > 1:
        raise InputError(f"min_accuracy is a share from 0 to 1, such as 0.9, not {min_accuracy}.")
    table = np.asarray(answers.cpu() if isinstance(answers, Tensor) else answers)
    task = None if expected is None else resolve(expected)
    _check_shape(table, task)
    if task is not None and not task.is_group:
        best = _scored(table, task, ("the task's order", np.arange(task.order)))
    else:
        best = _best_reading(table, task)
    if best.at_chance and task is None:
        raise _failure(table, best, task)
    if best.accuracy < min_accuracy:
        raise _failure(table, best, task)
    return best


def _check_shape(table: Answers, task: Task | None) -> None:
    if table.ndim < 2 or len(set(table.shape)) > 1 or len(table) < 2:
        raise InputError(f"The answers need one axis of |G| for each factor, not the shape {table.shape}.")
    if table.min() < 0 or table.max() >= len(table):
        raise InputError(f"The answers must be classes from 0 to {len(table) - 1}.")
    if task is not None and task.order != len(table):
        found = recognise(table)
        raise _wrong_group(found.task.group, task)


def _best_reading(table: Answers, task: Task | None) -> Recognition:
    candidates = registry.members(len(table)) if task is None else [task.group]
    best = _best_listing(table, candidates)
    if best.accuracy == 1:
        return best
    found = _by_isomorphism(table, task, beat=best.accuracy) if table.ndim == 2 else None
    if found is not None:
        return found
    if best.at_chance and task is not None:  # the best order is then the luckiest, and means nothing
        return next(_readings(table, task.group))
    return best


def _best_listing(table: Answers, candidates: Iterable[groups.Group]) -> Recognition:
    """The first of the best known orders."""
    readings = []
    for group in candidates:
        for reading in _readings(table, group):
            if reading.accuracy == 1:
                return reading
            readings.append(reading)
    return max(readings, key=lambda reading: reading.accuracy)


def _readings(table: Answers, group: groups.Group) -> Iterator[Recognition]:
    """The answers in each known order of a group. A table of a known group is reported as that group."""
    listings: Iterable[Listing] = group.listings()
    if isinstance(group, groups.TableGroup) and group.recognised:
        group, images = group.recognised
        listings = [(f"the table's order, which is {group.name} relabelled", images)]
    task = from_group(group, length=table.ndim)
    tried = []
    for listing in listings:
        tried.append(listing)
        yield _scored(table, task, listing)
    # Composing the other way round is the same as naming each element by its inverse.
    for description, order in tried:
        yield _scored(table, task, (f"{description}, with a applied first", order[group.inverse]))


def _scored(table: Answers, task: Task, listing: Listing) -> Recognition:
    description, order = listing
    given = table[np.ix_(*[order] * table.ndim)].ravel()
    right = order[task.labels.numpy()]
    return Recognition(task=task, order=order, description=description, accuracy=float(np.mean(given == right)))


def _by_isomorphism(table: Answers, task: Task | None, beat: float) -> Recognition | None:
    """The reading in an order of the model's own, if that is right more often than `beat`."""
    theirs = repair.nearest_group(table)
    if theirs is None:
        return None
    accuracy = float(np.mean(theirs.table == table))
    if accuracy <= beat or accuracy < MIN_REPAIRED:
        return None
    if task is None:
        match = groups.identify(theirs)
    else:
        ours = next(_readings(table, task.group)).task.group
        images = groups.isomorphism(ours, theirs)
        if images is None:
            named = groups.identify(theirs)
            raise _wrong_group(named[0] if named else theirs, task)
        match = ours, images
    if match is None:
        theirs.name = f"order-{theirs.order} group"
        return _scored(table, from_group(theirs), ("the model's own order", np.arange(theirs.order)))
    group, images = match
    generators = [f"{group.names[generator]} is its token {images[generator]}" for generator in group.generators]
    return _scored(table, from_group(group), (f"an order of its own ({', '.join(generators)})", images))


def _wrong_group(found: groups.Group, task: Task) -> WrongGroup:
    if isinstance(found, groups.TableGroup):
        return WrongGroup(
            f"The model's answers are the table of another group than {task.name}, of {found.order} elements. "
            "Leave the group out."
        )
    return WrongGroup(
        f"The model's answers are the table of {found.name}, not {task.name}. Give {found.name} as the group, "
        "or leave it out."
    )


def _failure(table: Answers, best: Recognition, task: Task | None) -> Unrecognised:
    """Why the answers were not accepted."""
    if task is not None and task.is_group:
        other = _best_listing(table, registry.members(len(table)))
        if other.accuracy > best.accuracy and not other.at_chance:
            best = other
    name = best.task.name
    if table.ndim == 2 and best.accuracy < MIN_REPAIRED and repair.is_latin(table):
        return Unrecognised(
            "The model's answers hold each element once in every row and column, but they are no group's products: "
            "it computes something else, such as a − b."
        )
    if table.ndim == 2 and best.at_chance and repair.variety(table) > MOST_VARIED_GUESSES:
        return Unrecognised(
            "The model's answers follow no known order, and have too many faults to show a group of their own. "
            "Give the table that it was trained on as the group, with min_accuracy=0 (--min-accuracy 0)."
        )
    if best.at_chance:
        chance = percent(1 / len(table))
        tried = f"any group of {len(table)} elements" if task is None else name
        return AtChance(
            f"The model is at chance: it gets {percent(best.accuracy)} of {tried} at best, where guessing gets "
            f"{chance}. To study it anyway, give its group and min_accuracy=0 (--group, --min-accuracy 0)."
        )
    return Unrecognised(
        f"The model gets only {percent(best.accuracy)} of {name}, in {best.description}: it may have memorised, or "
        f"still be learning. To study it anyway, give the group {name} and min_accuracy=0 (--min-accuracy 0)."
    )
