"""The colours of a graph's cosets, in the paper's conventions (B.2.1)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Int
from matplotlib import colormaps
from matplotlib.colors import to_hex

from mechdihedral.groups import Dihedral
from mechdihedral.probes import CayleyGraph
from mechdihedral.viz.canvas import PALETTE

Colouring = Literal["a", "b", "answer"]

FEW_COSETS = 12  # as many as a legend can list
COLUMNS = {"a": 0, "b": 1, "answer": -1}  # of an input's factors and answer
# Parts of viridis. Its brightest end is left out, since it is hard to see on white.
ALL_SHADES = (0, 0.95)
ROTATION_SHADES = (0, 0.42)
REFLECTION_SHADES = (0.6, 0.98)


@dataclass(frozen=True, eq=False)
class Colours:
    """A colour for each of some inputs.

    Attributes:
        codes: Each input's place in `palette`.
        palette: The colours.
        keys: For the legend, a label's colour.
    """

    codes: Int[np.ndarray, " point"]
    palette: list[str]
    keys: dict[str, str]


def colours_of(graph: CayleyGraph, colouring: Colouring, inputs: Int[np.ndarray, "point _"]) -> Colours:
    """Colour inputs, each given as its factors and its answer, by the coset of one of those."""
    group = graph.embedding.task.group
    cosets = graph.embedding.classes
    _, firsts = np.unique(cosets, return_index=True)
    names = [group.names[first] for first in firsts]
    if graph.cosets == 2 and colouring != "answer":  # Figures 29 to 31 colour by the joint class of a and b
        labels = [f"a ~ {of_a}, b ~ {of_b}" for of_a in names for of_b in names]
        palette = list(PALETTE[:4])
        codes = 2 * cosets[inputs[:, 0]] + cosets[inputs[:, 1]]
        return Colours(codes, palette, dict(zip(labels, palette, strict=True)))

    walk, shades = _walk(graph)
    palette = [to_hex(colour) for colour in colormaps["viridis"](shades[np.argsort(walk)])]
    listed = walk[np.linspace(0, graph.cosets - 1, min(graph.cosets, FEW_COSETS)).round().astype(int)]
    keys = {f"{colouring} ~ {names[coset]}": palette[coset] for coset in listed}
    return Colours(cosets[inputs[:, COLUMNS[colouring]]], palette, keys)


def _walk(graph: CayleyGraph) -> tuple[np.ndarray, np.ndarray]:
    """The cosets in the order of the rotation generator (Definition 5.2), and shades that change smoothly along it."""
    has_halves = isinstance(graph.embedding.task.group, Dihedral) and graph.cosets > 2
    ring = graph.cosets // 2 if has_halves else graph.cosets
    turns = np.arange(ring) * (graph.step or 1) % ring
    if not has_halves:
        return turns, np.linspace(*ALL_SHADES, ring)
    shades = np.concatenate([np.linspace(*ROTATION_SHADES, ring), np.linspace(*REFLECTION_SHADES, ring)])
    return np.concatenate([turns, ring + turns]), shades
