"""The seeds of a sweep, and the limit on its size."""

import re
from collections.abc import Iterable
from itertools import islice

from mechdihedral.errors import InputError

MAX_RUNS = 100_000
# "7", "0-99", "0–99" or "0..99". Eighteen digits always fit in 64 bits.
SPAN = re.compile(r"\s*(?P<first>\d{1,18})\s*(?:(?:-|–|\.\.)\s*(?P<last>\d{1,18})\s*)?")

Seeds = str | int | Iterable[int | str]


def parse_seeds(seeds: Seeds) -> list[int]:
    """The distinct seeds, in order.

    Args:
        seeds: A number, text such as "0-99,200" with both ends included, or any iterable of those.

    Raises:
        InputError: A seed cannot be read, or there are too many for one sweep.
    """
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        items: list[int | str] = [seeds]
    else:
        items = list(islice(seeds, MAX_RUNS + 1))  # it may be huge, or endless
    check_size(len(items))
    spans = [_span(piece) for item in items for piece in str(item).split(",")]
    check_size(sum(len(span) for span in spans))
    return sorted({seed for span in spans for seed in span})


def check_size(runs: int) -> None:
    """Refuse a sweep of more than `MAX_RUNS` runs."""
    if runs > MAX_RUNS:
        raise InputError(f"That is over the limit of {MAX_RUNS:,} runs for one sweep. Split it, or use fewer seeds.")


def _span(text: str) -> range:
    match = SPAN.fullmatch(text)
    if match:
        first = int(match["first"])
        last = int(match["last"] or first)
        if first <= last:
            return range(first, last + 1)
    raise InputError(f"Cannot read the seeds {text!r}; write them like 7, 0-99 or 0-9,20-29.")
