"""The dots and edges of a graph."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist

from mechdihedral.probes.graphs.layout import FACTORS, Layout, Wire
from mechdihedral.viz.canvas import BLUE, GREEN, PALETTE, VERMILLION
from mechdihedral.viz.scenes.placing import Placed
from mechdihedral.viz.scenes.scene import FAINT_INK, INK, Lines, Points

HALVES = (("rotations", BLUE), ("reflections", VERMILLION))
FLIP_COLOURS = (BLUE, GREEN)  # of a's edge and b's, in one dimension
ROOMY = 24  # vertices, up to which edges have arrows and a ring has all its labels outside
TOUCHING = 0.12  # of the radius: vertices this close hide one another's edges and labels
ARROW = 0.045  # the length of an arrowhead
ARROW_AT = 0.8  # of a long edge, clear of where it crosses the others; a short edge has it halfway
LONG_EDGES = 12  # vertices, up to which a graph's edges count as long


def _fineness(placed: Placed) -> float:
    """How much thinner than a small graph's this one's dots and lines are."""
    return float(np.clip(np.sqrt(ROOMY / placed.layout.cosets), 0.4, 1))


def _halves_touch(placed: Placed) -> bool:
    """Whether the reflections' vertices lie on the rotations', as they do in a full graph of even g."""
    halves = placed.halves
    if halves is None:
        return False
    return bool(cdist(placed.points[halves == 0], placed.points[halves == 1]).min() < TOUCHING)


def is_crowded(placed: Placed) -> bool:
    """Whether the reflections' ring would hide the rotations'."""
    return placed.layout.cosets > ROOMY or _halves_touch(placed)


def move_label(layout: Layout, wire: Wire) -> str:
    """Such as "a → a·r^2"."""
    name = layout.group.names[wire.generator]
    is_free = layout.of in FACTORS and layout.of not in name  # Dic_n has an element called a
    moved = layout.of if is_free else "g"
    return f"{moved} → {moved}·{name}" if layout.side == "right" else f"{moved} → {name}·{moved}"


def _one_way(pairs: Int[np.ndarray, "step 2"]) -> tuple[Int[np.ndarray, "_ 2"], bool]:
    """Each edge once, and whether the edges have a direction, which those of an involution do not."""
    _, firsts = np.unique(np.sort(pairs, axis=1), axis=0, return_index=True)
    return pairs[np.sort(firsts)], len(firsts) == len(pairs)


def _arrowheads(segments: Float[np.ndarray, "segment 2 3"], along: float) -> Float[np.ndarray, "stroke 2 3"]:
    """Two strokes for each segment, which meet at the fraction `along` of its length."""
    starts, ends = segments[:, 0], segments[:, 1]
    lengths = np.linalg.norm(ends - starts, axis=1, keepdims=True)
    forward = ARROW * (ends - starts) / np.maximum(lengths, 3 * ARROW)
    sideways = 0.55 * np.cross(forward, [0, 0, 1])
    tips = starts + along * (ends - starts) + forward / 2
    return np.concatenate([np.stack([tips, tips - forward + side], axis=1) for side in (sideways, -sideways)])


def edge_lines(placed: Placed, points: Points, *, arrows: bool) -> list[Lines]:
    """In a plane of D_n the rotation's edges take the colour of their half. Elsewhere each generator has a colour."""
    layout = placed.layout
    halves = placed.halves
    width = 1.6 * _fineness(placed)
    found: list[tuple[Lines, bool]] = []
    for number, wire in enumerate(layout.wires):
        pairs, directed = _one_way(wire.pairs)
        label = move_label(layout, wire)
        colour = FLIP_COLOURS[layout.of == "b"] if placed.dimension == 1 else PALETTE[number % len(PALETTE)]
        lines = Lines(segments=points[pairs], colour=colour, width=width, label=label)
        if halves is None:
            found.append((lines, directed))
        elif wire.label == "reflection":
            rivals = [layout.group.names[generator] for generator in layout.generators[2:]]
            tie = f" (tied with {rivals[0]})" if rivals else ""
            found.insert(0, (replace(lines, colour=FAINT_INK, width=width / 2, label=label + tie), False))
        else:
            for half, (name, colour) in enumerate(HALVES):
                segments = lines.segments[halves[pairs[:, 0]] == half]
                dashed = half == 1 and is_crowded(placed)
                own = replace(lines, segments=segments, colour=colour, dashed=dashed, label=f"{label}, among {name}")
                found.append((own, directed))

    edges = [lines for lines, _ in found]
    if not arrows:
        return edges
    for lines in [lines for lines, directed in found if directed]:
        heads = _arrowheads(lines.segments, ARROW_AT if placed.layout.cosets <= LONG_EDGES else 0.5)
        edges.append(Lines(segments=heads, colour=lines.colour, width=lines.width))
    return edges


def dot_styles(placed: Placed) -> tuple[list[str], Float[np.ndarray, " coset"]]:
    """Each vertex's colour and size. A reflection's dot is the smaller where it lies on a rotation's."""
    sizes = np.full(placed.layout.cosets, 6 * _fineness(placed))
    if placed.halves is None:
        return [INK] * len(sizes), sizes
    if _halves_touch(placed):
        sizes *= np.where(placed.halves == 0, 1.25, 0.75)
    return [HALVES[half][1] for half in placed.halves], sizes
