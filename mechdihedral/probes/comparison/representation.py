"""What `compare` reads from one model."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis.analysis import Analysis
from mechdihedral.analysis.moments import measure
from mechdihedral.core import names
from mechdihedral.notes import Note, cautions
from mechdihedral.probes.comparison.correlation import Coordinates
from mechdihedral.probes.comparison.symmetries import IrrepHinge
from mechdihedral.probes.graphs.hinges import cluster_hinges
from mechdihedral.probes.graphs.pca import principal_axes, project
from mechdihedral.probes.spectral.spectrum import spectrum

MOST_COMPONENTS = 128
# A principal component counts from this fraction of the largest one's variance.
LAYER_COMPONENT = 0.01  # low, since one cluster can be much fainter than another
CLUSTER_COMPONENT = 0.1  # high, to leave out the other irreps that a cluster's neurons carry


@dataclass(frozen=True, kw_only=True, eq=False)
class Representation:
    """One layer of a model, or the logits of a model without neurons.

    Attributes:
        shares: Those of the irreps that it learned.
        hinges: For each cluster that has parts, and whose irrep is of real type, the hinge of the largest.
        whole: Every input's principal coordinates.
        clusters: The same for each cluster.
        notes: What must be said wherever it is shown.
    """

    shares: dict[str, float]
    hinges: dict[str, IrrepHinge]
    whole: Coordinates
    clusters: dict[str, Coordinates]
    notes: tuple[Note, ...]


def representation(analysis: Analysis, layer: int) -> Representation:
    """Measure one model, in one state."""
    with analysis.measuring():
        return _of_neurons(analysis, layer) if analysis.model.n_layers else _of_logits(analysis)


def _directions(
    covariance: Float[np.ndarray, "feature feature"], features: Int[np.ndarray, " _"], least: float
) -> Float[np.ndarray, "feature _"]:
    """The principal directions of some features whose variance is over `least` of the largest."""
    variances, axes = principal_axes(covariance, features)
    return axes[:, variances > least * variances.max(initial=0)][:, :MOST_COMPONENTS]


def _of_neurons(analysis: Analysis, layer: int) -> Representation:
    measured = analysis.layer(layer)
    pre = measured.pre
    directions = [_directions(pre.covariance, np.flatnonzero(measured.live), LAYER_COMPONENT)]
    directions += [_directions(pre.covariance, neurons, CLUSTER_COMPONENT) for neurons in measured.members.values()]
    whole, *clusters = project(analysis.reader, names.pre(measured.index), measured.position, pre.mean, directions)
    largest_hinges = {}
    for name, cluster in cluster_hinges(measured).items():
        irrep = analysis.group.irreps[name]
        if cluster.parts and irrep.dimension > 1 and irrep.commutant == 1:
            largest_hinges[name] = IrrepHinge(name, max(cluster.parts, key=lambda part: part.weight).vector)
    return Representation(
        shares={name: measured.shares[name] for name in measured.members},
        hinges=largest_hinges,
        whole=whole,
        clusters=dict(zip(measured.members, clusters, strict=True)),
        notes=tuple(cautions(measured.notes)),
    )


def _of_logits(analysis: Analysis) -> Representation:
    energy = spectrum(analysis, "logits")
    (moments,) = measure(analysis.reader, [names.LOGITS])
    order = analysis.group.order
    centring = np.eye(order) - 1 / order  # a shift of every logit changes nothing
    covariance = centring @ moments.covariance @ centring
    directions = _directions(covariance, np.arange(order), LAYER_COMPONENT)
    (whole,) = project(analysis.reader, names.LOGITS, -1, moments.mean, [directions])
    return Representation(
        shares={name: energy[name].share for name in energy.leading},
        hinges={},
        whole=whole,
        clusters={},
        notes=(Note("It has no neurons, so its logits are compared."), *cautions(analysis.reader.notes)),
    )
