"""Showing a cluster inputs that have been moved by a group element."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from jaxtyping import Int
from torch import Tensor

from mechdihedral.errors import InputError
from mechdihedral.groups import Element
from mechdihedral.hooks.donors import borrow
from mechdihedral.hooks.editing import AnyModel, locate, require_table
from mechdihedral.hooks.selection import Neurons
from mechdihedral.tasks import Task


@contextmanager
def steer(
    model: AnyModel,
    neurons: Neurons,
    *,
    a: Element | None = None,
    b: Element | None = None,
    layer: int | None = None,
    position: int = -1,
) -> Iterator[AnyModel]:
    """Let some neurons see g·a and b·h in place of a and b, for the length of a `with` block.

    They get the activations that they have on (g·a, b·h), and every other neuron still sees (a, b). If the clusters
    carry the product, then with all of them steered the model answers g·a·b·h.

    Args:
        model: The model to edit.
        neurons: Indices, a mask, clusters or their names.
        a: The element g that multiplies the first factor from the left, as an index or a name.
        b: The element h that multiplies the second factor from the right.
        layer: By default that of the cluster given, or else 0.
        position: The token position that is edited.

    Yields:
        The model.

    Raises:
        Stale: If a cluster is of other weights.
        InputError: If `neurons` does not fit the layer, or neither `a` nor `b` is an element.

    Example:
        >>> import mechdihedral as md
        >>> model = md.train("D18", progress=False)
        >>> with md.hooks.steer(model, md.probes.clusters(model), a="r^2"):
        ...     logits = model(model.task.encode("r", "r^4"))
        >>> model.task.group.names[logits[0, -1].argmax()]
        'r^7'
    """
    require_table(model, "steer")
    if a is None and b is None:
        raise InputError("steer needs an element to steer by: give a=, b= or both.")
    site = locate(model, neurons, layer, position)
    move = Move(model.task, a, b)
    with borrow(model.product(), site, lambda batch: move(batch.inputs)):
        yield model


class Move:
    """The map from (a, b) to (g·a, b·h). An element that is None is the identity.

    Raises:
        InputError: If g or h is no element of the group.
    """

    def __init__(self, task: Task, g: Element | None, h: Element | None) -> None:
        group = task.group
        self.g = group.identity if g is None else task.element(g)
        self.h = group.identity if h is None else task.element(h)
        self._g_times = torch.tensor(group.table[self.g])
        self._times_h = torch.tensor(group.table[:, self.h])

    def __call__(self, inputs: Int[Tensor, "row factor"]) -> Int[Tensor, "row factor"]:
        """The moved inputs. Any further factors stay as they are."""
        moved = inputs.clone()
        moved[:, 0] = self._g_times[inputs[:, 0]]
        moved[:, 1] = self._times_h[inputs[:, 1]]
        return moved
