"""One neuron, in the light form that the report shows."""

import base64
import io

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from PIL import Image

from mechdihedral.probes import Neuron
from mechdihedral.viz.canvas import GREY
from mechdihedral.viz.figures.neuron import GRID_COLOURS, orderings, series
from mechdihedral.viz.names import raised
from mechdihedral.viz.scenes.scene import FAINT_INK, Label, Lines, Points, Scene, in_space

LEFT = -0.72  # of the plot, which leaves room for the labels of its scale
RIGHT = 0.95
HALF_HEIGHT = 0.85
CURVE_POINTS = 60  # enough for one period
LARGE_DOTS_UP_TO = 64  # elements
SHADES = 63  # a palette keeps the image small, where JPEG or WebP would turn alternating red and blue to grey


def grid_url(result: Neuron) -> str:
    """The preactivation as the `src` of an image with a pixel for each pair: a across, and b upward."""
    reach = float(np.abs(result.grid).max()) or 1
    shades = np.rint((1 + result.grid / reach) / 2 * (SHADES - 1)).astype(np.uint8)
    image = Image.fromarray(np.rot90(shades))
    image.putpalette(colormaps[GRID_COLOURS](np.linspace(0, 1, SHADES), bytes=True)[:, :3].tobytes())
    buffer = io.BytesIO()
    image.save(buffer, "png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def part_scene(result: Neuron, factor: int) -> Scene:
    """The neuron's mean for each value of one factor, and its fit, in the order that makes it simplest."""
    _, ordering = orderings(result, factor)
    halves = series(result, factor, ordering, CURVE_POINTS)
    last = max(half.curve[:, 0].max() for half in halves) or 1
    reach = max(np.abs(each[:, 1]).max() for half in halves for each in (half.values, half.curve)) or 1

    def placed(points: Float[np.ndarray, "point 2"]) -> Points:
        return in_space(points * [(RIGHT - LEFT) / last, HALF_HEIGHT / reach] + [LEFT, 0])

    axes = placed(np.array([[0, 0], [last, 0], [0, -reach], [0, reach]])).reshape(2, 2, 3)
    lines = [Lines(segments=axes, colour=FAINT_INK, width=0.7)]
    for half in halves:
        curve = placed(half.curve)
        lines.append(Lines(segments=np.stack([curve[:-1], curve[1:]], axis=1), colour=half.style.colour, width=0.8))
    levels = np.array([-reach, 0, reach])
    ticks = placed(np.column_stack([np.zeros(3), levels])) - [0.15, 0, 0]
    labels = [Label(f"{level:.2g}".replace("-", "−"), tick, GREY) for level, tick in zip(levels, ticks, strict=True)]
    name = "ab"[factor]
    names = result.group.names
    elements = [element for half in halves for element in half.elements]
    return Scene(
        title=f"Its mean for each {name}",
        caption=f"Across: {ordering.label}. Lines are the fit.",
        points=placed(np.vstack([half.values for half in halves])),
        sizes=np.full(len(elements), 4.5 if len(elements) <= LARGE_DOTS_UP_TO else 2.0),
        colours=[half.style.colour for half in halves for _ in half.elements],
        hints=[f"{name} = {raised(names[each])}: {result.parts[factor, each]:z.2f}" for each in elements],
        keys={half.style.label: half.style.colour for half in halves},
        lines=lines,
        labels=labels,
    )
