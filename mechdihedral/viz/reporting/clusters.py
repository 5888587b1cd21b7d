"""Each cluster's pictures in the report. The browser draws them, which is far quicker than matplotlib."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

from mechdihedral import glossary
from mechdihedral.notes import counted
from mechdihedral.probes import CayleyGraph, CayleyGraphs, Embeddings, LabelGraph, Neuron, Survey
from mechdihedral.viz.scenes.dial import dial_scene
from mechdihedral.viz.scenes.factors import factor_scenes, label_scene
from mechdihedral.viz.scenes.joint import Menu, follows_factors, joint_menu, usual_colouring
from mechdihedral.viz.scenes.neuron import grid_url, part_scene
from mechdihedral.viz.scenes.scene import PANEL_INCHES, Scene

MAX_CLUSTERS = 16  # that get pictures, over all layers
THUMBNAIL_DOT = 3.0  # the largest dot of a joint PCA in a small picture, in points

Graph = CayleyGraph | LabelGraph


class ClusterSection:
    """One cluster. One of the smallest may have no pictures.

    Attributes:
        graph: What was measured.
        size: Its neurons and its share, in words.
        description: Its irrep and its shape, in sentences.
        thumbnail: Its one picture in the report's opening.
        scenes: Its graph along each factor and its dial, or its graph over the answer.
        joint: The joint PCA of each space.
        neurons: Its strongest neurons, each with the image of its preactivations, and its two parts.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.size = _size(graph)
        self.description = describe(graph)
        self.thumbnail: Scene | None = None
        self.scenes: list[Scene] = []
        self.joint: dict[str, Menu] = {}
        self.neurons: list[tuple[Neuron, str, list[Scene]]] = []

    def draw(self, survey: Survey) -> None:
        """Add its pictures. An irrep over the answer may have no cluster, and so no joint PCA or neurons."""
        graph = self.graph
        self.scenes = _scenes(graph)
        clusters: Mapping[str, CayleyGraph] = survey.find("cayley", CayleyGraphs, graph.layer) or {}
        if (cluster := graph if isinstance(graph, CayleyGraph) else clusters.get(graph.irrep)) is not None:
            logits = survey.find("logit-pca", Embeddings, graph.layer)
            embeddings = [cluster.embedding] if logits is None else [cluster.embedding, logits[graph.irrep]]
            self.joint = {each.space: joint_menu(cluster, each, usual_colouring(cluster)) for each in embeddings}
            strongest = survey.neurons[cluster.layer].get(graph.irrep, [])
            self.neurons = [(each, grid_url(each), [part_scene(each, 0), part_scene(each, 1)]) for each in strongest]
        self.thumbnail = _bare(graph, self.scenes[0]) if self.scenes else _small(next(iter(self.joint.values())))


def describe(graph: Graph) -> str:
    """What a graph's irrep is, and what shape it gives to the group."""
    return f"{graph.irrep} is {glossary.irrep(graph.group, graph.irrep)}. {graph.headline()}"


def _bare(graph: Graph, scene: Scene) -> Scene:
    """A graph's first scene, with only the words that keep it from misleading."""
    dimension = graph.group.irreps[graph.irrep].dimension
    if isinstance(graph, LabelGraph):
        sentences = []
        is_shadow = graph.dimensions > min(dimension, 3)
        dimension = graph.dimensions
    else:
        sentences = [f"{scene.title}."] if graph.parts else []
        is_shadow = dimension > 3
    if is_shadow:
        sentences.append(f"A shadow of {dimension} dimensions.")
    unnamed = [replace(lines, label="") for lines in scene.lines]
    return replace(scene, title="", caption=" ".join(sentences), lines=unnamed)


def _small(menu: Menu) -> Scene:
    """A joint PCA without its edges, axes and legend."""
    joint = menu.scene
    sizes = joint.sizes.clip(max=THUMBNAIL_DOT)
    caption = f"A dot is an input, coloured by its {menu.chosen}."
    return replace(joint, title="", caption=caption, sizes=sizes, keys={}, lines=[], labels=[], inches=PANEL_INCHES)


def _size(graph: Graph) -> str:
    neurons = counted(len(graph.neurons), "neuron") if len(graph.neurons) else "no neurons of its own"
    over = "Over the answer: " if isinstance(graph, LabelGraph) else ""
    return f"{over}{neurons}, share {graph.share:.0%}"


def _scenes(graph: Graph) -> list[Scene]:
    if isinstance(graph, LabelGraph):
        return [label_scene(graph, "By answer")]
    if not follows_factors(graph):
        return []
    if graph.hinges is None or graph.hinges.arrangement == "not_applicable":
        return factor_scenes(graph)
    return [*factor_scenes(graph), dial_scene(graph.hinges)]


def cluster_sections(survey: Survey) -> list[list[ClusterSection]]:
    """For each layer, its clusters, or its irreps over the answer, largest first. Only the largest are drawn."""
    by_share = partial(sorted, key=lambda section: section.graph.share, reverse=True)
    layers = [by_share(map(ClusterSection, graphs.values())) for graphs in survey.summary.layers]
    for section in by_share(chain(*layers))[:MAX_CLUSTERS]:
        section.draw(survey)
    return layers
