"""From a layer's clusters to their graphs over the inputs: generators, parts, vertices and edges."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from mechdihedral.analysis.analysis import Layer
from mechdihedral.groups import Group, Irrep
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.probes.graphs.diagnosis import Diagnosis, Status, diagnose, without_phases
from mechdihedral.probes.graphs.graph import CayleyGraph
from mechdihedral.probes.graphs.hinge_elements import Hinge, generators_of
from mechdihedral.probes.graphs.hinges import ClusterHinges, HingePart, cluster_hinges
from mechdihedral.probes.graphs.layout import FACTORS, Layout, Side, members_of, placed
from mechdihedral.probes.graphs.pca import COMPONENTS, Embedding, Wanted, embed
from mechdihedral.probes.graphs.phases import phases_of
from mechdihedral.probes.graphs.voting import reflections
from mechdihedral.probes.spectral.sinusoids import step_of

# The generators multiply where the factors meet: x to x·g along a, and y to g·y along b. An inverse swaps the side.
PRODUCT_SIDES: tuple[Side, Side] = ("right", "left")
QUOTIENT_SIDES: dict[Status, tuple[Side, Side]] = {
    "right_quotient": ("right", "right"),
    "left_quotient": ("left", "left"),
}


def _several(hinges: ClusterHinges | None) -> tuple[HingePart, ...]:
    """The parts that get graphs of their own."""
    return hinges.parts if hinges is not None and hinges.arrangement == "several" else ()


def _hinge_vector(irrep: Irrep, hinges: ClusterHinges | None, hinge: HingePart | None) -> Hinge | None:
    if hinges is not None and hinges.arrangement == "not_applicable":  # every direction is alike
        return np.eye(irrep.dimension)[0]
    return None if hinge is None else hinge.vector


def _generators(group: Group, irrep: Irrep, found: Diagnosis, hinge: Hinge | None) -> tuple[int, ...]:
    """The paper's r^d and s·r^k in a plane of D_n or C_n, and elsewhere the hinge's."""
    only_the_hinge_tells = found.status == "unconcentrated" and not found.candidates and hinge is not None
    if isinstance(group, PolygonGroup) and irrep.frequency and not only_the_hinge_tells:
        return group.step(irrep.frequency), *(group.n + candidate for candidate in found.candidates)
    return () if hinge is None else generators_of(group, irrep, hinge)


def _layouts(
    layer: Layer, neurons: Int[np.ndarray, " member"], embedding: Embedding, generators: tuple[int, ...], status: Status
) -> Iterator[Layout]:
    """The graph along a and along b, in the principal components of the neurons' means given that factor."""
    irrep = layer.group.irreps[embedding.irrep]
    for factor, classes in enumerate((embedding.classes, embedding.classes_b)):
        given_coset = layer.pre.parts[factor][:, neurons][members_of(classes)].mean(axis=1)
        vertices, explained = placed(given_coset, given_coset, irrep.dimension)
        yield Layout(
            group=layer.group,
            irrep=irrep,
            of=FACTORS[factor],
            names=tuple(layer.group.names),
            classes=classes,
            vertices=vertices,
            explained=explained,
            generators=generators,
            side=QUOTIENT_SIDES.get(status, PRODUCT_SIDES)[factor],
        )


def _graph(layer: Layer, embedding: Embedding, parts: tuple[CayleyGraph, ...] = (), number: int = 0) -> CayleyGraph:
    """A cluster's graph, with those of its `parts`; or the graph of its part `number`, counted from 1."""
    group = layer.group
    name = embedding.irrep
    irrep = group.irreps[name]
    is_pair = layer.task.length == 2
    hinges = cluster_hinges(layer).get(name)
    part = _several(hinges)[number - 1] if number else None
    hinge = hinges.parts[0] if hinges is not None and hinges.arrangement == "one" else part
    neurons = layer.members[name] if part is None else part.neurons
    vector = _hinge_vector(irrep, hinges, hinge)
    if hinge is not None and not isinstance(group, PolygonGroup):  # D_n keeps the paper's 2g cosets
        embedding = replace(embedding, subgroup=np.array([group.element(each) for each in hinge.fixing]))

    phases = phases_of(layer, name, neurons) if is_pair else None
    found = diagnose(phases, is_part=number > 0, is_split=bool(parts)) if phases else without_phases(layer, name)
    generators = _generators(group, irrep, found, vector) if is_pair else ()
    votes = reflections(layer, embedding, found) if part is None and found.status in ("full", "tie") else None
    dispute = [votes.caution(name)] if votes is not None and votes.disputed else []

    # A part's few neurons stretch its polygons, so that only a whole cluster's are expected to be rigid.
    is_rigid = isinstance(group, PolygonGroup) and part is None
    return CayleyGraph(
        title=layer.title(f"Cayley graph {name}, part {number}" if number else f"Cayley graph {name}"),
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
    wanted = []
    for name, neurons in layer.members.items():
        spanned = 2 * layer.group.irreps[name].dimension  # by one hinge, along a and along b
        of_parts = [part.neurons for part in _several(cluster_hinges(layer).get(name))]
        wanted += [Wanted(name, each, max(spanned, COMPONENTS)) for each in (neurons, *of_parts)]
    embeddings = embed(layer, wanted)  # in one pass, and not in one each
    graphs = {}
    for name in layer.members:
        whole, *own = (embedding for embedding in embeddings if embedding.irrep == name)
        parts = tuple(_graph(layer, embedding, number=number) for number, embedding in enumerate(own, start=1))
        graphs[name] = _graph(layer, whole, parts)
    return graphs


def cluster_graphs(layer: Layer) -> dict[str, CayleyGraph]:
    """The graph of each of a layer's clusters."""
    return dict(layer.shared("graphs", lambda: _graphs(layer)))
