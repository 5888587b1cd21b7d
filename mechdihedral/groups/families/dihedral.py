"""The dihedral groups."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.groups.group import Listing
from mechdihedral.groups.registry import register_family


@register_family("D", order=lambda n: 2 * n)
class Dihedral(PolygonGroup):
    """D_n = ⟨r, s | rⁿ = s² = e, r·s = s·r⁻¹⟩, of order 2n. Index k < n is r^k, and index n + k is s·r^k.

    Its irreps are `triv`; `sign` (s ↦ −1); for even n, `rp` (r ↦ −1) and `srp` (both ↦ −1); and `2D_f` for
    f = 1 … ⌊(n−1)/2⌋, in which r turns the plane by 2πf/n and s reflects it.

    Args:
        n: The number of rotations, from 2 up.

    Example:
        >>> import mechdihedral as md
        >>> group = md.groups.Dihedral(6)
        >>> group.names[group.multiply("r", "s")]
        'sr^5'
        >>> list(group.irreps)
        ['triv', 'sign', 'rp', 'srp', '2D_1', '2D_2']
    """

    letter = "D"
    halves = 2

    def _sign_exponents(self) -> dict[str, Int[np.ndarray, " element"]]:
        if self.n % 2:
            return {"sign": self.half}
        return {"sign": self.half, "rp": self.power, "srp": self.power + self.half}

    def listings(self) -> Iterator[Listing]:
        """The paper's order, and the one whose reflections are r^k·s = s·r^−k."""
        ours = np.arange(self.order)
        yield "the paper's order (s·r^k)", ours
        mirrored = self.n + -self.power % self.n
        yield "the order r^k·s", np.where(self.half, mirrored, ours)
