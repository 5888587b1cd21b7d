"""A recurrence whose hooks see all positions at once, and whose edits reach the later positions.

The steps run first, and the hooks are then shown the result. If one edits a position, the steps from there are taken
again and the hooks are shown the new result. So hooks that only look run once, and each edited position adds a call.
The last call is complete, and is the one that a cache keeps.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.graph import Node

Values: TypeAlias = dict[str, Tensor]  # by the name of their hook
See: TypeAlias = Callable[[str, Tensor], Tensor]  # is shown a value, and gives the one to go on with
Step: TypeAlias = Callable[[Tensor, Values, See], object]
Hook: TypeAlias = Callable[[Tensor], Tensor]


class _Place(NamedTuple):
    """A position, and a hook's turn within its step. Places compare in the order in which they are computed."""

    position: int
    turn: int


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
    steps = _Steps(step, inputs)
    steps.take(0, length)
    settled = _Place(-1, len(names))  # every edit up to here has been made
    while True:
        shown = {}
        waiting = []
        for turn, name in enumerate(names):
            start = settled.position if turn > settled.turn else settled.position + 1
            shown[name], positions = _show(hooks[name], [values[name] for values in steps.computed], start)
            waiting += [_Place(position, turn) for position in positions]
        if waiting and min(waiting).position < steps.ready:
            settled = min(waiting)
            name = names[settled.turn]
            # A view would keep all the positions of every call in memory.
            steps.edits[name, settled.position] = shown[name][:, settled.position].clone()
            # Steps beyond the next edit would only have to be taken again.
            stops = [place.position + 1 for place in waiting if place > settled]
            steps.take(settled.position, min(stops, default=length))
        elif steps.ready < length:
            steps.take(steps.ready, length)
        elif steps.edits:
            return {name: torch.stack([values[name] for values in steps.used], dim=1) for name in names}
        else:
            return shown


class _Steps:
    """The values at each position.

    Attributes:
        edits: What hooks have put in a value's place, by name and position.
        computed: Each position's values before those edits.
        used: The same after them.
        ready: The positions before this one are up to date.
    """

    def __init__(self, step: Step, inputs: Sequence[Tensor]) -> None:
        self._step = step
        self._inputs = inputs
        self.edits: dict[tuple[str, int], Tensor] = {}
        self.computed: list[Values] = [{} for _ in inputs]
        self.used: list[Values] = [{} for _ in inputs]
        self.ready = 0

    def take(self, start: int, stop: int) -> None:
        """Compute some positions from the one before them."""
        for position in range(start, stop):
            previous = self.used[position - 1] if position else {}
            self._step(self._inputs[position], previous, partial(self._see, position))
        self.ready = stop

    def _see(self, position: int, name: str, value: Tensor) -> Tensor:
        self.computed[position][name] = value
        self.used[position][name] = self.edits.get((name, position), value)
        return self.used[position][name]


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
