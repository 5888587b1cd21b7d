"""CUDA graphs. A small step's kernels take less time than launching them one by one does."""

import gc
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import cycle

import torch

SIDE_STREAMS = 3  # a dense layer has two gradients that nothing waits for, and the next layer's follow closely


@cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    """The same ones for every graph, since cuBLAS keeps a workspace for each stream that it meets."""
    return [torch.cuda.Stream(device) for _ in range(1 + SIDE_STREAMS)]


class Graph:
    """Calls on fixed buffers, which are recorded when first made and then launched as one.

    Args:
        calls: In order. None may wait for the GPU, and the numbers that they pass to kernels are recorded too.
        device: A GPU.
        aside: The places of the calls whose results no later call reads, and whose inputs none overwrites. They run
            beside the rest.
    """

    def __init__(
        self, calls: Sequence[Callable[[], object]], device: torch.device, aside: Collection[int] = ()
    ) -> None:
        self._calls = calls
        self._device = device
        self._aside = aside
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        """Make the calls once."""
        if self._graph is not None:
            self._graph.replay()
            return
        callers = torch.cuda.current_stream(self._device)
        main, *sides = _streams(self._device)
        main.wait_stream(callers)
        with torch.cuda.device(self._device), torch.cuda.stream(main):
            self._launch(main, sides)  # for real, which also lets the libraries set themselves up
            self._graph = self._record(main, sides)
        callers.wait_stream(main)

    def _record(self, main: torch.cuda.Stream, sides: list[torch.cuda.Stream]) -> torch.cuda.CUDAGraph:
        # torch.cuda.graph would first collect garbage and empty the cache, which takes as long as a thousand steps.
        graph = torch.cuda.CUDAGraph()
        with ExitStack() as stack:
            if gc.isenabled():  # collecting an older graph would spoil the recording
                stack.callback(gc.enable)
                gc.disable()
            graph.capture_begin(capture_error_mode="thread_local")
            stack.callback(graph.capture_end)
            self._launch(main, sides)
        return graph

    def _launch(self, main: torch.cuda.Stream, sides: list[torch.cuda.Stream]) -> None:
        turns = cycle(sides)
        busy = set()
        try:
            for place, call in enumerate(self._calls):
                stream = main
                if place in self._aside:
                    stream = next(turns)
                    stream.wait_stream(main)
                    busy.add(stream)
                with torch.cuda.stream(stream):
                    call()
        finally:  # after Ctrl-C too, or the recording could not end
            for stream in busy:
                main.wait_stream(stream)
