"""A Python loop over a word's positions, as the traces of a few words show it.

A value's position is that of the last token that changes it. A line in a loop makes a value at every position, and
the loop's state is what it makes at one position and uses at the next.
"""

from collections import defaultdict

import torch

from mechdihedral.importing.attaching.interface import with_another_token
from mechdihedral.importing.attaching.repeats import Repeated
from mechdihedral.importing.attaching.taps import Lines, Made
from mechdihedral.importing.attaching.tracing import Trace, Value

FEWEST_POSITIONS = 4  # two in the middle give the stride, since the first and the last may differ from the rest

Positions = dict[Value, int]


def mark_loops(trace: Trace) -> list[Value]:
    """Give each value that a loop makes its `repeated` and `turns`. Running the module must still confirm them.

    Returns:
        The values that position 1 hands to the next.
    """
    rows, length = trace.tokens.shape
    if length < FEWEST_POSITIONS:
        return []
    positions = _positions(trace)
    by_place = {value.made: value for value in trace.values if value.made and value.tensor.is_floating_point()}
    by_line: dict[tuple[str, Lines, int, int], list[Made]] = defaultdict(list)
    for made, value in by_place.items():
        by_line[made.call.function, made.call.lines, made.item, positions[value]].append(made)

    for (*line, position), at_one in by_line.items():
        at_two = by_line.get((*line, 2), [])  # type: ignore[arg-type]
        if position != 1 or len(at_one) != len(at_two):
            continue
        for index, (second, third) in enumerate(zip(at_one, at_two, strict=True)):
            stride = third.call.nth - second.call.nth
            turns = [by_place.get(second.later(stride * (each - 1))) for each in range(length)]
            starts_before = turns[0] is None or positions[turns[0]] != 0  # from the first token's own vector
            if starts_before:
                turns[0] = _one_step_back(by_place[third], by_place[second], positions)
            shape = by_place[second].tensor.shape
            values = [value for value in turns if value and value.made and value.tensor.shape == shape]
            if [positions[value] for value in values] != list(range(length)):
                continue
            drift = index // stride * stride
            repeated = Repeated(
                made=second.later(-drift * length),
                stride=stride,
                drift=drift,
                first=values[0].made if starts_before else None,
                rows_axis=next(axis for axis, size in enumerate(shape) if size % rows == 0),
                turn=trace.values.index(values[1]),
            )
            for value in values:
                if value is not values[0] or value.repeated is None:
                    value.repeated = repeated
                    value.turns = values
    return _states(trace, positions)


def _positions(trace: Trace) -> Positions:
    """Each value's position, or -1 if no token changes it."""
    positions = dict.fromkeys(trace.values, -1)
    for position in range(trace.tokens.shape[1]):
        changed = Trace(trace.interface, with_another_token(trace.tokens, position)).values
        if len(changed) != len(trace.values):  # the tokens decide which calls are made
            return dict.fromkeys(trace.values, -1)
        for value, other in zip(trace.values, changed, strict=True):
            if not torch.equal(value.tensor, other.tensor):
                positions[value] = position
    return positions


def _one_step_back(third: Value, second: Value, positions: Positions) -> Value | None:
    """What is to `second` as that is to `third`, if `third` is made from it."""
    waiting = [(third, second)]
    seen = set()
    while waiting:
        later, earlier = waiting.pop(0)
        if later is second:
            return earlier
        if later not in seen and positions[later] in (1, 2) and later.function == earlier.function:
            seen.add(later)
            waiting += zip(later.inputs, earlier.inputs, strict=False)
    return None


def _states(trace: Trace, positions: Positions) -> list[Value]:
    """Go back from what position 2 takes from position 1, to what is made once for each position."""
    at_one = {value for value, position in positions.items() if position == 1 and value.tensor.is_floating_point()}
    waiting = [value for value in at_one if any(positions[user] == 2 for user in value.users)]
    states = set()
    while waiting:
        value = waiting.pop()
        if value.repeated is not None:
            states.add(value)
        else:
            waiting += at_one.intersection(value.inputs)
    return [value for value in trace.values if value in states]
