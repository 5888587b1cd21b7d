"""The cyclic groups."""

import numpy as np
from jaxtyping import Int

from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.groups.registry import register_family


@register_family("C", order=lambda n: n, aliases=["Z"])
class Cyclic(PolygonGroup):
    """C_n = ⟨r | rⁿ = e⟩, which is addition mod n. Index k is r^k.

    Its real irreps are `triv`, `sign` (r ↦ −1, for even n) and `2D_f` for f = 1 … ⌊(n−1)/2⌋, in which r turns the
    plane by 2πf/n.

    Args:
        n: The order, from 2 up.
    """

    letter = "C"
    halves = 1

    def _sign_exponents(self) -> dict[str, Int[np.ndarray, " element"]]:
        return {"sign": self.power} if self.n % 2 == 0 else {}
