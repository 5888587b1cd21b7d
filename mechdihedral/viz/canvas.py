"""Print figures. They use no pyplot state and need no browser."""

import base64
import io
import textwrap
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cbook import normalize_kwargs
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import GridSpecBase
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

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
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": SMALL_SIZE}
# Many publishers refuse a PDF's default fonts, of Type 3. Without a salt, an SVG names its parts at random.
SAVING: dict[Any, object] = {"pdf.fonttype": 42, "svg.hashsalt": "mechdihedral"}

PRINT_FORMATS = ("png", "svg", "pdf")
TITLE_LINE = 0.19  # inches
TITLE_GAP = 0.06  # above the title
TICK_ROOM = 0.17  # for a tick, and the space on each side of its label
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

    def legend(self, handles: Sequence[Artist] | None = None, loc: str = "outside lower center", **style: Any) -> None:  # noqa: ANN401
        """Add a legend, by default under the figure: of `handles`, or of everything in it that has a label."""
        self.figure.legend(handles=handles, loc=loc, **LEGEND | style)  # type: ignore[call-overload]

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


class Panel(Axes):
    """Matplotlib's axes, with the package's sizes of type, and with what several figures draw."""

    def set_title(self, label: str, *options: Any, **style: Any) -> Text:  # noqa: ANN401
        """By default at the size of a label."""
        style = {"fontsize": LABEL_SIZE} | normalize_kwargs(style, Text)
        return super().set_title(label, *options, **style)

    def legend(self, *keys: Any, **style: Any) -> Legend:  # noqa: ANN401
        """By default small, and without a frame."""
        return super().legend(*keys, **LEGEND | style)

    def write(self, x: float, y: float, text: str, **style: Any) -> None:  # noqa: ANN401
        """Put some small text at a point, centred on it unless `style` says otherwise."""
        defaults: dict[str, Any] = {"size": SMALL_SIZE, "ha": "center", "va": "center"}
        self.text(x, y, literal(text), **defaults | style)

    def name_columns(self, names: Collection[str], **style: Any) -> None:  # noqa: ANN401
        """Write names under the places 0, 1, 2 and so on."""
        self.set_xticks(range(len(names)), map(literal, names), **style)

    def name_rows(self, names: Collection[str]) -> None:
        """Write names beside the heights 0, 1, 2 and so on."""
        self.set_yticks(range(len(names)), map(literal, names))

    def draw_cells(self, shades: Float[np.ndarray, "row column"], text: Callable[[int, int], str]) -> AxesImage:
        """A grid of shades from 0 to 1, with the `text` for each row and column written in its cell."""
        image = self.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        for (row, column), shade in np.ndenumerate(shades):
            if words := text(row, column):
                self.write(column, row, words, color="white" if shade > DARK else "black")
        return image

    def add_colour_bar(self, image: AxesImage, label: str = "", **options: Any) -> None:  # noqa: ANN401
        """Put an image's colour scale on the right. `options` are those of matplotlib's `colorbar`."""
        beside = self.transAxes + ScaledTranslation(0.1, 0, self.figure.dpi_scale_trans)
        scale = self.inset_axes((1, 0, 0.04, 1), transform=beside)
        scale.set_box_aspect(20)
        scale.set_anchor("W")
        self.figure.colorbar(image, cax=scale, **options).set_label(label, fontsize=LABEL_SIZE)
        scale.tick_params(labelsize=SMALL_SIZE)


@dataclass(frozen=True, kw_only=True)
class Margins:
    """The inches round a figure's panels, below its title. The defaults suit numbers and a label on each axis.

    Attributes:
        across: Between two columns of panels.
        down: Between two rows.
    """

    left: float = 0.65
    right: float = 0.15
    top: float = 0.1
    bottom: float = 0.5
    across: float = 0.7
    down: float = 0.6


def room_for(texts: Iterable[str]) -> float:
    """The inches that some ticks' labels take beside a panel."""
    font = FontProperties(size=SMALL_SIZE)
    lines = [line for text in texts for line in raised(text).splitlines()]
    points = max((text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines), default=0)
    return points / 72 + TICK_ROOM


def _titled(title: str, notes: Iterable[str], width: float, height: float) -> matplotlib.figure.Figure:
    """An empty figure with `height` inches left under its title and the cautions among its notes."""
    line_length = int(width * TITLE_CHARACTERS_PER_INCH)
    lines = [line for text in (title, *cautions(notes)) for line in textwrap.wrap(text, line_length)]
    figure = matplotlib.figure.Figure(figsize=(width, height + TITLE_LINE * len(lines) + TITLE_GAP))
    figure.suptitle(literal("\n".join(lines)), fontsize=TITLE_SIZE)
    return figure


def add_panels(place: matplotlib.figure.Figure | GridSpecBase, *grid: int, **options: Any) -> Any:  # noqa: ANN401
    """Matplotlib's `subplots`, of a figure or of a grid in one, in the package's style."""
    options.setdefault("subplot_kw", {"axes_class": Panel})
    with matplotlib.rc_context(PANELS):
        axes = place.subplots(*grid, **options)
    for panel in np.ravel(axes):
        panel.tick_params(labelsize=SMALL_SIZE)
    return axes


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
    figure = _titled(title, notes, width, height - TITLE_LINE - TITLE_GAP)
    figure.set_layout_engine("constrained")
    return Figure(figure), add_panels(figure, *grid, **options)


def framed(
    title: str,
    notes: Iterable[str],
    panel: tuple[float, float],
    margins: Margins,
    rows: int = 1,
    columns: int = 1,
    **options: Any,  # noqa: ANN401
) -> tuple[Figure, Any]:
    """A `canvas` that is as large as its panels and margins make it. `panel` is their mean size, in inches.

    It is drawn in half the time, since nothing is measured to lay it out. So the report's usual figures use it.
    """
    width = margins.left + columns * panel[0] + (columns - 1) * margins.across + margins.right
    top = margins.bottom + rows * panel[1] + (rows - 1) * margins.down
    figure = _titled(title, notes, width, top + margins.top)
    height = figure.get_figheight()
    figure.texts[0].set_y(1 - TITLE_GAP / height)
    figure.subplots_adjust(
        left=margins.left / width,
        right=1 - margins.right / width,
        bottom=margins.bottom / height,
        top=top / height,
        wspace=margins.across / panel[0],
        hspace=margins.down / panel[1],
    )
    return Figure(figure), add_panels(figure, rows, columns, **options)


def series_style(index: int) -> dict[str, Any]:
    """Colour and marker together, so that neither has to carry the meaning alone."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[index % len(MARKERS)], "markersize": 4}
