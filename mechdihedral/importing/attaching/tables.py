"""How to call a module on a table, and which group its answers follow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import nn

from mechdihedral import tasks
from mechdihedral.errors import InputError
from mechdihedral.groups import MAX_ORDER
from mechdihedral.importing.attaching.calling import PLAIN, CallOptions, picked_columns, working_ways
from mechdihedral.importing.attaching.interface import Interface
from mechdihedral.importing.attaching.sites import nearly_equal
from mechdihedral.importing.search import Fit, answers_of, chosen_classes, search
from mechdihedral.notes import percent
from mechdihedral.tasks import AtChance, Mixture, Recognition, Task, Unrecognised
from mechdihedral.tasks.recognition import MIN_ACCURACY, has_residues
from mechdihedral.tasks.scoring import MEASURES, SAMPLED_ROWS, row_scores

FIRST_LOOK = 128  # rows, which show most models that need the whole table read
CLEARLY_LOWER = 2  # the factor in the loss, for one "=" token to be believed over another
IDENTICAL = 1e-6  # relative; two runs of one computation
MOST_SPARE_CLASSES = 5  # "=", an operator, and the padding, start and end of a language model
DISTINCT_ANSWERS = 0.8  # of a row of the table, for a size to be worth running over all of it; guesses give 0.63

NO_GROUP = (
    "The module's answers are not those of any group, or it takes other inputs than tokens; give its task, as in "
    'attach(module, "C59") or --group C59. For another operation, tasks.from_table makes the task.'
)


def best_way(module: nn.Module, task: Task | None, options: CallOptions) -> Fit[Interface]:
    """How to call a module on a task or, with None, on the group that its answers follow, still in its own order.

    Raises:
        WrongGroup: If its answers are those of another group.
        InputError: If it cannot be called, or its answers do not tell whether it expects "=".
    """
    named: list[tuple[int, list[Interface]]] = []
    refusal: InputError = Unrecognised(NO_GROUP)
    if task is not None:
        try:
            named = [(task.order, _ways(module, task, options))]
        except InputError as error:  # it may be a model of another group, which is the better thing to say
            refusal = error
    # A module that takes the task's tokens may be right on the first few alone, by luck or since they are a subgroup.
    fewest = task.order // 2 + 1 if task is not None and named else 2
    candidates = chain(named, _of_other_sizes(module, task, options, fewest))
    with suppress(AtChance):
        rivals = search(candidates, partial(_recognise, expected=task, progress=options.progress))
        if rivals:
            return _settle_equals(rivals, options)
    raise refusal


def in_the_tasks_order(task: Task, accuracy: float) -> Recognition:
    """The reading in which the module numbers the elements as the task does."""
    return Recognition(task=task, order=np.arange(task.order), description="the task's order", accuracy=accuracy)


def _recognise(way: Interface, expected: Task | None, *, progress: bool) -> Recognition:
    task = way.task

    def accuracy(most: int) -> float:
        rows = task.some_rows(most)
        right = chosen_classes(way, task.tokens[rows], progress=progress) == task.labels[rows]
        return float(right.double().mean())

    if task is expected and isinstance(task, Mixture):  # which has no other order
        return in_the_tasks_order(task, accuracy(SAMPLED_ROWS))
    if task is expected and task.size > SAMPLED_ROWS and accuracy(FIRST_LOOK) == 1 and accuracy(SAMPLED_ROWS) == 1:
        return in_the_tasks_order(task, 1)  # which spares a large table
    answers = answers_of(way, task, progress=progress)
    if task is expected and torch.equal(answers.flatten(), task.labels):
        return in_the_tasks_order(task, 1)
    return tasks.recognise(answers, expected, min_accuracy=MIN_ACCURACY if expected is None else 0)


def _ways(module: nn.Module, task: Task, options: CallOptions) -> list[Interface]:
    """`working_ways`, less that with "=" if the module ignores the token."""
    ways = working_ways(module, task, options)
    if len(ways) == 1:
        return ways
    without, with_it = (way(way.trial_tokens())[:, -1] for way in ways)
    ignores_everything = bool((without == without[0]).all())  # as a head that starts at zero does
    return ways[:1] if nearly_equal(with_it, without, IDENTICAL) and not ignores_everything else ways


def _of_other_sizes(
    module: nn.Module, task: Task | None, options: CallOptions, fewest: int
) -> Iterator[tuple[int, list[Interface]]]:
    """The ways to call a module on each number of elements that it may know, but the task's.

    Each costs passes over its table, so a few rows are tried first. Where they never give the last class, it is likely
    to be spare, and that size waits for the smaller ones.
    """
    length = 2 if task is None else task.length
    with_a_zero = [task.order + 1] if task is not None and has_residues(task) else []
    waiting = []
    for size in dict.fromkeys([*with_a_zero, *_sizes(module, options, length)]):
        if size < fewest or (task is not None and size == task.order):
            continue
        try:
            ways = _ways(module, tasks.cyclic(size, length=length), options)
        except InputError:
            continue
        permuting = [way for way in ways if size in with_a_zero or _permutes(way)]
        if any(map(_gives_its_last_class, permuting)):
            yield size, ways
        elif permuting:
            waiting.append((size, ways))
    yield from waiting


def _sizes(module: nn.Module, options: CallOptions, length: int) -> list[int]:
    """How many elements a module may know."""
    smallest = tasks.cyclic(2, length=length)  # whose tokens any module has
    try:
        widths = [working_ways(module, smallest, replace(options, classes=None))[0].width]
        most_spare = MOST_SPARE_CLASSES if options.classes is None else 0
    except InputError:  # one-hot inputs fit one size only, which the last weights give away
        matrices = [weight for weight in module.parameters() if weight.dim() == 2]
        widths = sorted({size for matrix in matrices[-1:] for size in matrix.shape})
        most_spare = 0
    sizes: list[int] = []
    for width in widths:
        with suppress(InputError):
            classes = picked_columns(options.classes, width).numel()
            sizes += range(classes, classes - most_spare - 1, -1)
    return [size for size in sizes if 2 <= size <= MAX_ORDER]


def _permutes(way: Interface) -> bool:
    """Whether the last row's answers are nearly all different, as a group's are, and no copies of a token."""
    order = way.task.order
    other, last = way(way.task.tokens[-2 * order :])[:, -1].argmax(-1).split(order)
    ignores_the_row = (other == last).sum() > order / 2
    return len(last.unique()) >= DISTINCT_ANSWERS * order and not ignores_the_row


def _gives_its_last_class(way: Interface) -> bool:
    """Whether it does so in the first rows of the table. The last token is left out, as a module may copy it."""
    last = way.task.order - 1
    tokens = way.task.tokens[: 3 * way.task.order]
    answers = way(tokens[(tokens != last).all(dim=1)])[:, -1].argmax(-1)
    return bool((answers == last).any())


def _settle_equals(rivals: list[Fit[Interface]], options: CallOptions) -> Fit[Interface]:
    """The one fit, where the user or the answers say whether "=" follows the factors."""
    best = rivals[0]
    without = [fit for fit in rivals if not fit.reading.equals_token]
    if options.equals_token is not None or len(without) == len(rivals):
        return best
    if len(rivals) == 1 and not best.found.at_chance:
        if best.reading.form == PLAIN:
            _refuse_another_equals(best.reading.in_order(best.found))
        return best
    if options.encode is not None and without:  # `encode` makes the whole input
        return without[0]
    scores = [f"{percent(fit.found.accuracy)} with{'' if fit.reading.equals_token else 'out'} it" for fit in rivals]
    size = best.reading.task.order
    raise InputError(
        f'The module has room for an "=" token ({size}) after the factors, and its answers do not tell whether '
        f"it expects one: it scores {' and '.join(scores)}, where guessing gets {percent(1 / size)}. Give attach "
        "equals_token=True or equals_token=False, or encode= for any other form of input."
    )


def _refuse_another_equals(ours: Interface) -> None:
    """Raise if a later spare token serves clearly better as "=". A model can be right even with the wrong one."""
    tokens = ours.trial_tokens()
    labels = ours.task.labels[ours.task.rows(tokens)]

    def loss(interface: Interface) -> float:
        logits = interface(tokens)[:, -1].cpu().double()
        return float(row_scores(logits, labels)[MEASURES.index("loss")].mean())

    for token in range(ours.equals + 1, ours.equals + MOST_SPARE_CLASSES):
        other = replace(ours, equals_token=False, encode=partial(nn.functional.pad, pad=(0, 1), value=token))
        if not other.reads(tokens):  # the vocabulary ends here
            return
        if CLEARLY_LOWER * loss(other) < loss(ours):
            raise InputError(
                f'The module does better with the token {token} as "=" than with {ours.equals}. Give attach '
                f"encode=lambda tokens: torch.nn.functional.pad(tokens, (0, 1), value={token}), or equals_token=True "
                f"for {ours.equals}."
            )
