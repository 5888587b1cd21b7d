"""From a layer's clusters to their graphs over the inputs: generators, parts, vertices and edges."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from mechdihedral.analysis.analysis import Layer
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes.graphs.diagnosis import Status, diagnose, without_phases
from mechdihedral.probes.graphs.graph import CayleyGraph
from mechdihedral.probes.graphs.hinge_elements import generators_of
from mechdihedral.probes.graphs.hinges import HingePart, cluster_hinges
from mechdihedral.probes.graphs.layout import FACTORS, Layout, Side, lay_out
from mechdihedral.probes.graphs.pca import COMPONENTS, Embedding, Wanted, embed
from mechdihedral.probes.graphs.phases import cluster_phases
from mechdihedral.probes.graphs.voting import reflections
from mechdihedral.probes.spectral.sinusoids import step_of

# The generators multiply where the factors meet: x to x·g along a, and y to g·y along b. An inverse swaps the side.
PRODUCT_SIDES: tuple[Side, Side] = ("right", "left")
QUOTIENT_SIDES: dict[Status, tuple[Side, Side]] = {
    "right_quotient": ("right", "right"),
    "left_quotient": ("left", "left"),
}


def _layouts(
    layer: Layer, neurons: Int[np.ndarray, " member"], embedding: Embedding, generators: tuple[int, ...], status: Status
) -> Iterator[Layout]:
    """The graph along a and along b, in the principal components of the neurons' means given that factor."""
    irrep = layer.group.irreps[embedding.irrep]
    sides = QUOTIENT_SIDES.get(status, PRODUCT_SIDES)
    for factor, classes in enumerate((embedding.classes, embedding.classes_b)):
        means = layer.pre.parts[factor][:, neurons]
        yield lay_out(layer.group, irrep, means, classes, of=FACTORS[factor], generators=generators, side=sides[factor])


def _graph(
    layer: Layer, title: str, embedding: Embedding, part: HingePart | None = None, parts: tuple[CayleyGraph, ...] = ()
) -> CayleyGraph:
    """The graph of one `part` of a cluster; or of a whole cluster, with those of its `parts`."""
    group = layer.group
    name = embedding.irrep
    irrep = group.irreps[name]
    is_pair = layer.task.length == 2
    hinges = cluster_hinges(layer).get(name)
    hinge = hinges.parts[0] if hinges is not None and hinges.arrangement == "one" else part
    neurons = layer.members[name] if part is None else part.neurons
    vector = None if hinge is None else hinge.vector
    if irrep.weight == 1:  # every direction is alike
        vector = np.eye(irrep.dimension)[0]
    if hinge is not None and not isinstance(group, PolygonGroup):  # D_n keeps the paper's 2g cosets
        embedding = replace(embedding, subgroup=np.array([group.element(each) for each in hinge.fixing]))

    phases = cluster_phases(layer).get(name)
    if phases is None or not is_pair:
        found = without_phases(layer, name)
    else:
        found = diagnose(phases.of_neurons(neurons), is_part=part is not None, is_split=bool(parts))
    only_the_hinge_tells = found.status == "unconcentrated" and not found.candidates
    named = None if only_the_hinge_tells else found.candidates
    generators = generators_of(group, irrep, vector, named) if is_pair else ()
    votes = reflections(layer, embedding, found) if part is None and found.status in ("full", "tie") else None
    dispute = [votes.caution(name)] if votes is not None and votes.disputed else []

    # A part's few neurons stretch its polygons, so that only a whole cluster's are expected to be rigid.
    is_rigid = isinstance(group, PolygonGroup) and part is None
    return CayleyGraph(
        title=layer.title(title),
        notes=(*dispute, *layer.notes),
        irrep=name,
        neurons=neurons,
        share=layer.shares[name] * (1 if part is None else part.weight),
        r2=float(layer.r2[neurons].mean()),
        r2_null=float(layer.r2_null[neurons].mean()),
        step=step_of(group, name),
        generators=tuple(group.names[generator] for generator in generators),
        hinges=hinges,
        hinge=hinge,
        parts=parts,
        disputed=bool(dispute),
        embedding=embedding,
        _diagnosis=found,
        _layouts=tuple(_layouts(layer, neurons, embedding, generators, found.status)) if is_pair else (),
        _orbit_of=None if is_rigid else vector,
        _structured=layer.structured,
    )


def _graphs(layer: Layer) -> dict[str, CayleyGraph]:
    split = {name: each.parts for name, each in cluster_hinges(layer).items() if each.arrangement == "several"}
    wanted = []
    for name, neurons in layer.members.items():
        spanned = 2 * layer.group.irreps[name].dimension  # by one hinge, along a and along b
        of_parts = [part.neurons for part in split.get(name, ())]
        wanted += [Wanted(name, each, max(spanned, COMPONENTS)) for each in (*of_parts, neurons)]
    embeddings = iter(embed(layer, wanted))  # in one pass, and not in one each
    graphs = {}
    for name in layer.members:
        title = f"Cayley graph {name}"
        numbered = enumerate(split.get(name, ()), start=1)
        parts = tuple(_graph(layer, f"{title}, part {number}", next(embeddings), part) for number, part in numbered)
        graphs[name] = _graph(layer, title, next(embeddings), parts=parts)
    return graphs


def cluster_graphs(layer: Layer) -> dict[str, CayleyGraph]:
    """The graph of each of a layer's clusters."""
    return dict(layer.shared("graphs", lambda: _graphs(layer)))
