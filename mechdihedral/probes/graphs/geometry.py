"""The geometric tests of a cluster's embedding, and their controls (section 5)."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from mechdihedral.groups import Group, PolygonGroup
from mechdihedral.probes.graphs import cycles
from mechdihedral.probes.graphs.pca import Embedding
from mechdihedral.probes.graphs.separation import separation
from mechdihedral.probes.spectral.sinusoids import step_of
from mechdihedral.tasks import seeded

Moves = dict[str, tuple[int, Int[np.ndarray, " coset"]]]


@dataclass(frozen=True)
class Geometry:
    """None is "not applicable": cosets of one point are separate by construction, and any three points cycle."""

    coset_score: float | None = None  # s_cluster
    disjointness: float | None = None
    radius: float | None = None
    relative_radius: float | None = None
    trace_rho: float | None = None
    crossings: float | None = None
    closure: float | None = None


def measure_geometry(embedding: Embedding, moves: Moves, *, shuffled: bool = False) -> Geometry:
    """With `shuffled`, the control: points dealt to cosets at random, and vertices to labels."""
    points, group = embedding.by_coset(), embedding.task.group
    members, components = points.shape[2:]
    vertices, random = embedding.vertices(), seeded(0, "control")

    def dealt(array: np.ndarray) -> np.ndarray:
        flat = array.reshape(-1, components)
        return flat.take(random.permutation(len(flat)), axis=0).reshape(array.shape) if shuffled else array

    scores = separation(dealt(points).reshape(-1, members, components)) if members > 1 else {}
    frequency = group.irreps[embedding.irrep].frequency
    if isinstance(group, PolygonGroup) and frequency:
        vertices, modulus = dealt(vertices), group.modulus(frequency)
        scores["closure"] = cycles.closure(vertices, list(moves.values()), modulus)
        if modulus > 3:
            scores |= cycles.traces(vertices, modulus, group.step(frequency))
    return Geometry(**scores)


def moves_of(group: Group, irrep: str, candidates: tuple[int, ...]) -> Moves:
    """Each generator's permutation of the cosets: a is multiplied on the right, and b on the left."""
    if not isinstance(group, PolygonGroup):
        return {}
    classes, step = group.classes(irrep), step_of(group, irrep)
    firsts = np.unique(classes, return_index=True)[1]
    if step is None:
        return {f"{name} flip": (factor, np.array([1, 0])) for factor, name in enumerate("ab")}
    generators = {"rotation": step} | ({"reflection": group.n + candidates[0]} if candidates else {})
    return {
        f"{name} {kind}": (factor, classes[table[firsts, element]])
        for factor, (name, table) in enumerate(zip("ab", (group.table, group.table.T), strict=True))
        for kind, element in generators.items()
    }
