"""The weights of several seeds in one flat buffer, so that Adam updates them all in one pass."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.models import Architecture, Weights
from mechdihedral.training.packing import pack, unpack
from mechdihedral.training.units import units_of

INNER = ("W_QKV", "W_O", "W_out")  # the matrices of a transformer that may learn at their own rate
LINE = 16  # floats in a cache line; each weight starts on one


@dataclass(frozen=True)
class Slot:
    value: Float[Tensor, "seed *shape"]
    grad: Float[Tensor, "seed *shape"]


class Parameters:
    """Values, gradients and Adam's two moments, for seeds that train side by side."""

    def __init__(self, seeds: list[Weights], architecture: Architecture, length: int, device: torch.device) -> None:
        self.architecture, self.length, self.units = architecture, length, units_of(architecture)
        packed = [pack(weights, architecture, length) for weights in seeds]
        values = {
            name: torch.stack([one[name] for one in packed]).to(device)
            for name in sorted(packed[0], key=lambda name: name.endswith(INNER))
        }
        self._steps = torch.zeros((), dtype=torch.float32, device=device)
        self._one = self._steps + 1
        self._store({name: torch.stack([value, 0 * value, 0 * value]) for name, value in values.items()})
        # Where each unit that is still stored sits in the full-size model.
        self._places = [torch.arange(each.shape[-1], device=device).expand_as(each) for each in self.strengths()]

    def _store(self, state: dict[str, Float[Tensor, "3 ..."]]) -> None:
        sizes = {name: -(-tensor[0].numel() // LINE) * LINE for name, tensor in state.items()}
        flat = self._one.new_zeros(4, sum(sizes.values()))  # values, the two moments, gradients
        outer = sum(size for name, size in sizes.items() if not name.endswith(INNER))
        self._spans = [[[row] for row in part] for part in (flat, flat[:, :outer], flat[:, outer:])]
        self._state, self.slots = {}, {}
        for (name, tensor), padded in zip(state.items(), flat.split(list(sizes.values()), 1), strict=True):
            part = padded[:, : tensor[0].numel()].view(4, *tensor.shape[1:])
            self._state[name], self.slots[name] = part[:3].copy_(tensor), Slot(part[0], part[3])

    def adam(self, rate: float, beta2: float, penalty: float, inner_rate: float) -> None:
        """One step on the loss plus penalty·Σθ²."""
        self._steps.add_(self._one)
        whole, outer, inner = self._spans
        for (value, mean, square, grad), factor in (
            [(whole, 1.0)] if inner_rate == 1 else [(outer, 1), (inner, inner_rate)]
        ):
            # The kernel of torch.optim.Adam(fused=True), whose wrapper would cost more than the step.
            torch._fused_adam_(
                value, grad, mean, square, [], [self._steps], lr=rate * factor, beta1=0.9, beta2=beta2,
                weight_decay=2 * penalty, eps=1e-8, amsgrad=False, maximize=False,
            )  # fmt: skip

    def strengths(self) -> list[Float[Tensor, "seed ..."]]:
        values = {name: slot.value for name, slot in self.slots.items()}
        return [units.strength(values) for units in self.units]

    def retire(self, below: float) -> bool:
        """Zero the collapsed units, which then get no gradient, and drop as many as every seed can spare.

        True if that made new buffers.
        """
        state, shrunk = dict(self._state), False
        for index, (units, strength) in enumerate(zip(self.units, self.strengths(), strict=True)):
            collapsed = strength < below
            for name, axis in units.axes:
                state[name].mul_(units.along(~collapsed, state[name].dim() - 1, axis))
            size = -(-int((~collapsed).sum(dim=-1).max()) // 8) * 8  # whole vector registers
            if size < collapsed.shape[-1]:
                kept, shrunk = collapsed.byte().argsort(dim=-1, stable=True)[..., :size], True
                self._places[index] = self._places[index].gather(-1, kept)
                for name, axis in units.axes:
                    state[name] = state[name].take_along_dim(units.along(kept, state[name].dim() - 1, axis)[None], axis)
        if shrunk:
            self._store(state)
        return shrunk

    def keep_seeds(self, members: list[int]) -> None:
        self._places = [places[members] for places in self._places]
        self._store({name: tensor[:, members] for name, tensor in self._state.items()})

    def weights(self, member: int) -> Weights:
        """One seed's weights at full size, with zeros for its retired units."""
        packed = {name: slot.value[member, None] for name, slot in self.slots.items()}
        for units, places in zip(self.units, self._places, strict=True):
            for name, axis in units.axes:
                stored, shape = packed[name], list(packed[name].shape)
                shape[axis] = units.size
                index = units.along(places[member, None], stored.dim(), axis).expand_as(stored)
                packed[name] = stored.new_zeros(shape).scatter_(axis, index, stored)
        return unpack({name: tensor[0] for name, tensor in packed.items()}, self.architecture, self.length)
