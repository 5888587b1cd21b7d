"""Random choices that are the same on every machine."""

import numpy as np
from jaxtyping import Int

from mechdihedral.errors import InputError


def seeded(seed: int, purpose: str) -> np.random.Generator:
    """A random stream that is independent of the seed's other streams, and of global state.

    Args:
        seed: A whole number from 0 up.
        purpose: Any word, such as "split". Each has its own stream.

    Raises:
        InputError: The seed is no such number.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"A seed is a whole number from 0 up, not {seed!r}.")
    return np.random.default_rng([*purpose.encode(), seed])


def sample(count: int, most: int) -> Int[np.ndarray, " _"]:
    """All of range(count) or, if that is more than `most`, a fixed sample of `most`. In rising order.

    Args:
        count: The number of things to choose from.
        most: The most to choose.
    """
    if count <= most:
        return np.arange(count)
    chosen = seeded(0, "sample").choice(count, most, replace=False)
    return np.sort(chosen)
