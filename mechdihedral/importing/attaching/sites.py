"""Tensors inside a module, seen as [row, position, unit] however the module lays them out."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from einops import rearrange
from jaxtyping import Float, Shaped
from torch import Tensor

from mechdihedral.importing.attaching.kernels import Edit
from mechdihedral.importing.attaching.repeats import Repeated
from mechdihedral.importing.attaching.taps import Place

STANDARD = "row position unit"
ROWS_FIRST = "(row position) unit"  # also a plain [row, unit], which has one position
CHANNELS_FIRST = "row unit position"  # as convolutions have it


def find_layout(tensor: Tensor, rows: int) -> str | None:
    """The einops pattern of a tensor from a trial pass, or None if it is not a vector for each row and position.

    Args:
        tensor: Made from `trial_tokens`, whose first two rows are the same input.
        rows: Their number, which no other axis of the module is a multiple of.
    """
    if tensor.dim() == 3 and tensor.shape[0] == rows:
        return STANDARD
    if tensor.dim() == 3 and tensor.shape[1] == rows:
        return "position row unit"
    if tensor.dim() != 2 or not tensor.numel():
        return None
    if tensor.shape[1] == rows:
        return "unit (row position)"
    if tensor.shape[0] % rows:
        return None
    by_row = rearrange(tensor.detach().float(), f"{ROWS_FIRST} -> {STANDARD}", row=rows)
    if len(tensor) == rows or nearly_equal(by_row[0], by_row[1], 0.05):
        return ROWS_FIRST
    return "(position row) unit"


def standardise(tensor: Tensor, layout: str, rows: int) -> Shaped[Tensor, "row position unit"]:
    """A tensor of the given layout, as [row, position, unit]."""
    if tensor.dim() == 1:  # a batch of one row, squeezed
        return tensor[None, None]
    return rearrange(tensor, f"{layout} -> {STANDARD}", row=rows)


def nearly_equal(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    """Whether two tensors differ by at most `tolerance` of the expected one's length. A masked class counts as 0."""
    if found.shape != expected.shape:
        return False
    found, expected = (each.float().nan_to_num(neginf=0) for each in (found, expected))
    return bool(torch.linalg.vector_norm(found - expected) <= tolerance * torch.linalg.vector_norm(expected))


class Margins(NamedTuple):
    """How many of a module's positions come before a word's own, and after them. Hooks do not show those."""

    before: int = 0
    after: int = 0

    def within(self, edit: Edit, values: Tensor, axis: int = 1) -> Tensor:
        """Some values, with the word's own positions passed through an edit."""
        if not any(self):
            return edit(values)
        before, own, after = values.tensor_split([self.before, values.shape[axis] - self.after], axis)
        return torch.cat([before, edit(own), after], axis)


@dataclass(frozen=True, kw_only=True)
class Site:
    """A tensor that a hook point shows.

    Attributes:
        place: Where the module makes it.
        layout: Its einops pattern there or, for a hook point of the module's own, the axis of its positions. Such a
            tensor is shown as it is.
        joined: If given, only these positions are shown, side by side as the units of a single position.
        margins: The positions that are not shown.
        overwritten: Whether the module goes on to change it in place, which must not reach a cache.
    """

    place: Place | Repeated
    layout: str | int = STANDARD
    joined: tuple[int, ...] | None = None
    margins: Margins = Margins()
    overwritten: bool = False

    def edited(self, edit: Edit, rows: int, native: Tensor) -> Tensor:
        """The module's tensor in a batch of `rows`, after `edit` has seen it as [row, position, unit]."""
        if isinstance(self.layout, int):
            return self.margins.within(edit, native, axis=self.layout)
        values = standardise(native, self.layout, rows)
        edited = self.margins.within(edit, values) if self.joined is None else self._edit_joined(values, edit)
        restored = rearrange(edited, f"{STANDARD} -> {self.layout}").reshape(native.shape).contiguous()
        return restored.clone() if self.overwritten else restored

    def _edit_joined(
        self, values: Float[Tensor, "row position unit"], edit: Edit
    ) -> Float[Tensor, "row position unit"]:
        positions = list(self.joined or ())
        shown = rearrange(values[:, positions], "row position unit -> row 1 (position unit)")
        edited = values.clone()
        edited[:, positions] = rearrange(
            edit(shown), "row 1 (position unit) -> row position unit", unit=values.shape[2]
        )
        return edited
