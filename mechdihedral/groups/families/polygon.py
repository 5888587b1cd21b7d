"""What the cyclic and the dihedral groups share."""

from math import gcd

import numpy as np
from einops import rearrange
from jaxtyping import Float, Int

from mechdihedral.errors import InputError
from mechdihedral.groups.axioms import check_order
from mechdihedral.groups.group import Group
from mechdihedral.groups.irrep import Irrep


class PolygonGroup(Group):
    """Symmetries of a regular n-gon. Index k < n is r^k and, if there are reflections, index n + k is s·r^k.

    Since r·s = s·r⁻¹, the product is s^h·r^k · s^h′·r^k′ = s^(h + h′)·r^(k′ ± k), with − where h′ = 1 (equation 1).

    Args:
        n: The number of rotations, from 2 up.

    Attributes:
        half: For each element s^h·r^k, its h.
        power: For each element s^h·r^k, its k.
    """

    letter: str
    halves: int  # 2 with the reflections, and 1 without

    def __init__(self, n: int) -> None:
        name = f"{self.letter}{n}"
        if n < 2:
            raise InputError(f"{name} is too small: n must be at least 2.")
        check_order(name, self.halves * n)
        self.n = n
        self.half, self.power = np.divmod(np.arange(self.halves * n), n)
        direction = 1 - 2 * self.half
        product_half = self.half[:, None] ^ self.half
        product_power = (direction * self.power[:, None] + self.power) % n
        names = word_names("r", n, "s")[: self.halves * n]
        super().__init__(name, product_half * n + product_power, names, check=False)

    def _spellings(self) -> dict[str, int]:
        """Also r0, r1 and sr0."""
        explicit = {}
        for index, power in enumerate(self.power):
            reflection = "s" if self.half[index] else ""
            explicit[f"{reflection}r{power}"] = index
        return explicit | super()._spellings()

    def _sign_exponents(self) -> dict[str, Int[np.ndarray, " element"]]:
        """Each non-trivial 1-D irrep as an exponent of -1."""
        raise NotImplementedError

    def _planar(self, frequency: int) -> Float[np.ndarray, "element 2 2"]:
        """Equation 9: r turns the plane by 2πf/n, and s negates its second axis."""
        angle = 2 * np.pi * (frequency * self.power % self.n) / self.n
        flip = 1 - 2 * self.half
        entries = [np.cos(angle), -np.sin(angle), flip * np.sin(angle), flip * np.cos(angle)]
        return rearrange(np.stack(entries, axis=1), "element (row column) -> element row column", row=2)

    def _find_irreps(self) -> list[Irrep]:
        exponents = {"triv": np.zeros(self.order, dtype=int), **self._sign_exponents()}
        irreps = []
        for name, exponent in exponents.items():
            signs = (-1.0) ** exponent
            irreps.append(Irrep(name, rearrange(signs, "element -> element 1 1")))
        for frequency in range(1, (self.n + 1) // 2):
            irreps.append(Irrep(f"2D_{frequency}", self._planar(frequency), frequency))
        return irreps

    def modulus(self, frequency: int) -> int:
        """g = n / gcd(n, f): the number of rotations that a frequency f tells apart."""
        return self.n // gcd(self.n, frequency)

    def step(self, frequency: int) -> int:
        """The step size d = q⁻¹ mod g (Definition 5.1): r^d advances the phase by the least amount."""
        return pow(self._reduced(frequency), -1, self.modulus(frequency))

    def remap(self, frequency: int) -> Int[np.ndarray, " element"]:
        """The position q·k mod g at which r^k and s·r^k lie on a curve of frequency 1 (Definition 5.2)."""
        return self._reduced(frequency) * self.power % self.modulus(frequency)

    def _reduced(self, frequency: int) -> int:
        """q = f / gcd(n, f)."""
        return frequency // gcd(self.n, frequency)


def word_names(turn: str, count: int, flip: str) -> list[str]:
    """Names such as e, r, r^2, s, sr, sr^2: `count` powers of `turn`, and then the same after `flip`."""
    powers = [turn, *(f"{turn}^{k}" for k in range(2, count))]
    return ["e", *powers, flip, *(flip + power for power in powers)]
