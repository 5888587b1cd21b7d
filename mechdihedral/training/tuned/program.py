"""A computation written down once, as calls on fixed buffers, and replayed at every step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mechdihedral.core.matmul import on_intel
from mechdihedral.training.tuned.graphs import Graph


class Program:
    """A small step is mostly overhead: making views, allocating, and finding the next call. A replay has none.

    Args:
        numpy_matmul: Whether NumPy may do the matrix products at which it is the quicker.
    """

    def __init__(self, numpy_matmul: bool) -> None:
        self._numpy_matmul = numpy_matmul
        self.calls: list[partial[object]] = []
        self._aside: set[int] = set()

    def run(self) -> None:
        """Make every call, in order."""
        for call in self.calls:
            call()

    def as_graph(self, device: torch.device) -> Graph:
        """What does the same as `run` on a GPU, with one launch."""
        return Graph(self.calls, device, self._aside)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Mark the calls added within: no other call reads their results, and no later one overwrites their inputs."""
        first = len(self.calls)
        yield
        self._aside.update(range(first, len(self.calls)))

    def call(self, function: Callable[..., object], *arguments: object, **options: object) -> None:
        """Add a call that writes into one of its arguments."""
        self.calls.append(partial(function, *arguments, **options))

    def result(self, function: Callable[..., Tensor], *arguments: object, **options: object) -> Tensor:
        """Add a call to a torch function that accepts `out`, and return the buffer that it will fill."""
        out = function(*arguments, **options)
        self.call(function, *arguments, **options, out=out)
        return out

    def matmul(
        self,
        left: Float[Tensor, "matrix row inner"],
        right: Float[Tensor, "matrix inner column"],
        out: Float[Tensor, "matrix row column"] | None = None,
    ) -> Float[Tensor, "matrix row column"]:
        """Add a stack of matrix products, and return the buffer that it will fill."""
        if out is None:
            matrices, rows, _ = left.shape
            out = left.new_empty(matrices, rows, right.shape[2])
        if left.dtype == torch.bfloat16 and len(left) == 1:  # bmm would first copy a transposed factor
            self.call(torch.mm, left[0], right[0], out=out[0])
        elif self._numpy_matmul and _quicker_in_numpy(right):
            self.call(np.matmul, left.numpy(), right.numpy(), out.numpy())
        else:
            self.call(torch.bmm, left, right, out=out)
        return out


def _quicker_in_numpy(right: Float[Tensor, "matrix inner column"]) -> bool:
    """Of a small product. A rule and not a trial, because the two libraries round differently and runs must repeat.

    PyTorch's MKL wins on Intel processors alone, and even there it is slow on a tall, transposed right factor.
    """
    is_transposed = right.stride(2) > 1
    is_tall = right.shape[1] > right.shape[2]
    return not on_intel() or (is_transposed and is_tall)
