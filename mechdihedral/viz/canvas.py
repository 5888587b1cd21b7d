"""Print figures. They use no pyplot state and need no browser."""

import base64
import io
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np

from mechdihedral import files
from mechdihedral.errors import InputError
from mechdihedral.notes import cautions

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILLION, GREEN, ORANGE, PURPLE, SKY, GREY = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#777777",
)  # fmt: skip
PALETTE = (BLUE, VERMILLION, GREEN, ORANGE, PURPLE, SKY, "#000000")
MARKERS = "osD^vPX*<>"
PRINT_FORMATS = ("png", "svg", "pdf")


def literal(text: str) -> str:
    """Keep matplotlib from reading users' text as mathematics."""
    return text.replace("$", r"\$")


def suffix_of(path: files.PathLike, formats: tuple[str, ...]) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in formats:
        raise InputError(f"Cannot save as {Path(path).name!r}; end the name with .{' or .'.join(formats)}.")
    return suffix


@dataclass(frozen=True, eq=False)
class Figure:
    """Shows itself in a notebook. `.figure` is the matplotlib figure, for further changes."""

    figure: matplotlib.figure.Figure

    def render(self, format: str, dpi: int = 200, **options: Any) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format=format, dpi=dpi, **options)
        return buffer.getvalue()

    def save(self, path: files.PathLike) -> Path:
        """As PNG, SVG or PDF, by the file's name."""
        return files.write(path, self.render(suffix_of(path, PRINT_FORMATS)))

    def data_url(self) -> str:
        image = self.render("webp", dpi=110, pil_kwargs={"quality": 82, "method": 2})
        return f"data:image/webp;base64,{base64.b64encode(image).decode()}"

    def _repr_png_(self) -> bytes:
        return self.render("png", dpi=100)


def canvas(
    title: str, notes: Iterable[str], size: tuple[float, float], *grid: int, **options: Any
) -> tuple[Figure, Any]:
    """A titled figure, with its cautions, and its axes."""
    figure = matplotlib.figure.Figure(figsize=size, layout="constrained")
    lines = [line for text in (title, *cautions(notes)) for line in textwrap.wrap(text, int(size[0] * 11))]
    figure.suptitle(literal("\n".join(lines)), fontsize=11)
    axes = figure.subplots(*grid, **options)
    for each in np.ravel(axes):
        each.tick_params(labelsize=8)
        each.set_prop_cycle(color=PALETTE)
        if each.name != "3d":
            each.spines[["top", "right"]].set_visible(False)
    return Figure(figure), axes


def series_style(index: int) -> dict[str, Any]:
    """Colour and marker together, so that neither has to carry the meaning alone."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[index % len(MARKERS)], "markersize": 4}
