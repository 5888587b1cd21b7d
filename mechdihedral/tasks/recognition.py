"""A trained model's answers are a multiplication table: which group's, and in what order."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import lgamma, log, sqrt

import numpy as np
from jaxtyping import Int, Shaped
from torch import Tensor

from mechdihedral import groups
from mechdihedral._util.checks import real_number
from mechdihedral.errors import InputError
from mechdihedral.groups import registry, repair
from mechdihedral.groups.group import Listing
from mechdihedral.notes import percent
from mechdihedral.tasks import isotopy, operations, regularity
from mechdihedral.tasks.catalog import TaskLike, from_group, resolve
from mechdihedral.tasks.masks import in_our_order
from mechdihedral.tasks.mixtures import Mixture
from mechdihedral.tasks.relabelling import ISOTOPE, LEFT_QUOTIENT, PRODUCT, RIGHT_QUOTIENT
from mechdihedral.tasks.task import Task

MIN_ACCURACY = 0.9  # a wrong order can still agree with the right one on over half of a small table
MIN_REPAIRED = 0.75  # two groups' tables can agree on this much, so fewer right answers do not rule one out
LUCKY_ORDER = 1e-3  # the most chance that guesses fit as well in some order of the elements
CHANCE_SIGMAS = 4  # the best of several orders is taken, so luck has some room

OTHER_TABLE = "give that table as its group (tasks.from_table, or --group FILE)"

Answers = Int[np.ndarray, "*factors"]


class Unrecognised(InputError):
    """A model's answers are not those of the expected group, or of any."""


class AtChance(Unrecognised):
    """A model's answers fit no group's table better than guesses would."""


class WrongGroup(Unrecognised):
    """A model's answers are the table of another group than the expected one."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Recognition:
    """What a model's answers turned out to be.

    Attributes:
        task: The task to report in, in this project's order.
        order: For each of the task's tokens, the model's token and class. So the model takes `order[tokens]`, and
            `logits[..., order]` are in our order. In multiplication mod p it leaves out a token for 0.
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

    def relabel_rows(self, values: Shaped[np.ndarray, " row"]) -> Shaped[np.ndarray, " _"]:
        """A value for each input, such as a training mask, from the model's order into ours."""
        return in_our_order(values, self.task, self.order)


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

    The answers may also be a/b or a\\b, multiplication mod p with or without a token for 0, or the group's table with
    its rows, columns and symbols relabelled. The task that is found says which.

    Args:
        answers: `answers[a, b]` is the class that the model gives its tokens a and b. One axis for each factor.
        expected: The group or task that it should be. By default any will do. A group fits each of its operations.
        min_accuracy: The share of the answers that must be right. At 0, answers that may be guesses are taken for
            those of the expected group in our order. Answers that follow another table are refused even then.

    Returns:
        The task, the order and the accuracy.

    Raises:
        WrongGroup: The answers are those of another group, which the message names.
        AtChance: They are no better than guesses.
        Unrecognised: They follow some other table, or fall short of `min_accuracy`.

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
    best = _best_reading(table, task)
    if task is not None and best.accuracy < MIN_ACCURACY and not isinstance(task, Mixture):
        _refuse_another_group(table, best, task, min_accuracy)
    if task is not None and task.operation not in (best.task.operation, PRODUCT):
        raise _wrong_task(best.task, task)
    if best.accuracy < MIN_REPAIRED and not isinstance(task, Mixture):
        _refuse_another_table(table, best.accuracy)
    if best.accuracy < min_accuracy or (best.at_chance and task is None):
        raise _failure(best, task)
    return best


def _refuse_another_group(table: Answers, best: Recognition, task: Task, min_accuracy: float) -> None:
    """Raise if answers that fit the expected task poorly are rather those of another."""
    if not task.is_group and not best.at_chance:  # a table with wrong labels may well be learned as its group's
        return
    other = _best_reading(table, None)
    if other.accuracy >= MIN_ACCURACY:
        raise _wrong_task(other.task, task)
    is_refused = best.at_chance or best.accuracy < min_accuracy
    if is_refused and other.accuracy > best.accuracy and _beats_luck(other.accuracy, len(table)):
        raise _failure(other, task)


def _beats_luck(accuracy: float, size: int) -> bool:
    """Whether guesses would hardly fit a table so well, even in the best of all its orders (Chernoff's bound)."""
    chance = 1 / size
    shares = [(accuracy, chance), (1 - accuracy, 1 - chance)]
    surprise = size**2 * sum(seen * log(seen / guessed) for seen, guessed in shares if seen)
    return accuracy > chance and surprise > lgamma(size + 1) - log(LUCKY_ORDER)


def _check_shape(table: Answers, task: Task | None) -> None:
    if table.ndim < 2 or len(set(table.shape)) > 1 or len(table) < 2:
        raise InputError(f"The answers need one axis of |G| for each factor, not the shape {table.shape}.")
    if table.min() < 0 or table.max() >= len(table):
        raise InputError(f"The answers must be classes from 0 to {len(table) - 1}.")
    if task is not None and task.order != len(table) and not (has_residues(task) and len(table) == task.order + 1):
        raise _wrong_task(recognise(table).task, task)


def has_residues(task: Task) -> bool:
    """Whether a task is multiplication or division mod p, for which a model may have one more token: 0."""
    return task.relabelling is not None and task.relabelling.modulus is not None


def _best_reading(table: Answers, task: Task | None) -> Recognition:
    """In the first of the best known orders, unless an order of the model's own is better."""
    if task is not None and _has_own_labels(task):
        return _in_its_own_labels(table, task)
    readings = []
    for reading in _known_readings(table, task):
        if reading.accuracy == 1:
            return reading
        readings.append(reading)
    best = max(readings, key=lambda reading: reading.accuracy)
    found = _by_isomorphism(table, task, beat=best.accuracy) if table.ndim == 2 else None
    is_luck = best.at_chance and task is not None  # the best order then means nothing
    return found or (readings[0] if is_luck else best)


def _has_own_labels(task: Task) -> bool:
    """Whether the task itself says what each token is, so that there is no other order to try."""
    return isinstance(task, Mixture) or not task.is_group or has_residues(task) or task.operation == ISOTOPE


def _in_its_own_labels(table: Answers, task: Task) -> Recognition:
    if len(table) > task.order:
        return _scored(table, task, "the order 0, 1, 2, …, of which 0 is left out", np.arange(1, len(table)))
    description = "the order 1, 2, 3, …" if has_residues(task) else "the task's order"
    return _scored(table, task, description, np.arange(task.order))


def _known_readings(table: Answers, task: Task | None) -> Iterator[Recognition]:
    """Each operation of the expected group, or of every named one, in the orders that people use."""
    candidates = list(registry.members(len(table))) if task is None else [task.group]
    quotients = [RIGHT_QUOTIENT, LEFT_QUOTIENT] if table.ndim == 2 else []
    usual = PRODUCT if task is None else task.operation
    tried = dict.fromkeys([usual, PRODUCT, *quotients])
    for operation in tried:
        for group in candidates:
            yield from _readings(table, group, operation)
    if task is None and table.ndim == 2:
        for modulus in filter(operations.is_odd_prime, (len(table) + 1, len(table))):
            residues = operations.multiplicative(modulus)
            for operation in tried:
                yield _in_its_own_labels(table, operations.with_operation(residues, operation))


def _readings(table: Answers, group: groups.Group, operation: str = PRODUCT) -> Iterator[Recognition]:
    """The answers in each known order of a group. A table of a known group is reported as that group."""
    listings: Iterable[Listing] = group.listings()
    if isinstance(group, groups.TableGroup) and group.recognised:
        group, images = group.recognised
        listings = [(f"the table's order, which is {group.name} relabelled", images)]
    task = operations.with_operation(from_group(group, length=table.ndim), operation)
    tried = []
    for listing in listings:
        tried.append(listing)
        yield _scored(table, task, *listing)
    # Composing the other way round is the same as naming each element by its inverse.
    for description, order in tried:
        yield _scored(table, task, f"{description}, with a applied first", order[group.inverse])


def _scored(table: Answers, task: Task, description: str, order: Int[np.ndarray, " element"]) -> Recognition:
    if isinstance(task, Mixture):  # not every input is a group's
        given = table[tuple(order[task.tokens.numpy()].T)]
    else:
        given = table[np.ix_(*[order] * table.ndim)].ravel()
    right = order[task.labels.numpy()]
    return Recognition(task=task, order=order, description=description, accuracy=float(np.mean(given == right)))


def _mended(table: Answers) -> Iterator[Task]:
    """What the answers may be meant for, in the model's own tokens: a group's product, or a relabelling of one."""
    group = repair.nearest_group(table)
    if group is not None:
        yield from_group(group)
    found = isotopy.nearest_group(table)
    if found is not None:
        yield operations.relabelled("table", *found)


def _by_isomorphism(table: Answers, task: Task | None, beat: float) -> Recognition | None:
    """The reading in an order of the model's own, if that is right more often than `beat`."""
    faint = []
    for theirs in _mended(table):
        accuracy = float(np.mean(theirs.table == table))
        if accuracy > beat and accuracy >= MIN_REPAIRED:
            return _named(table, theirs, task)
        if accuracy > beat and theirs.relabelling is None and _beats_luck(accuracy, len(table)):
            faint.append(theirs)
    with suppress(WrongGroup):  # so few right answers are no ground for naming another group
        return _named(table, faint[0], task) if faint else None
    return None


def _named(table: Answers, theirs: Task, task: Task | None) -> Recognition:
    """A task in the model's own tokens, as one of the expected group or of a named one."""
    if task is None:
        match = groups.identify(theirs.group)
    else:
        ours = next(_readings(table, task.group)).task.group
        images = groups.isomorphism(ours, theirs.group)
        if images is None:
            raise _wrong_task(_named(table, theirs, None).task, task)
        match = ours, images
    if match is None:
        theirs.group.name = f"order-{theirs.order} group"
        return _scored(table, replace(theirs, name=theirs.group.name), "the model's own order", np.arange(len(table)))
    group, images = match
    if theirs.relabelling is not None and theirs.operation == ISOTOPE:
        isotope = operations.relabelled(f"relabelled-{group.name}", group, theirs.relabelling.under(images))
        return _scored(table, isotope, "the model's own order", np.arange(len(table)))
    generators = [f"{group.names[generator]} is its token {images[generator]}" for generator in group.generators]
    named = operations.with_operation(from_group(group), theirs.operation)
    return _scored(table, named, f"an order of its own ({', '.join(generators)})", images)


def _wrong_task(found: Task, task: Task) -> WrongGroup:
    if isinstance(found.group, groups.TableGroup) or found.operation == ISOTOPE:
        what = "another group than" if isinstance(found.group, groups.TableGroup) else f"{found}, not"
        return WrongGroup(
            f"The model's answers are the table of {what} {task.label}, of {found.order} elements. Leave the group out."
        )
    return WrongGroup(
        f"The model's answers are the table of {found.label}, not {task.label}. Give {found.label} as the group, "
        "or leave it out."
    )


def _refuse_another_table(table: Answers, accuracy: float) -> None:
    """Raise if answers that fit no group well are too regular to be guesses."""
    if table.ndim != 2:
        return
    if repair.is_latin(table):
        raise Unrecognised(
            "The model's answers hold each element once in every row and column, but they are no group's under any "
            f"labels. If it was trained on another operation, {OTHER_TABLE}."
        )
    if regularity.is_another_operation(table):
        raise Unrecognised(
            "The model's answers are too regular for guesses, but they are no group's under any labels. If it was "
            f"trained on another operation, {OTHER_TABLE}."
        )
    if regularity.is_nearly_latin(table) and not _beats_luck(accuracy, len(table)):
        raise Unrecognised(
            "The model's answers are too regular for guesses, but they follow no known order of the elements, and "
            f"have too many faults to show their own. Take the table that it was trained on, and {OTHER_TABLE}."
        )


def _failure(best: Recognition, task: Task | None) -> Unrecognised:
    """Why the answers were not accepted."""
    name = best.task.label
    if best.at_chance:
        size = best.task.order
        tried = f"every group of {size} elements" if task is None else name
        return AtChance(
            f"The model is at chance on {tried}: it gets {percent(best.accuracy)}, where guessing gets "
            f"{percent(1 / size)}. If it was trained on another operation or order of the elements, {OTHER_TABLE}. "
            "To study it anyway, give its group (--group), and to load also min_accuracy=0 (--min-accuracy 0)."
        )
    return Unrecognised(
        f"The model gets only {percent(best.accuracy)} of {name}, in {best.description}: it may have memorised, or "
        f"still be learning. To study it anyway, give the group {name} (--group), and to load also min_accuracy=0 "
        "(--min-accuracy 0)."
    )
