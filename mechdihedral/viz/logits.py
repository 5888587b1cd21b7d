"""Figure 7: one input's logits by cluster, drawn with circuitsvis."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from mechdihedral.notes import cautions
from mechdihedral.probes import Decomposition
from mechdihedral.viz.page import Page, render


def explorer_data(decompositions: Sequence[Decomposition]) -> dict[str, Any]:
    """For explorer.js. The inputs are a full grid of the chosen elements, row-major."""
    first = decompositions[0]
    values = np.array([list(each.rows.values()) for each in decompositions], dtype="<f4")
    marks = np.array([list(each.marks.values()) for each in decompositions], dtype=bool)
    return {
        "elements": first.elements,
        "choices": [sorted(set(factor)) for factor in zip(*(each.inputs for each in decompositions), strict=True)],
        "rows": list(first.rows),
        "values": base64.b64encode(values.tobytes()).decode(),
        "answers": [each.answer for each in decompositions],
        "marks": base64.b64encode(np.packbits(marks, bitorder="little").tobytes()).decode(),
    }


def decomposition(parts: Decomposition) -> Page:
    """A row for each cluster, the rest and the total, with the right answer and each cluster's vote marked."""
    values = {
        "title": parts.title,
        "model": parts.model,
        "cautions": cautions(parts.notes),
        "explorer": explorer_data([parts]),
    }
    return render("decomposition.html", 220 + 75 * len(parts.rows), **values)
