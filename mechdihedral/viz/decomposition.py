"""Figure 7: one input's logits by cluster, drawn with circuitsvis."""

import base64
from collections.abc import Sequence

import numpy as np

from mechdihedral.notes import cautions
from mechdihedral.probes import Decomposition
from mechdihedral.viz.page import Page, render

HEADING_PIXELS = 240
ROW_PIXELS = 75


def _base64(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def explorer_data(decompositions: Sequence[Decomposition]) -> dict[str, object]:
    """What explorer.js reads. The inputs must be a full grid of some elements, row-major."""
    first = decompositions[0]
    values = np.array([list(each.rows.values()) for each in decompositions], dtype="<f4")
    marks = np.array([list(each.marks.values()) for each in decompositions], dtype=bool)
    by_factor = zip(*(each.inputs for each in decompositions), strict=True)
    return {
        "elements": first.elements,
        "choices": [sorted(set(elements)) for elements in by_factor],
        "rows": list(first.rows),
        "values": _base64(values),
        "marks": _base64(np.packbits(marks, bitorder="little")),
        "answers": [each.answer for each in decompositions],
    }


def decomposition(parts: Decomposition) -> Page:
    """Draw Figure 7: a row for each cluster, the rest and the total.

    Args:
        parts: From `probes.decompose`.

    Returns:
        A page that boxes the right answer, underlines each cluster's vote, and says where a vote misses.

    Example:
        >>> import mechdihedral as md
        >>> parts = md.probes.decompose(md.train("D10", progress=False), "r^2", "sr^3")
        >>> "r^2 · sr^3 = sr" in md.viz.decomposition(parts).html
        True
    """
    return render(
        "decomposition.html",
        height=HEADING_PIXELS + ROW_PIXELS * len(parts.rows),
        title=parts.title,
        model=parts.model,
        cautions=cautions(parts.notes),
        explorer=explorer_data([parts]),
    )
