"""Print figures. They use no pyplot state and need no browser."""

import base64
import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colorbar import Colorbar
from matplotlib.image import AxesImage
from matplotlib.rcsetup import cycler

from mechdihedral._util import files
from mechdihedral.errors import InputError
from mechdihedral.notes import cautions
from mechdihedral.viz.names import raised

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = "#0072B2"
VERMILLION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#777777"
PALETTE = (BLUE, VERMILLION, GREEN, ORANGE, PURPLE, SKY, "#000000")
MARKERS = "osD^vPX*<>"

# Every figure's type has one of these sizes, in points.
TITLE_SIZE = 11
LABEL_SIZE = 9  # axes' labels and panels' titles
SMALL_SIZE = 8  # ticks, legends and captions

PANELS: dict[Any, object] = {
    "axes.labelsize": LABEL_SIZE,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1,  # or each layout would measure the whole panel again, to place its title
}
# Many publishers refuse a PDF's default fonts, of Type 3. Without a salt, an SVG names its parts at random.
SAVING: dict[Any, object] = {"pdf.fonttype": 42, "svg.hashsalt": "mechdihedral"}

PRINT_FORMATS = ("png", "svg", "pdf")
TITLE_LINE = 0.19  # inches
TITLE_CHARACTERS_PER_INCH = 11  # at the title's size
DARK = 0.6  # of a scale of shades, above which text is white
LEAST_LOSS = 1e-8  # float32 rounds smaller losses to zero, which a log axis cannot show


def literal(text: str) -> str:
    """Text for a figure, with raised exponents. It keeps matplotlib from reading users' text as mathematics."""
    return raised(text).replace("$", r"\$")


def suffix_of(path: files.PathLike, formats: tuple[str, ...]) -> str:
    """A file's format, by the end of its name.

    Raises:
        InputError: If it is not one of `formats`.
    """
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in formats:
        raise InputError(f"Cannot save as {Path(path).name!r}; end the name with .{' or .'.join(formats)}.")
    return suffix


@dataclass(frozen=True, eq=False)
class Figure:
    """A still picture, which shows itself in a notebook.

    Attributes:
        figure: The matplotlib figure, for further changes.
    """

    figure: matplotlib.figure.Figure

    def render(self, format: str, dpi: int = 200, **options: object) -> bytes:
        """The picture's bytes in one of matplotlib's formats. `options` are those of its `savefig`."""
        buffer = io.BytesIO()
        with matplotlib.rc_context(SAVING):
            self.figure.savefig(buffer, format=format, dpi=dpi, **options)  # type: ignore[arg-type]
        return buffer.getvalue()

    def save(self, path: files.PathLike) -> Path:
        """Write it as PNG, SVG or PDF, by the file's name, and give the path."""
        return files.write(path, self.render(suffix_of(path, PRINT_FORMATS)))

    def data_url(self) -> str:
        """The picture as the `src` of an image in a page. SVG is sharp on any screen, and no slower to make."""
        buffer = io.BytesIO()
        with matplotlib.rc_context(SAVING | {"svg.fonttype": "none"}):  # the browser sets the text
            FigureCanvasSVG(self.figure).print_svg(buffer, metadata={"Date": None})  # `savefig` would draw it twice
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    def _repr_png_(self) -> bytes:
        return self.render("png", dpi=100)


def heading(title: str, notes: Iterable[str], width: float) -> list[str]:
    """The lines above a figure that is `width` inches wide: its title, and the cautions among its notes."""
    line_length = int(width * TITLE_CHARACTERS_PER_INCH)
    return [line for text in (title, *cautions(notes)) for line in textwrap.wrap(text, line_length)]


def canvas(
    title: str,
    notes: Iterable[str],
    size: tuple[float, float],
    *grid: int,
    **options: Any,  # noqa: ANN401
) -> tuple[Figure, Any]:
    """Begin a figure in the package's style.

    Args:
        title: Written above it.
        notes: A result's notes. The cautions among them are written under the title.
        size: Its width and height, in inches. It grows by any further lines of the title and the cautions.
        *grid: The rows and columns of panels, if there are several.
        **options: For matplotlib's `subplots`.

    Returns:
        The figure, and its axes as `subplots` gives them: one, or an array.
    """
    width, height = size
    lines = heading(title, notes, width)
    figure = matplotlib.figure.Figure(figsize=(width, height + TITLE_LINE * len(lines[1:])), layout="constrained")
    figure.suptitle(literal("\n".join(lines)), fontsize=TITLE_SIZE)
    with matplotlib.rc_context(PANELS):
        axes = figure.subplots(*grid, **options)
    for panel in np.ravel(axes):
        panel.tick_params(labelsize=SMALL_SIZE)
    return Figure(figure), axes


def add_legend(drawn: Figure, handles: Sequence[Artist] | None = None, *, columns: int) -> None:
    """Put a legend under the figure: of `handles`, or of everything in it that has a label."""
    drawn.figure.legend(handles=handles, loc="outside lower center", ncols=columns, frameon=False, fontsize=SMALL_SIZE)


def draw_cells(panel: Axes, shades: Float[np.ndarray, "row column"], text: Callable[[int, int], str]) -> AxesImage:
    """A grid of shades from 0 to 1, with the `text` for each row and column written in its cell."""
    image = panel.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    for (row, column), shade in np.ndenumerate(shades):
        if words := text(row, column):
            ink = "white" if shade > DARK else "black"
            panel.text(column, row, words, ha="center", va="center", color=ink, fontsize=SMALL_SIZE)
    return image


def add_colour_bar(image: AxesImage, panels: Axes | np.ndarray, label: str = "") -> None:
    """Put an image's colour scale beside some panels."""
    label_colour_bar(image.axes.figure.colorbar(image, ax=panels, shrink=0.85), label)


def label_colour_bar(bar: Colorbar, label: str) -> None:
    """Give a colour scale its label, and the figures' sizes of text."""
    bar.set_label(label, fontsize=LABEL_SIZE)
    bar.ax.tick_params(labelsize=SMALL_SIZE)


def series_style(index: int) -> dict[str, Any]:
    """Colour and marker together, so that neither has to carry the meaning alone."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[index % len(MARKERS)], "markersize": 4}
