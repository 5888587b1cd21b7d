"""How to call a module on words, and which group its running answers follow.

Where every element is a token, the answers to words of two are a table, and are read as any table is.
"""

from dataclasses import replace

from torch import nn

from mechdihedral import tasks
from mechdihedral.errors import InputError
from mechdihedral.importing.attaching.calling import CallOptions, working_ways
from mechdihedral.importing.attaching.generators import by_generators, generated_task
from mechdihedral.importing.attaching.interface import Interface
from mechdihedral.importing.attaching.positions import accuracies, find_margins, measured
from mechdihedral.importing.attaching.tables import best_way, in_the_tasks_order
from mechdihedral.importing.search import CLEAR_LEAD, Fit
from mechdihedral.notes import percent
from mechdihedral.tasks import Running, Task, Unrecognised, WrongGroup
from mechdihedral.tasks.recognition import MIN_ACCURACY, MIN_REPAIRED
from mechdihedral.tasks.running_products import SUFFIX

SHORT_WORD = 4  # a model of running products has these right, and a model of a table has no reason to
CAUSAL_LENGTH = 8  # of the words on which no answer may depend on a later token


def best_fit(module: nn.Module, task: Task | None, options: CallOptions) -> Fit[Interface]:
    """How to call a module in its task's order. Without a task, that is a table unless it answers every prefix.

    Raises:
        WrongGroup: If its answers are those of another group.
        InputError: If it cannot be called so, or its answers do not show a task that is not given.
    """
    if task is None:
        task = generated_task(module, None, replace(options, equals_token=False, on_words=True))
    if isinstance(task, Running):
        return _best_on_words(module, task, options)
    try:
        fit = best_way(module, task, options)
    except Unrecognised as error:
        if task is not None:
            raise
        raise type(error)(f'{error} For running products, give a task such as "S4{SUFFIX}".') from None
    on_table = fit.reading.in_order(fit.found)
    running = _as_running(on_table) if task is None else None
    return Fit(on_table, fit.found) if running is None else _best_on_words(module, running, options)


def _best_on_words(module: nn.Module, task: Running, options: CallOptions) -> Fit[Interface]:
    if options.equals_token:
        raise InputError('Running products have no "=" token; leave out equals_token=, and add any token in encode=.')
    options = replace(options, equals_token=False, on_words=True)
    if task.generators is None:
        task = generated_task(module, task, options) or task
    fit = _by_pairs(module, task, options) if task.generators is None else by_generators(module, task, options)
    interface = fit.reading
    find_margins(interface, interface.trial_tokens(min(CAUSAL_LENGTH, interface.longest)))
    accuracy = float(accuracies(interface, interface.task.length).mean())
    return Fit(interface, replace(fit.found, accuracy=accuracy))


def _as_running(on_table: Interface) -> Running | None:
    """The running products of a group that was read from a table of answers, if the module also computes those.

    Raises:
        InputError: If it does so only in part, so that either may be its task.
    """
    found = on_table.task
    if found.relabelling is not None or on_table.equals_token:
        return None
    task = tasks.running(found.group)
    try:
        margins = find_margins(on_table, on_table.trial_tokens())
    except InputError:
        return None
    interface = measured(replace(on_table, margins=margins), task)
    if interface.longest < SHORT_WORD:
        return None
    by_position = accuracies(interface, SHORT_WORD)
    if by_position.min() >= MIN_ACCURACY:
        return task
    if by_position[0] < MIN_ACCURACY or by_position[2] < 1 / task.order + 2 * CLEAR_LEAD:
        return None
    raise InputError(
        f"The module has the table of {found.label}, and {percent(by_position[2])} of its products of three. Is its "
        f'task "{found.label}" or "{task.label}"? Give that to attach, or as --group.'
    )


def _by_pairs(module: nn.Module, task: Running, options: CallOptions) -> Fit[Interface]:
    try:
        fit = best_way(module, task.pairs, options)
    except WrongGroup as error:
        raise WrongGroup(f"{error} For running products, a group's name ends in {SUFFIX}.") from None
    except Unrecognised:  # tracking a quotient gives regular answers that are no group's table
        (way,) = working_ways(module, task.pairs, options)
        fit = Fit(way, in_the_tasks_order(task.pairs, 0))
    found = fit.found
    if found.task.relabelling is not None:
        raise WrongGroup(f"The module computes {found.task} on words of two, and so no running products.")
    as_given = measured(fit.reading, tasks.running(found.task.group, length=task.length))
    in_order = replace(as_given.in_order(found), task=as_given.task)
    if found.relabelled and found.accuracy < MIN_REPAIRED:  # the orders that agree on a quotient differ only by luck
        lead = accuracies(in_order, SHORT_WORD).mean() - accuracies(as_given, SHORT_WORD).mean()
        if lead < CLEAR_LEAD:
            return Fit(as_given, in_the_tasks_order(task.pairs, 0))
    return Fit(in_order, found)
