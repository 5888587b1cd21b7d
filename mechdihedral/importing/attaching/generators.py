"""Running products in which only generators are tokens, so that the answers to words of two are no table."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice, permutations

import numpy as np
import torch
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from mechdihedral import tasks
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.calling import CallOptions, picked_columns, working_ways
from mechdihedral.importing.attaching.interface import NO_TOKEN, Interface
from mechdihedral.importing.attaching.positions import accuracies, labels_and_answers, measured
from mechdihedral.importing.attaching.tables import in_the_tasks_order
from mechdihedral.importing.search import CLEAR_LEAD, Fit, search
from mechdihedral.tasks import Recognition, Running, Unrecognised, WrongGroup
from mechdihedral.tasks.recognition import MIN_ACCURACY, MIN_REPAIRED
from mechdihedral.tasks.running_products import DEFAULT_LENGTH, TRIAL_LENGTH

MOST_MATCHINGS = 120  # every one of five generators
MOST_GENERATORS = 16  # where the task is to be read from the answers


def by_generators(module: nn.Module, task: Running, options: CallOptions) -> Fit[Interface]:
    """The best way to call a module on the words of a task that has generators, in the task's order."""
    rivals = search([(task.order, _matchings(module, task, options))], _order_of_the_classes)
    # An automorphism turns one matching into another that fits as well. A known order then decides.
    known = [order for _, order in task.group.listings()]
    in_known_order = [fit for fit in rivals if any(np.array_equal(fit.found.order, order) for order in known)]
    best = (in_known_order or rivals)[0]
    matched = best.reading
    return Fit(replace(matched.in_order(best.found), task=matched.task, elements=matched.elements), best.found)


def _matchings(module: nn.Module, task: Running, options: CallOptions) -> list[Interface]:
    """A generator's token may be its own number, its place among the generators, or its class in another order."""
    count = len(task.alphabet)
    shortest = replace(task, length=2)

    def matched(way: Interface, tokens: Iterable[int]) -> list[Interface]:
        choices = islice(permutations(tokens, count), MOST_MATCHINGS)
        return [replace(way, elements=_tokens_of(task, choice)) for choice in choices]

    try:
        (way,) = working_ways(module, shortest, options)
    except InputError as error:
        try:
            (way,) = working_ways(module, shortest, options, _tokens_of(task, range(count)))
        except InputError:
            raise error from None
        return matched(measured(way, task), range(count))
    way = measured(way, task)
    if accuracies(way, min(task.length, TRIAL_LENGTH)).mean() >= MIN_ACCURACY:
        return [way]
    return [way, *matched(way, range(count)), *matched(way, _answering_themselves(way))]


def _tokens_of(task: Running, tokens: Iterable[int]) -> Int[Tensor, " element"]:
    """Each element's token, given the generators'."""
    elements = torch.full((task.order,), NO_TOKEN)
    elements[task.alphabet] = torch.tensor([*tokens])
    return elements


def _answering_themselves(way: Interface) -> list[int]:
    """The tokens whose answer, as a word of one, is the class of the same number."""
    tokens = torch.arange(way.task.order)
    if not way.reads(tokens[:, None]):
        return []
    answers = way(tokens[:, None])[:, 0].argmax(-1).cpu()
    return tokens[answers == tokens].tolist()


def _order_of_the_classes(way: Interface) -> Recognition:
    """An order of the module's own is believed only where it makes most answers right."""
    task = way.task
    assert isinstance(task, Running)
    labels, answers = labels_and_answers(way, min(task.length, TRIAL_LENGTH))
    counts = np.zeros((task.order, task.order))
    np.add.at(counts, (labels.numpy(), answers.numpy()), 1 / labels.numel())
    elements, order = linear_sum_assignment(counts, maximize=True)
    accuracy = float(counts[elements, order].sum())
    if accuracy < max(MIN_REPAIRED, counts.trace() + CLEAR_LEAD):
        return in_the_tasks_order(task.pairs, float(counts.trace()))
    if len(labels.unique()) < task.order:
        raise InputError(
            f"The module numbers the elements in an order of its own, and words of {labels.shape[1]} miss some of "
            "them; give each element's column as classes=."
        )
    return Recognition(task=task.pairs, order=order, description="an order of its own", accuracy=accuracy)


def generated_task(module: nn.Module, expected: Running | None, options: CallOptions) -> Running | None:
    """The task of a module that has fewer tokens than classes, if its answers to short words make a group's table.

    Raises:
        WrongGroup: If that is not the expected group.
    """
    try:
        (way,) = working_ways(module, tasks.cyclic(2), replace(options, classes=None))
        interface = replace(way, columns=picked_columns(options.classes, way.width))
    except InputError:
        return None
    most = min(MOST_GENERATORS, way.width - 1)
    if interface.reads(torch.tensor([[most]])):
        return None
    count = next(token for token in range(most + 1) if not interface.reads(torch.tensor([[token]])))
    words, steps = _explore(interface, count)
    if sorted(steps) != list(range(len(words))) or len(words) <= count:
        return None
    by_token = np.array([steps[each] for each in range(len(words))])
    table = np.tile(np.arange(len(words))[:, None], len(words))
    for element, word in words.items():
        for token in word:
            table[:, element] = by_token[table[:, element], token]
    try:
        found = tasks.recognise(table, None if expected is None else expected.pairs)
    except WrongGroup:
        raise
    except Unrecognised:
        return None
    if found.task.relabelling is not None:
        return None
    first_answers = interface(torch.arange(count)[:, None])[:, 0].argmax(-1).cpu().numpy()
    generators = np.argsort(found.order)[first_answers].tolist()
    return tasks.running(
        found.task.group, length=expected.length if expected else DEFAULT_LENGTH, generators=generators
    )


def _explore(interface: Interface, count: int) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """A shortest word for each class that the module reaches, and the classes that one more token gives."""
    words: dict[int, list[int]] = {}
    steps: dict[int, list[int]] = {}
    newest: dict[int | None, list[int]] = {None: []}
    while newest:
        longer = torch.tensor([[*word, token] for word in newest.values() for token in range(count)])
        if not interface.reads(longer[:1]):
            break
        answers = interface(longer)[:, -1].argmax(-1).view(-1, count).tolist()
        reached = zip(newest.items(), answers, strict=True)
        newest = {}
        for (element, word), its_answers in reached:
            if element is not None:
                steps[element] = its_answers
            for token, answer in enumerate(its_answers):
                if answer not in words:
                    words[answer] = newest[answer] = [*word, token]
    return words, steps
