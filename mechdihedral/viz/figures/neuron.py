"""Figure 2: one neuron in full."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from mechdihedral.groups import Dihedral
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes import Neuron
from mechdihedral.viz.canvas import BLUE, VERMILLION, Figure, Panel, canvas, literal
from mechdihedral.viz.figures.grids import draw_grid

GRID_COLOURS = "RdBu_r"
MAX_BLOCKS = 12  # irreps on an axis of the spectrum
LARGE_MARKERS_UP_TO = 64  # elements
CURVE_POINTS = 20  # for each element, and never fewer than `LEAST_CURVE_POINTS`
LEAST_CURVE_POINTS = 600
OVERHANG = 0.6  # of a step, by which the curve runs past the last point


class Style(NamedTuple):
    """How one half of the group is drawn."""

    label: str
    colour: str
    marker: str
    dash: str


HALVES = (Style("rotations", BLUE, "o", "-"), Style("reflections", VERMILLION, "s", "--"))
WHOLE = (Style("measured", BLUE, "o", "-"),)


@dataclass(frozen=True, eq=False)
class Ordering:
    """The elements along a horizontal axis.

    Attributes:
        places: Each element's position.
        label: The axis's.
        period: That of the fit along this axis, where the fit is a sinusoid.
    """

    places: Int[np.ndarray, " element"]
    label: str
    period: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """Some elements' part of a neuron. `values` and its fit, `curve`, are places along an ordering with heights."""

    style: Style
    elements: Int[np.ndarray, " member"]
    values: Float[np.ndarray, "member 2"]
    curve: Float[np.ndarray, "point 2"]


def orderings(result: Neuron, factor: int) -> tuple[Ordering, Ordering]:
    """By index, and then in the order that makes the neuron simplest."""
    group = result.group
    name = "ab"[factor]
    indices = np.arange(group.order)
    frequency = group.irreps[result.irrep].frequency
    if isinstance(group, PolygonGroup) and frequency:
        step = group.names[group.step(frequency)]
        return (
            Ordering(indices, f"index of {name}", period=group.n / frequency),
            Ordering(group.remap(frequency), f"{name}, in steps of {step}", period=group.modulus(frequency)),
        )
    by_index = Ordering(indices, f"index of {name}")
    cosets = group.classes(result.irrep)
    if cosets.max() + 1 < group.order:
        return by_index, Ordering(cosets, f"coset of {name}")
    ranks = np.argsort(np.argsort(result.fit[factor]))
    return by_index, Ordering(ranks, f"{name}, sorted by the fit")


def series(result: Neuron, factor: int, ordering: Ordering, curve_points: int) -> list[Series]:
    """One factor's part and its fit, for each half of a dihedral group, or for the whole of another."""
    group = result.group
    halves = group.half if isinstance(group, Dihedral) else np.zeros(group.order, dtype=int)
    found = []
    for half, style in enumerate(HALVES if halves.any() else WHOLE):
        members = np.flatnonzero(halves == half)
        members = members[np.argsort(ordering.places[members], kind="stable")]
        x = ordering.places[members]
        values = np.column_stack([x, result.parts[factor, members]])
        fit = result.fit[factor, members]
        if ordering.period is not None:  # draw the curve that the fit samples
            x = np.linspace(x[0], x[-1] + OVERHANG, curve_points)
            turns = (x - x[0]) / ordering.period
            fit = (result.waves[factor, half] * np.exp(2j * np.pi * turns)).real
        found.append(Series(style=style, elements=members, values=values, curve=np.column_stack([x, fit])))
    return found


def _draw_part(panel: Panel, result: Neuron, factor: int, ordering: Ordering) -> None:
    order = result.group.order
    size = 4 if order <= LARGE_MARKERS_UP_TO else 1.5
    for half in series(result, factor, ordering, max(LEAST_CURVE_POINTS, CURVE_POINTS * order)):
        style = half.style
        panel.plot(*half.values.T, style.marker, color=style.colour, markersize=size, label=style.label)
        panel.plot(*half.curve.T, style.dash, color=style.colour, linewidth=0.8, label="fit")
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    panel.set(xlabel=literal(ordering.label), ylabel=f"{'ab'[factor]}-part")


def _draw_spectrum(panel: Panel, result: Neuron) -> AxesImage:
    irreps = np.array(list(result.group.irreps))
    totals = result.spectrum.sum(0) + result.spectrum.sum(1)
    strongest = np.argsort(-totals, kind="stable")[:MAX_BLOCKS]
    kept = np.union1d(strongest, [0])  # with the trivial irrep, beside which the first-order blocks lie
    image = panel.imshow(result.spectrum[np.ix_(kept, kept)].T, origin="lower", cmap="viridis", vmin=0)
    panel.name_columns(irreps[kept], rotation=90)
    panel.name_rows(irreps[kept])
    panel.set(xlabel="irrep of a" if len(kept) == len(irreps) else "irrep of a (strongest)", ylabel="irrep of b")
    panel.set_title("share of variance")
    return image


def neuron(result: Neuron) -> Figure:
    """Draw one neuron.

    Args:
        result: From `probes.neuron`.

    Returns:
        Its preactivation for every pair, its spectrum, and its a- and b-parts with their fits, by index and remapped.
    """
    drawn, axes = canvas(result.title, result.notes, (11, 5.6), 2, 3, width_ratios=(1.1, 1.3, 1.3))
    grid_panel, spectrum_panel = axes[:, 0]
    reach = float(np.abs(result.grid).max()) or 1
    grid = draw_grid(grid_panel, result.grid, result.group, colours=GRID_COLOURS, limits=(-reach, reach))
    grid_panel.set_title("preactivation")
    grid_panel.add_colour_bar(grid)
    spectrum_panel.add_colour_bar(_draw_spectrum(spectrum_panel, result))
    for factor in (0, 1):
        for row, ordering in enumerate(orderings(result, factor)):
            _draw_part(axes[row, factor + 1], result, factor, ordering)
    drawn.legend(axes[0, 1].lines, ncols=4)
    return drawn
