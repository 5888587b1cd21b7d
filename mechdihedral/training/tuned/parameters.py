"""The weights of several seeds in one flat buffer, so that one call of the optimiser updates them all."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.models import Architecture, Weights
from mechdihedral.training.optimizers import Flat, flat_step
from mechdihedral.training.recipe import Recipe
from mechdihedral.training.separation import FirstLayer
from mechdihedral.training.states import State
from mechdihedral.training.tuned.packing import FIRST_MATRIX, pack, unpack
from mechdihedral.training.tuned.units import units_of

INNER = ("W_QKV", "W_O", "W_out")  # the packed matrices that learn at the recipe's `inner_rate`
CACHE_LINE = 16  # floats; each weight starts on one
REGISTER = 8  # floats in a vector register; a layer shrinks by whole ones
# The fused optimisers give each 65,536 numbers of a tensor one of a GPU's cores, and take this many tensors a launch.
GPU_PIECES = 36

Stacks = dict[str, Float[Tensor, "3 ..."]]  # each weight's value and two moments, for every seed


@dataclass(frozen=True)
class Slot:
    """Views of one packed weight and of its gradient."""

    value: Float[Tensor, "seed *shape"]
    grad: Float[Tensor, "seed *shape"]


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


class Parameters:
    """Values, gradients and the optimiser's two moments, for seeds that train side by side.

    Attributes:
        slots: By packed name. They are replaced when units or seeds are dropped.
        grad: All the gradients, end to end.
        units: What can be retired.
    """

    def __init__(self, seeds: list[Weights], architecture: Architecture, length: int, device: torch.device) -> None:
        self.architecture = architecture
        self.length = length
        self.units = units_of(architecture)
        self._steps = torch.zeros((), dtype=torch.float32, device=device)
        self._one = torch.ones_like(self._steps)  # adding a tensor is quicker than adding a number
        packed = [pack(weights, architecture, length) for weights in seeds]
        state = {}
        for name in sorted(packed[0], key=lambda name: name.endswith(INNER)):  # the inner ones last, side by side
            value = torch.stack([one[name] for one in packed]).to(device)
            state[name] = torch.stack([value, 0 * value, 0 * value])
        self._store(state)
        # Where each unit that is still stored sits in the full-size model.
        self._places = [torch.arange(each.shape[-1], device=device).expand_as(each) for each in self.strengths()]

    def _store(self, state: Stacks) -> None:
        sizes = {name: _round_up(tensor[0].numel(), CACHE_LINE) for name, tensor in state.items()}
        buffer = self._one.new_zeros(4, sum(sizes.values()))  # values, the two moments, gradients
        outer_size = sum(size for name, size in sizes.items() if not name.endswith(INNER))
        self.grad = buffer[3]
        self._whole = self._flat(buffer)
        self._outer = self._flat(buffer[:, :outer_size])
        self._inner = self._flat(buffer[:, outer_size:])
        self._state: Stacks = {}
        self.slots: dict[str, Slot] = {}
        stretches = buffer.split(list(sizes.values()), dim=1)
        for (name, tensor), stretch in zip(state.items(), stretches, strict=True):
            shape = tensor.shape[1:]
            part = stretch[:, : shape.numel()].view(4, *shape)
            self._state[name] = part[:3].copy_(tensor)
            self.slots[name] = Slot(value=part[0], grad=part[3])

    def _flat(self, buffer: Float[Tensor, "4 number"]) -> Flat:
        length = buffer.shape[1]
        pieces = GPU_PIECES if buffer.device.type == "cuda" else 1
        piece_length = _round_up(math.ceil(length / pieces), CACHE_LINE)
        value, mean, square, grad = (list(row.split(piece_length)) for row in buffer)
        return Flat(value=value, mean=mean, square=square, grad=grad, steps=[self._steps] * len(value))

    def update(self, recipe: Recipe, rate: float, penalty: float) -> None:
        """Take one step of the recipe's optimiser, with the gradients that a pass has left."""
        self._steps.add_(self._one)
        if recipe.inner_rate == 1:
            flat_step(self._whole, rate, penalty, recipe)
        else:
            flat_step(self._outer, rate, penalty, recipe)
            flat_step(self._inner, rate * recipe.inner_rate, penalty, recipe)

    def first_layer(self) -> FirstLayer:
        """An MLP's embedding and first matrix."""
        return FirstLayer(self.slots["embed.W_E"].value, self.slots[FIRST_MATRIX].value)

    def strengths(self) -> list[Float[Tensor, "seed ..."]]:
        """The `Units.strength` of each of `units`."""
        values = {name: slot.value for name, slot in self.slots.items()}
        return [units.strength(values) for units in self.units]

    def retire(self, below: float) -> bool:
        """Zero the collapsed units, which then get no gradient, and drop as many as every seed can spare.

        Returns:
            Whether that made new buffers.
        """
        state = dict(self._state)
        shrunk = False
        for index, (units, strength) in enumerate(zip(self.units, self.strengths(), strict=True)):
            collapsed = strength < below
            if not collapsed.any():
                continue
            for name, axis in units.axes:
                dimensions = state[name].dim() - 1
                state[name].mul_(units.along(~collapsed, dimensions, axis))
            most_alive = int((~collapsed).sum(dim=-1).max())
            size = _round_up(most_alive, REGISTER)
            if size >= collapsed.shape[-1]:
                continue
            alive_first = collapsed.byte().argsort(dim=-1, stable=True)
            kept = alive_first[..., :size]
            self._places[index] = self._places[index].gather(-1, kept)
            for name, axis in units.axes:
                dimensions = state[name].dim() - 1
                state[name] = state[name].take_along_dim(units.along(kept, dimensions, axis)[None], axis)
            shrunk = True
        if shrunk:
            self._store(state)
        return shrunk

    def keep_seeds(self, members: list[int]) -> None:
        """Drop the other seeds. This makes new buffers."""
        self._places = [places[members] for places in self._places]
        self._store({name: tensor[:, members] for name, tensor in self._state.items()})

    def state(self) -> State:
        """Views of the values and moments, with the places of the units that are left."""
        return {"stacks": self._state, "places": self._places, "steps": self._steps}

    def restore(self, state: State) -> None:
        """The inverse of `state`. This makes new buffers."""
        self._steps.copy_(state["steps"])
        self._places = [places.to(self._steps.device) for places in state["places"]]
        self._store(state["stacks"])

    def weights(self, member: int) -> Weights:
        """One seed's weights at full size, with zeros for its retired units."""
        packed = {name: slot.value[member, None] for name, slot in self.slots.items()}
        for units, places in zip(self.units, self._places, strict=True):
            for name, axis in units.axes:
                stored = packed[name]
                full_shape = list(stored.shape)
                full_shape[axis] = units.size
                index = units.along(places[member, None], stored.dim(), axis).expand_as(stored)
                packed[name] = stored.new_zeros(full_shape).scatter_(axis, index, stored)
        return unpack({name: tensor[0] for name, tensor in packed.items()}, self.architecture, self.length)
