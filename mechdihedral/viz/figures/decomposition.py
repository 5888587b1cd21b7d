"""Figure 7: one input's logits by cluster or irrep, drawn with circuitsvis on screen and with matplotlib in print."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from mechdihedral._util import files
from mechdihedral.errors import require_choice
from mechdihedral.probes import Decomposition
from mechdihedral.viz.canvas import PRINT_FORMATS, Figure, suffix_of
from mechdihedral.viz.figures.decomposition_still import draw_still
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.reporting.explorer import Order, explorer_data

HEADING_PIXELS = 260
ROW_PIXELS = 70


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LogitsPage(Page):
    """Figure 7 as a page, which also saves as a still.

    Attributes:
        parts: What it shows.
        order: That of the classes in each row.
    """

    parts: Decomposition
    order: Order

    def still(self) -> Figure:
        """The picture for print, which needs no browser."""
        return draw_still(self.parts, self.order)

    def save(self, path: files.PathLike) -> Path:
        """Write the page, or the still as PNG, SVG or PDF, by the end of the file's name. Gives the path."""
        if suffix_of(path, ("html", "htm", *PRINT_FORMATS)) in PRINT_FORMATS:
            return self.still().save(path)
        return super().save(path)


def decomposition(parts: Decomposition, *, order: Order = "index") -> LogitsPage:
    """Draw Figure 7: a row for each cluster or irrep, the rest and the total.

    It boxes the right answer, underlines each row's vote, counts the candidates that the votes leave, and says
    where a vote misses.

    Args:
        parts: From `probes.decompose`.
        order: "index" lines the classes up in columns. "steps" puts each row in the order of its rotation
            generator, where an approximate coset is one run.

    Returns:
        A page that shows in a notebook, and saves as HTML, PDF, SVG or PNG.

    Raises:
        InputError: If `order` is neither.

    Example:
        >>> import mechdihedral as md
        >>> parts = md.probes.decompose(md.train("D18", progress=False), "r^2", "sr^3")
        >>> md.viz.decomposition(parts).save("figure7.pdf").name
        'figure7.pdf'
    """
    require_choice("order", order, get_args(Order))
    page = render(
        "decomposition.html",
        height=HEADING_PIXELS + ROW_PIXELS * len(parts.rows),
        title=parts.title,
        model=parts.model,
        notes=parts.notes[1:],  # the explorer shows the first, which names the split
        explorer=explorer_data(parts.parts, order),
    )
    return LogitsPage(page.html, page.height, parts=parts, order=order)
