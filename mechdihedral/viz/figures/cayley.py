"""A cluster's Cayley graph: in each factor's own components, and in the paper's joint PCA (Figure 3)."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from mechdihedral._util import files
from mechdihedral.errors import InputError, require_choice
from mechdihedral.notes import Note
from mechdihedral.probes import CayleyGraph, Embedding, LabelGraph, LabelGraphs
from mechdihedral.viz.canvas import PRINT_FORMATS, Figure, suffix_of
from mechdihedral.viz.page import Page, render
from mechdihedral.viz.scenes.colouring import Colouring
from mechdihedral.viz.scenes.factors import factor_scenes, label_scene
from mechdihedral.viz.scenes.joint import Components, Menu, check, follows_factors, joint_menu, usual_colouring
from mechdihedral.viz.scenes.scene import Scene
from mechdihedral.viz.scenes.still import draw_scenes

FIRST_THREE = (0, 1, 2)
MOST_GRAPHS = 9  # of some class means, in one picture


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Drawing:
    """A page that rotates, in a notebook or saved as HTML; a still picture when saved as PNG, SVG or PDF.

    Attributes:
        title: What it shows.
        notes: Those of the graph.
        reading: How the labels are to be read, where the task is not the group's own product.
        factors: The graph in each factor's own components, or over the label. There are none beside a joint PCA alone.
        joint: The joint PCA, in each colouring. Class means have none.
    """

    title: str
    notes: tuple[Note, ...]
    reading: tuple[Note, ...] = ()
    factors: list[Scene] = field(default_factory=list)
    joint: Menu | None = None

    def page(self) -> Page:
        """The factors' graphs, and under them the joint PCA with a menu of colourings."""
        height = 1200 if self.factors and self.joint else 740
        return render("scene.html", height=height, title=self.title, notes=self.notes, drawing=self)

    def still(self) -> Figure:
        """The picture for print: the factors' graphs if it has them, and otherwise the joint PCA."""
        scenes = self.factors if self.factors or self.joint is None else [self.joint.scene]
        return draw_scenes(". ".join([self.title, *self.reading]), self.notes, scenes)

    def save(self, path: files.PathLike) -> Path:
        """Write the page or the still, by the end of the file's name, and give the path."""
        if suffix_of(path, ("html", *PRINT_FORMATS)) == "html":
            return self.page().save(path)
        return self.still().save(path)

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


def joint_pca(
    graph: CayleyGraph,
    embedding: Embedding | None = None,
    *,
    color: Colouring | None = None,
    components: Components = FIRST_THREE,
) -> Drawing:
    """Draw every input in three principal components of a cluster, with its generators' edges: the paper's Figure 3.

    Args:
        graph: One entry of `probes.cayley`, or one of its `parts`.
        embedding: By default the graph's preactivations. `probes.logit_pca(cache)[name]` gives its logit
            contribution.
        color: Colour each input by the coset of "a", "b" or the "answer". The default is "a", but "answer" for a
            given embedding and for neurons that do not follow the factors, as in a deeper layer. Edges run along b
            when colouring by b, and otherwise along a.
        components: Which three, counted from 0.

    Returns:
        A drawing that rotates on screen, and saves as a page or a still.

    Raises:
        InputError: If the embedding is of another cluster or model, or a component does not exist.
    """
    if not isinstance(graph, CayleyGraph):
        raise InputError("The joint PCA is of one cluster over the inputs, as in probes.cayley(model)[name].")
    if color is None:
        color = usual_colouring(graph) if embedding is None else "answer"
    require_choice("colouring", color, get_args(Colouring))
    embedding = embedding or graph.embedding
    check(graph, embedding, components)
    return Drawing(
        title=graph.title,
        notes=graph.notes,
        reading=tuple(note for note in embedding.task.notes if not note.is_caution),
        joint=joint_menu(graph, embedding, color, components),
    )


def _of_class_means(found: LabelGraph | LabelGraphs) -> Drawing:
    graphs = [found] if isinstance(found, LabelGraph) else list(found.values())
    if not graphs:
        raise InputError("No irrep stands out in these class means, so there is no graph to draw.")
    largest = sorted(graphs, key=lambda graph: graph.share, reverse=True)[:MOST_GRAPHS]
    title = found.title if len(graphs) <= MOST_GRAPHS else f"{found.title}; the {MOST_GRAPHS} largest of {len(graphs)}"
    scenes = [label_scene(graph, f"{graph.irrep}, share {graph.share:.0%}") for graph in largest]
    return Drawing(title=title, notes=found.notes, factors=scenes)


def cayley(
    graph: CayleyGraph | LabelGraph | LabelGraphs,
    embedding: Embedding | None = None,
    *,
    color: Colouring | None = None,
    components: Components | None = None,
) -> Drawing:
    """Draw a cluster's Cayley graph in each factor's own components.

    A plane gives the labelled graph along a, that along b, and the two nested. Three dimensions give polyhedra, and
    more give their shadows. A cluster with several hinges gives each one's graph along a.

    With any argument but `graph`, it draws `joint_pca` instead. So it does where the factors' graphs would hold under
    a third of the variance, as in a deeper layer, and in a product of more than two.

    A graph over the answer or over labels is one picture, and the whole result of such a probe gives one for each.

    Args:
        graph: One entry of `probes.cayley`, or one of its `parts`; or all the graphs of some class means.
        embedding: See `joint_pca`.
        color: Likewise.
        components: Likewise.

    Returns:
        A drawing that saves as a still, or as a page on which the joint PCA and any polyhedra rotate.

    Raises:
        InputError: As `joint_pca` does.

    Example:
        >>> import mechdihedral as md
        >>> graph, *_ = md.probes.cayley(md.train("D10", progress=False)).values()
        >>> md.viz.cayley(graph).save("graph.pdf").name
        'graph.pdf'
    """
    wants_joint = any(argument is not None for argument in (embedding, color, components))
    if isinstance(graph, LabelGraph | LabelGraphs):
        if wants_joint:
            raise InputError("A graph of class means has no joint PCA, so leave out embedding, color and components.")
        return _of_class_means(graph)
    joint = joint_pca(graph, embedding, color=color, components=FIRST_THREE if components is None else components)
    if wants_joint or not follows_factors(graph):
        return joint
    return replace(joint, factors=factor_scenes(graph))
