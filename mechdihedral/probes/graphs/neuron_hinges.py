"""Each neuron's hinge: the direction in its irrep's space at which a's side meets b's, and the parts that share one.

The form is that of the ρ-sets of Wu, Jaburi, Drori and Gross, "Towards a unified and verified understanding of
group-operation networks".
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from einops import rearrange
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from mechdihedral.analysis.analysis import Layer
from mechdihedral.groups import Irrep
from mechdihedral.probes.graphs.hinge_elements import least_turn
from mechdihedral.probes.graphs.layout import oriented

# Angles are in radians between hinges. In D_n they are half of those between the neurons' A_sum.
ONE_HINGE = 0.0224  # a spread that needs no splitting; it is the paper's concentration of 0.999
PART_SPREAD = 0.071  # the widest part; it is a concentration of 0.99
LINK = 0.075  # two neurons this close are in one part
LINK_OF_TURN = 0.25  # or this share of the least turn if that is less: half the angle between neighbouring mirrors
PART_NEURONS = 3  # fewer cannot span a graph
PART_OF_CLUSTER = 0.1  # the smallest part, so that a lumpy continuum is not cut into crumbs
PARTS_COVER = 2 / 3  # of the cluster's neurons, or the parts do not describe it

Matrices = Float[np.ndarray, "member d d"]


def transform(irrep: Irrep, functions: Float[np.ndarray, "element member"]) -> Matrices:
    """The Fourier transform Σₓ u(x)·ρ(x) of each column u, scaled so that u's part in this irrep is x ↦ tr(Uᵀρ(x))."""
    entries = rearrange(irrep.matrices, "element row column -> element (row column)")
    sums = functions.T @ entries
    matrices = rearrange(sums, "member (row column) -> member row column", row=irrep.dimension)
    return matrices * irrep.weight / len(functions)


def _directions(matrices: Matrices) -> Float[np.ndarray, "member entry"]:
    """Matrices as unit vectors, or as zeros. For two hinges, the inner product is cos² of the angle between them."""
    flat = rearrange(matrices, "member row column -> member (row column)")
    lengths = np.linalg.norm(flat, axis=1, keepdims=True)
    return flat / np.where(lengths > 0, lengths, np.inf)


def _unit_trace(matrices: Matrices) -> Matrices:
    """Scaled to trace 1. A matrix of zeros favours no direction, and so becomes I/d."""
    dimension = matrices.shape[-1]
    padded = matrices + np.finfo(float).tiny * np.eye(dimension)
    traces = np.trace(padded, axis1=1, axis2=2)
    return padded / traces[:, None, None]


def top_vector(matrices: Float[np.ndarray, "*batch d d"]) -> Float[np.ndarray, "*batch d"]:
    """The top unit eigenvector of symmetric matrices, with its largest entry positive."""
    return oriented(np.linalg.eigh(matrices).eigenvectors[..., -1])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NeuronHinges:
    """Some neurons of one irrep ρ. A neuron with hinge q has u(a) = pᵀρ(a)q and w(b) = ±qᵀρ(b)s.

    Attributes:
        irrep: ρ.
        neurons: Their places in the layer.
        effect: How much each does downstream; every average is weighted by it.
        U: The a-part of each preactivation in this irrep, which is u(a) = tr(Uᵀρ(a)). With a hinge, U = p·qᵀ.
        W: The b-part likewise. With a hinge, W = ±q·sᵀ.
    """

    irrep: Irrep
    neurons: Int[np.ndarray, " member"]
    effect: Float[np.ndarray, " member"]
    U: Matrices
    W: Matrices

    @cached_property
    def M_a(self) -> Matrices:
        """UᵀU at trace 1: the hinge as a's side sees it, which is q·qᵀ if U has rank one."""
        return _unit_trace(self.U.mT @ self.U)

    @cached_property
    def M_b(self) -> Matrices:
        """WWᵀ at trace 1: the hinge as b's side sees it."""
        return _unit_trace(self.W @ self.W.mT)

    @cached_property
    def M(self) -> Matrices:
        """UᵀU + WWᵀ at trace 1: the hinge from both sides, so that a faint side adds little noise."""
        return _unit_trace(self.U.mT @ self.U + self.W @ self.W.mT)

    @cached_property
    def vectors(self) -> Float[np.ndarray, "member d"]:
        """Each neuron's hinge q, the top eigenvector of `M`.

        Its sign is arbitrary. In a complex or quaternionic irrep so is a whole rotation that commutes with ρ. `M`
        and qᵀρ(g)q depend on neither.
        """
        return top_vector(self.M)

    @cached_property
    def mean_matrix(self) -> Float[np.ndarray, "d d"]:
        """The mean of `M`, weighted by effect. It is symmetric, with trace 1."""
        return np.average(self.M, axis=0, weights=self.effect)

    def average(self, scores: Float[np.ndarray, " member"]) -> float:
        """The mean of one score a neuron, weighted by effect."""
        return float(np.average(scores, weights=self.effect))

    def cosine(self, left: Matrices, right: Matrices) -> float:
        """The mean cosine between each neuron's two matrices. It is 0 where either is zero."""
        return self.average(np.vecdot(_directions(left), _directions(right)).clip(-1, 1))

    @cached_property
    def agreement(self) -> float:
        """The mean cosine between `M_a` and `M_b`."""
        return self.cosine(self.M_a, self.M_b)

    @cached_property
    def null(self) -> float:
        """The mean agreement of M_a with ρ(g)·M_b·ρ(g)ᵀ. By Schur's lemma the mean of those is exactly I/d."""
        if self.irrep.weight == 1:  # I/d is the only hinge matrix
            return 1.0
        lengths = np.linalg.matrix_norm(self.M_a) * np.linalg.matrix_norm(self.M_b)
        return self.average(1 / (self.irrep.dimension * lengths))

    @property
    def spread(self) -> float:
        """The root mean square angle of the hinges from their mean, in each direction in which a hinge can move."""
        # The mean of M is blurred by the same spread, so the cosine is 1 - angle², like cos² of an angle.
        cosine = self.cosine(self.M, np.broadcast_to(self.mean_matrix, self.M.shape))
        free_directions = self.irrep.weight - 1
        return float(np.sqrt(max(1 - cosine, 0) / free_directions))

    def _select(self, chosen: Bool[np.ndarray, " member"]) -> "NeuronHinges":
        return replace(
            self, neurons=self.neurons[chosen], effect=self.effect[chosen], U=self.U[chosen], W=self.W[chosen]
        )

    def split(self) -> list["NeuronHinges"]:
        """The parts that chains of close hinges join, largest first. Strays are left out. A continuum has none."""
        if self.spread <= ONE_HINGE:
            return [self]
        directions = _directions(self.M)
        angles = np.arccos(np.sqrt(np.clip(directions @ directions.T, 0, 1)))
        link = min(LINK, LINK_OF_TURN * least_turn(self.irrep))
        _, labels = connected_components(angles < link, directed=False)
        fewest = max(PART_NEURONS, PART_OF_CLUSTER * len(labels))
        large = [self._select(labels == label) for label in np.flatnonzero(np.bincount(labels) >= fewest)]
        parts = [part for part in large if part.spread <= PART_SPREAD]
        if sum(len(part.neurons) for part in parts) < PARTS_COVER * len(labels):
            return []
        return sorted(parts, key=lambda part: (-len(part.neurons), part.neurons[0]))


def neuron_hinges(layer: Layer, cluster: str) -> NeuronHinges:
    """The hinge of each neuron of a cluster. In a longer product, a is the first factor and b the last."""
    irrep = layer.group.irreps[cluster]
    neurons = layer.members[cluster]
    U, W = (transform(irrep, layer.pre.parts[factor][:, neurons]) for factor in (0, -1))
    return NeuronHinges(irrep=irrep, neurons=neurons, effect=layer.effect[neurons], U=U, W=W)
