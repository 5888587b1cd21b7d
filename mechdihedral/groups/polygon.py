"""The symmetries of a regular n-gon: its rotations C_n, and with its reflections D_n."""

from math import gcd

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.errors import InputError
from mechdihedral.groups.group import Group, Irrep, check_order


class PolygonGroup(Group):
    """Index k < n is r^k and, if there are reflections, index n + k is s·r^k (equation 1)."""

    letter: str
    halves: int

    def __init__(self, n: int) -> None:
        if n < 2:
            raise InputError(f"{self.letter}{n} is too small: n must be at least 2.")
        check_order(f"{self.letter}{n}", self.halves * n)
        self.n = n
        self.half, self.power = np.divmod(np.arange(self.halves * n), n)
        powers = ((1 - 2 * self.half) * self.power[:, None] + self.power) % n
        table = (self.half[:, None] ^ self.half) * n + powers
        turns = ["", "r", *(f"r^{k}" for k in range(2, n))]
        names = [prefix + turn or "e" for prefix in ("", "s")[: self.halves] for turn in turns]
        super().__init__(f"{self.letter}{n}", table, names)

    def _spellings(self) -> dict[str, int]:
        explicit = {f"{'s' * h}r{k}": i for i, (h, k) in enumerate(zip(self.half, self.power, strict=True))}
        return explicit | super()._spellings()

    def _signs(self) -> dict[str, Int[np.ndarray, " element"]]:
        """Each non-trivial 1-D irrep as an exponent of -1."""
        raise NotImplementedError

    def _planar(self, frequency: int) -> Float[np.ndarray, "element 2 2"]:
        angle = 2 * np.pi * (frequency * self.power % self.n) / self.n
        flip = 1 - 2 * self.half
        entries = [np.cos(angle), -np.sin(angle), flip * np.sin(angle), flip * np.cos(angle)]  # equation 9
        return np.stack(entries, axis=1).reshape(-1, 2, 2)

    def _find_irreps(self) -> list[Irrep]:
        exponents = {"triv": 0 * self.power, **self._signs()}
        lines = [Irrep(name, ((-1.0) ** exponent).reshape(-1, 1, 1)) for name, exponent in exponents.items()]
        return lines + [Irrep(f"2D_{f}", self._planar(f), f) for f in range(1, (self.n + 1) // 2)]

    def modulus(self, frequency: int) -> int:
        """g = n / gcd(n, f): the rotations that a frequency tells apart."""
        return self.n // gcd(self.n, frequency)

    def step(self, frequency: int) -> int:
        """The step size d = q⁻¹ mod g (Definition 5.1): r^d advances the phase by the least amount."""
        return pow(frequency // gcd(self.n, frequency), -1, self.modulus(frequency))

    def remap(self, frequency: int) -> Int[np.ndarray, " element"]:
        """The position q·k mod g at which r^k and s·r^k lie on a curve of frequency 1 (Definition 5.2)."""
        return frequency // gcd(self.n, frequency) * self.power % self.modulus(frequency)


class Cyclic(PolygonGroup):
    letter, halves = "C", 1

    def _signs(self) -> dict[str, Int[np.ndarray, " element"]]:
        return {} if self.n % 2 else {"sign": self.power}


class Dihedral(PolygonGroup):
    letter, halves = "D", 2

    def _signs(self) -> dict[str, Int[np.ndarray, " element"]]:
        parities = {} if self.n % 2 else {"rp": self.power, "srp": self.power + self.half}
        return {"sign": self.half, **parities}
