"""Figure 3: a Cayley graph in PCA space, rotatable on screen and flat in print."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from mechdihedral import files
from mechdihedral.notes import cautions
from mechdihedral.probes import CayleyGraph, Embedding
from mechdihedral.viz.canvas import PRINT_FORMATS, Figure, canvas, literal, suffix_of
from mechdihedral.viz.colouring import FEW_COSETS, Colouring
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.scene import Scene, scene


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """Rotatable in a notebook or saved as HTML; a still picture when saved as PNG, SVG or PDF.

    Attributes:
        scene: The points and lines.
        graph: The cluster that they show.
    """

    scene: Scene
    graph: CayleyGraph

    def page(self) -> Page:
        """The rotatable view."""
        return render(
            "scene.html",
            height=680,
            title=self.scene.title,
            cautions=cautions(self.graph.notes),
            scene=self.scene.to_data(),
            elements=self.graph.embedding.task.group.names,
        )

    def still(self) -> Figure:
        """The picture for print."""
        drawn, panel = canvas(self.scene.title, self.graph.notes, (7.4, 5.4), subplot_kw={"projection": "3d"})
        keys = [*self._draw_points(panel), *self._draw_lines(panel)]
        self._frame(panel)
        drawn.figure.legend(handles=keys, loc="outside right center", frameon=False, fontsize=8)
        drawn.figure.supxlabel(literal(self.scene.caption), fontsize=8)
        return drawn

    def _draw_points(self, panel: Axes3D) -> list[Line2D]:
        size, opacity = (45, 1.0) if self.graph.cosets <= FEW_COSETS else (7, 0.6)
        colours = np.array(self.scene.colours)[self.scene.codes]
        panel.scatter(*self.scene.points.T, c=colours, s=size, alpha=opacity, depthshade=False, linewidths=0)
        return [
            Line2D([], [], linestyle="", marker="o", color=colour, label=literal(label))
            for label, colour in self.scene.keys.items()
        ]

    def _draw_lines(self, panel: Axes3D) -> list[Line2D]:
        keys = []
        for lines in self.scene.lines:
            dash = "--" if lines.dashed else "-"
            edges = Line3DCollection(lines.segments, color=lines.colour, linestyle=dash, linewidth=lines.width)
            panel.add_collection3d(edges)
            key = Line2D([], [], color=lines.colour, linewidth=lines.width, label=literal(lines.label))
            key.set_linestyle("--" if lines.dashed else "-")
            keys.append(key)
        return keys

    def _frame(self, panel: Axes3D) -> None:
        for axis, label in zip((panel.xaxis, panel.yaxis, panel.zaxis), self.scene.axes, strict=True):
            axis.set_label_text(label, fontsize=9)
            axis.set_major_locator(MaxNLocator(4))
            axis.set_pane_color("#f7f7f7")
        reach = np.abs(self.scene.points).max() or 1  # one scale, so that a flat direction looks flat
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach), zlim=(-reach, reach))
        panel.grid(False)
        panel.set_box_aspect((1, 1, 1), zoom=0.95)
        x, y, z = self.scene.eye
        panel.view_init(elev=np.degrees(np.arcsin(z)), azim=np.degrees(np.arctan2(y, x)))

    def save(self, path: files.PathLike) -> Path:
        """Write the page or the still, by the end of the file's name, and give the path."""
        if suffix_of(path, ("html", *PRINT_FORMATS)) == "html":
            return self.page().save(path)
        return self.still().save(path)

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


def cayley(
    graph: CayleyGraph,
    embedding: Embedding | None = None,
    *,
    color: Colouring | None = None,
    components: tuple[int, int, int] = (0, 1, 2),
) -> View:
    """Draw a cluster's inputs in three principal components, with its generators' edges.

    Args:
        graph: One entry of `probes.cayley`.
        embedding: By default the graph's preactivations. `probes.logit_pca(cache)[name]` gives its logit
            contribution.
        color: Colour each input by the coset of "a", "b" or the "answer". The default is "a", and "answer" for a
            given embedding. Edges run along b when colouring by b, and otherwise along a.
        components: Which three, counted from 0.

    Returns:
        A view that rotates on screen, and saves as a page or a still.

    Raises:
        InputError: If the embedding is of another cluster or model, or a component does not exist.
    """
    if color is None:
        color = "a" if embedding is None else "answer"
    return View(scene(graph, embedding or graph.embedding, color, components), graph)
