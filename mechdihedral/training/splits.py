"""A split of the table that the user gives."""

import hashlib
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Bool


@dataclass(frozen=True)
class Split:
    """A mask of training rows, as a value that can be compared, hashed and sent to a worker.

    Attributes:
        size: The rows of the table.
        bits: The mask, eight rows to a byte.
    """

    size: int
    bits: bytes = field(repr=False)

    @classmethod
    def of(cls, mask: Bool[np.ndarray, " row"]) -> Self:
        """The split whose training rows are those where `mask` is True."""
        return cls(len(mask), np.packbits(mask).tobytes())

    @property
    def mask(self) -> Bool[np.ndarray, " row"]:
        """A new array that is True at the training rows."""
        packed = np.frombuffer(self.bits, dtype=np.uint8)
        return np.unpackbits(packed, count=self.size).astype(bool)

    @property
    def digest(self) -> str:
        """Stands for the mask in a run's record and in a sweep's keys."""
        return "sha256:" + hashlib.sha256(self.bits).hexdigest()[:16]
