"""A recurrence whose hooks see all positions at once, and whose edits reach the later positions.

The steps run first, and the hooks are then shown the result. If one edits a position, the steps from there are taken
again and the hooks are shown the new result. So hooks that only look run once, and each edited position adds a call.
The last call is complete, and is the one that a cache keeps.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.graph import Node

Values: TypeAlias = dict[str, Tensor]  # by the name of their hook
See: TypeAlias = Callable[[str, Tensor], Tensor]  # is shown a value, and gives the one to go on with
Step: TypeAlias = Callable[[Tensor, Values, See], object]
Hook: TypeAlias = Callable[[Tensor], Tensor]


def unroll(step: Step, inputs: Sequence[Tensor], hooks: Mapping[str, Hook]) -> Values:
    """Run a recurrence under its hooks.

    Args:
        step: Takes one position's input and the values of the position before, of which the first has none. It passes
            each value that it computes through `see`, in the order of `hooks`.
        inputs: One for each position.
        hooks: For each name, a function of [row, position, feature], such as a hook point.

    Returns:
        Each name's values as the recurrence used them, [row, position, feature].
    """
    length = len(inputs)
    names = list(hooks)
    edits: dict[tuple[int, str], Tensor] = {}  # what hooks have put in a value's place
    computed: list[Values] = [{} for _ in inputs]  # each position's values before those edits
    used: list[Values] = [{} for _ in inputs]  # and after them

    def see(position: int, name: str, value: Tensor) -> Tensor:
        computed[position][name] = value
        used[position][name] = edits.get((position, name), value)
        return used[position][name]

    # A place is a position and a hook's turn within its step, so places compare in the order of their computation.
    settled = (-1, len(names))  # every edit up to this place has been made
    start, stop = 0, length
    while True:
        for position in range(start, stop):
            step(inputs[position], used[position - 1] if position else {}, partial(see, position))
        shown = {}
        waiting = []
        for turn, name in enumerate(names):
            unsettled = settled[0] if turn > settled[1] else settled[0] + 1
            shown[name], positions = _show(hooks[name], [values[name] for values in computed], unsettled)
            waiting += [(position, turn) for position in positions]
        waiting.sort()
        if waiting and waiting[0][0] < stop:
            settled, *later = waiting
            start, turn = settled
            # A view would keep all the positions of every call in memory.
            edits[start, names[turn]] = shown[names[turn]][:, start].clone()
            # Steps beyond the next edit would only have to be taken again.
            stop = later[0][0] + 1 if later else length
        elif stop < length:
            start, stop = stop, length
        elif edits:
            return {name: torch.stack([values[name] for values in used], dim=1) for name in names}
        else:
            return shown


def _show(hook: Hook, values: list[Float[Tensor, "row ..."]], start: int) -> tuple[Tensor, Sequence[int]]:
    """What a hook makes of each position's values, and the first two positions from `start` that it edits."""
    given = torch.stack(values, dim=1)
    origin = given.grad_fn
    version = None if given.is_inference() else given._version  # which counts the edits in place
    returned = hook(given)
    if returned is given and version is not None and version == given._version:
        return returned, []
    later = range(start, len(values))
    if _has_parameters(returned, origin):  # their gradient needs every position, even while they change nothing
        return returned, later[:2]
    edited = (position for position in later if _differ(returned[:, position], values[position]))
    return returned, list(islice(edited, 2))


def _differ(new: Tensor, old: Tensor) -> bool:
    gap = (new - old).abs().sum().item()  # which is quicker than comparing them
    if math.isnan(gap):  # a NaN that stays is no edit
        return not torch.allclose(new.to(old), old, rtol=0, atol=0, equal_nan=True)
    return gap > 0


def _has_parameters(returned: Tensor, origin: Node | None) -> bool:
    """Whether a hook's result depends on anything that takes a gradient, apart from what the hook was given."""
    waiting = [returned.grad_fn]
    seen = {None, origin}
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        if not node.next_functions:
            return True
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
    return returned.is_leaf and returned.requires_grad
