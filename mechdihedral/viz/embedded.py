"""Figure 3: a Cayley graph in PCA space, rotatable on screen and flat in print."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from mechdihedral import files
from mechdihedral.notes import cautions
from mechdihedral.probes import CayleyGraph, Embedding
from mechdihedral.viz.canvas import PRINT_FORMATS, Figure, canvas, literal, suffix_of
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.scene import Scene, scene


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """Rotatable in a notebook or saved as HTML; a still picture when saved as PNG, SVG or PDF."""

    scene: Scene
    graph: CayleyGraph

    def page(self) -> Page:
        values = {"title": self.scene.title, "cautions": cautions(self.graph.notes), "scene": self.scene.to_data()}
        return render("scene.html", 680, elements=self.graph.embedding.task.group.names, **values)

    def still(self) -> Figure:
        shown = self.scene
        drawn, axes = canvas(shown.title, self.graph.notes, (7.4, 5.4), subplot_kw={"projection": "3d"})
        dots = {"s": 45} if self.graph.cosets <= 12 else {"s": 7, "alpha": 0.6}
        axes.scatter(*shown.points.T, c=np.array(shown.colours)[shown.codes], depthshade=False, linewidths=0, **dots)
        keys = [Line2D([], [], ls="", marker="o", color=c, label=literal(label)) for label, c in shown.keys.items()]
        for lines in shown.lines:
            style = {"color": lines.colour, "linestyle": "--" if lines.dashed else "-", "linewidth": lines.width}
            axes.add_collection3d(Line3DCollection(lines.segments, **style))
            keys.append(Line2D([], [], label=lines.label, **style))  # type: ignore[arg-type]
        reach = np.abs(shown.points).max() or 1  # one scale, so that a flat direction looks flat
        for axis, label in zip((axes.xaxis, axes.yaxis, axes.zaxis), shown.axes, strict=True):
            axis.set_label_text(label, fontsize=9)
            axis.set_major_locator(MaxNLocator(4))
            axis.set_pane_color("#f7f7f7")
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), zlim=(-reach, reach))
        axes.grid(False)
        axes.set_box_aspect((1, 1, 1), zoom=0.95)
        axes.view_init(*np.degrees([np.arcsin(shown.eye[2]), np.arctan2(shown.eye[1], shown.eye[0])]))
        drawn.figure.legend(handles=keys, loc="outside right center", frameon=False, fontsize=8)
        drawn.figure.supxlabel(shown.caption, fontsize=8)
        return drawn

    def save(self, path: files.PathLike) -> Path:
        return (self.page() if suffix_of(path, ("html", *PRINT_FORMATS)) == "html" else self.still()).save(path)

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


def cayley(
    graph: CayleyGraph,
    embedding: Embedding | None = None,
    *,
    color: str | None = None,
    components: tuple[int, int, int] = (0, 1, 2),
) -> View:
    """The graph's preactivations or, given `probes.logit_pca(cache)[name]`, its logit contribution.

    `color` is "a", "b" or "answer"; by default "a", and "answer" for an embedding that is given. Edges
    run along b when colouring by b, and otherwise along a.
    """
    if color is None:
        color = "a" if embedding is None else "answer"
    return View(scene(graph, embedding, color, components), graph)
