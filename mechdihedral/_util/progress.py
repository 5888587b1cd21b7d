"""Progress bars and messages: on standard error, or in a notebook, which would show that as a red box, in the cell."""

import io
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stderr

from tqdm import tqdm

LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, about {remaining} left"
LIVE_SECONDS = 0.1  # between redraws in a terminal or notebook
LOGGED_SECONDS = 60  # between lines in a log, where a bar cannot be redrawn


class _CellOutput(io.TextIOBase):
    """One line of a notebook's output, which each write replaces. It needs no widgets."""

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import display

        self._shown = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> int:
        if text.strip("\r"):  # tqdm clears its line with spaces
            self._shown.update({"text/plain": text.strip()}, raw=True)
        return len(text)


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def in_the_cell() -> AbstractContextManager:
    """For a block in which another library draws its own bars. In a notebook they go to the cell's plain output."""
    return redirect_stderr(sys.stdout) if _in_notebook() else nullcontext()


def say(message: str) -> None:
    """Tell the user something, above any progress bar."""
    tqdm.write(message, file=sys.stdout if _in_notebook() else sys.stderr)


def bar(total: float, description: str, *, shown: bool) -> tqdm:
    """A progress bar that is live in a terminal or notebook, and writes one line a minute to a log.

    Args:
        total: The amount of work, in any unit.
        description: Shown before the bar.
        shown: False gives a bar that prints nothing.

    Returns:
        The bar, which is also a context manager.
    """
    live = sys.stderr.isatty() or _in_notebook()
    return tqdm(
        total=total,
        desc=description,
        file=_CellOutput() if shown and _in_notebook() else sys.stderr,
        bar_format=LAYOUT if live else f"{LAYOUT}\n",
        mininterval=LIVE_SECONDS if live else LOGGED_SECONDS,
        delay=0 if live else LOGGED_SECONDS,
        miniters=0,
        smoothing=0,
        leave=False,
        disable=not shown,
    )
