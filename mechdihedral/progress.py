"""Progress bars, on standard error."""

import sys

from tqdm import tqdm


def bar(total: float, description: str, *, shown: bool) -> tqdm:
    """Live in a terminal or notebook; in a log, once a minute."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, about {remaining} left" + ("" if live else "\n")
    timing = {"mininterval": 0.1 if live else 60, "delay": 0 if live else 60, "miniters": 0, "smoothing": 0}
    return tqdm(total=total, desc=description, bar_format=layout, leave=False, disable=not shown, **timing)
