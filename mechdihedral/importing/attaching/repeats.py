"""Taps in a module that loops over a word's positions, and so makes more calls for a longer word."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mechdihedral.core.recurrence import See, Values, unroll
from mechdihedral.importing.attaching.kernels import Edit
from mechdihedral.importing.attaching.taps import Made, Tap


@dataclass(frozen=True, kw_only=True)
class Repeated:
    """A tensor that a loop makes once for each position. It is shown as [row, position, unit].

    Attributes:
        made: Its place at position 1, less `drift` calls for each token of the word.
        stride: The calls from each position to the next.
        drift: The calls that the same lines have made for each token before this loop begins, as for an earlier layer.
        first: Its place at position 0, if that is before the loop.
        rows_axis: Of the tensor. All its other axes are the units.
        turn: Orders the tensors of one position as they are made.
    """

    made: Made
    stride: int
    drift: int
    first: Made | None
    rows_axis: int
    turn: int

    def places(self, length: int) -> list[Made]:
        """Its place at each position of a word."""
        places = [self.made.later(self.drift * length + self.stride * (position - 1)) for position in range(length)]
        return [self.first or places[0], *places[1:]]


def run_repeated(
    run: Callable[[Sequence[Tap]], object], taps: Sequence[tuple[Repeated, Edit]], shape: torch.Size
) -> object:
    """Show each tap all its positions at once, as `unroll` does. An edit takes one more pass through the module.

    Args:
        run: Makes a pass under some ordinary taps.
        taps: The repeated ones.
        shape: Of the tokens.

    Returns:
        What the last pass returns, which has every edit.
    """
    rows, length = shape
    in_order = {str(turn): tap for turn, tap in enumerate(sorted(taps, key=lambda tap: tap[0].turn))}
    made: dict[tuple[str, int], Tensor] = {}
    edits: dict[tuple[str, int], Tensor] = {}

    def visit(key: tuple[str, int], axis: int, native: Tensor) -> Tensor:
        rows_first = native.movedim(axis, 0)
        made[key] = rows_first.reshape(rows, -1).clone()  # the module may go on to change it in place
        return edits[key].reshape_as(rows_first).movedim(0, axis).clone() if key in edits else native

    ordinary: list[Tap] = []
    for name, (repeated, _) in in_order.items():
        for position, place in enumerate(repeated.places(length)):
            ordinary.append((place, partial(visit, (name, position), repeated.rows_axis)))
    returned = run(ordinary)

    def step(index: Tensor, previous: Values, see: See) -> None:
        nonlocal returned
        for name in in_order:
            key = name, int(index)
            used = see(name, made[key])
            if used is not made[key] and used is not edits.get(key):
                edits[key] = used
                returned = run(ordinary)

    unroll(step, torch.arange(length).unbind(), {name: edit for name, (_, edit) in in_order.items()})
    return returned
