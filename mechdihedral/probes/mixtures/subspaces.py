"""The angles between two clusters' subspaces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mechdihedral.analysis.analysis import Layer
from mechdihedral.probes.comparison.score import scored
from mechdihedral.probes.graphs.pca import principal_axes
from mechdihedral.probes.mixtures.overlaps import ClusterPair, Layers
from mechdihedral.tasks import seeded

SPANNED = 0.95  # of a cluster's variance; a healthy dihedral cluster needs its four components for it, and no more
FLIPS = 200  # so that the least p is 1/201
ROUNDING = 1e-9  # of an alignment; relative, since two clusters with few neurons in common have a tiny one

Basis = Float[np.ndarray, "neuron _"]


@dataclass(frozen=True, kw_only=True)
class Angles(ClusterPair):
    """How two clusters lie to each other among the layer's preactivations.

    A cluster's subspace is spanned by the principal axes of its neurons on its own group's inputs. It does not
    depend on how the elements are labelled, so two groups that use one graph have the same subspace. Two
    different graphs can also lie in one subspace.

    Attributes:
        degrees: The principal angles, rising. There is one for each dimension of the smaller subspace.
        alignment: The mean of their squared cosines: 1 if one subspace lies in the other, and 0 if they are orthogonal.
        null: Its mean when each neuron's sign is flipped at random in one cluster. That keeps which neurons are
            shared, and how strongly, so what lies above it is a likeness in their weights.
        p: The share of those flips that align as well or better.
    """

    degrees: tuple[float, ...]
    alignment: float
    null: float
    p: float


def _basis(layer: Layer, irrep: str) -> Basis:
    """Orthonormal columns that span a cluster's subspace. They are zero outside the cluster."""
    variances, axes = principal_axes(layer.pre.covariance, layer.members[irrep])
    rank = np.searchsorted(np.cumsum(variances) / variances.sum(), SPANNED) + 1
    return axes[:, :rank]


def _between(pair: ClusterPair, one: Basis, other: Basis, random: np.random.Generator) -> Angles:
    common = one.any(axis=1) & other.any(axis=1)
    one = one[common]
    other = other[common]
    cosines = np.linalg.svd(one.T @ other, compute_uv=False).clip(0, 1)
    alignment = float(np.mean(cosines**2))
    signs = random.choice([-1, 1], (FLIPS, len(one)))
    products = np.einsum("fn,ni,nj->fij", signs, one, other)
    flipped = np.square(products).sum(axis=(1, 2)) / len(cosines)
    score = scored(alignment, flipped, tie=ROUNDING * alignment)
    assert score.p is not None
    return Angles(
        first=pair.first,
        first_irrep=pair.first_irrep,
        second=pair.second,
        second_irrep=pair.second_irrep,
        degrees=tuple(np.degrees(np.arccos(cosines)).tolist()),
        alignment=alignment,
        null=score.null,
        p=score.p,
    )


def angles(layers: Layers, pairs: Sequence[ClusterPair], seed: int) -> list[Angles]:
    """The angles of some pairs of clusters."""
    bases = {(name, irrep): _basis(layer, irrep) for name, layer in layers.items() for irrep in layer.members}
    random = seeded(seed, "signs")
    return [
        _between(pair, bases[pair.first, pair.first_irrep], bases[pair.second, pair.second_irrep], random)
        for pair in pairs
    ]
