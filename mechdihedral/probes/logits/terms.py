"""What Algorithm 1 says that one irrep adds to the logits, fitted to the real ones."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis.analysis import Analysis, Layer
from mechdihedral.groups import Irrep
from mechdihedral.probes.graphs.neuron_hinges import neuron_hinges
from mechdihedral.probes.logits.logit_means import LogitMeans, logit_means

Kernel = Float[np.ndarray, " element"]  # a function of g = a⁻¹·c·b⁻¹

ISOTROPIC = 1e-6  # the distance from I/d within which a hinge matrix, measured in float32, favours no direction


@dataclass(frozen=True, kw_only=True, eq=False)
class IrrepTerms:
    """One irrep's terms. Those of different irreps are orthogonal, so each is fitted by itself.

    Attributes:
        irrep: ρ.
        has_cluster: Whether the hinge matrix M is the mean of a cluster's. Otherwise it is fitted to the logits.
        alpha: The coefficient of tr(M·ρ(g)).
        beta: That of the character χ(g). None where M is I/d or is fitted, since the hinge term then holds it.
        kernel: α·tr(M·ρ(g)) + β·χ(g).
        hinge_alone: The best fit without β.
        answer_map: The answer term, as a map from ρ's basis functions of a·b to those of c.
    """

    irrep: Irrep
    has_cluster: bool
    alpha: float
    beta: float | None
    kernel: Kernel
    hinge_alone: Kernel
    answer_map: Float[np.ndarray, "span span"]

    @property
    def hinge_numbers(self) -> int:
        """The free numbers in the hinge term: α and, without a cluster, those of M."""
        if self.has_cluster:
            return 1
        symmetric_parts = self.irrep.matrices + self.irrep.matrices.mT
        return int(np.linalg.matrix_rank(symmetric_parts.reshape(len(self.kernel), -1), rtol=ISOTROPIC))

    @property
    def answer_numbers(self) -> int:
        """The free numbers in `answer_map`, which leaves out the one or two that are functions of g."""
        class_functions = 2 if self.irrep.commutant == 2 else 1
        return self.answer_map.size - class_functions

    def answer_logits(self, answers: Int[np.ndarray, " row"]) -> Float[np.ndarray, "row element"]:
        """The answer term, on inputs with these products."""
        basis = self.irrep.basis
        return basis[answers] @ self.answer_map @ basis.T


def _coefficient(target: Kernel, shape: Kernel) -> float:
    """The multiple of `shape` that is nearest to `target`."""
    return float(target @ shape / (shape @ shape))


def fit_terms(irrep: Irrep, means: LogitMeans, matrix: Float[np.ndarray, "d d"] | None = None) -> IrrepTerms:
    """An irrep's terms with a cluster's hinge `matrix` or, without one, with the symmetric M that fits best."""
    dimension = irrep.dimension
    if matrix is None:
        # The functions tr(M·ρ(g)) for symmetric M are those of ρ that give g and g⁻¹ the same value.
        in_irrep = irrep.project(means.by_gap)
        hinge_alone = (in_irrep + in_irrep[means.group.inverse]) / 2
    else:
        hinge = np.einsum("ij,gji->g", matrix, irrep.matrices)
        hinge_alone = _coefficient(means.by_gap, hinge) * hinge
    alpha = float(hinge_alone[means.group.identity])  # since M has trace 1
    beta = None
    kernel = hinge_alone
    if matrix is not None and np.linalg.norm(matrix - np.eye(dimension) / dimension) > ISOTROPIC:
        beyond_character = hinge - irrep.character / dimension  # orthogonal to the character
        alpha = _coefficient(means.by_gap, beyond_character)
        beta = _coefficient(means.by_gap, irrep.character) - alpha / dimension
        kernel = alpha * hinge + beta * irrep.character
    return IrrepTerms(
        irrep=irrep,
        has_cluster=matrix is not None,
        alpha=alpha,
        beta=beta,
        kernel=kernel,
        hinge_alone=hinge_alone,
        answer_map=irrep.basis.T @ means.asymmetry @ irrep.basis / means.asymmetry.size,
    )


def cluster_terms(analysis: Analysis, layer: Layer) -> dict[str, IrrepTerms]:
    """The terms of each cluster of a layer, in a product of two."""

    def fit(name: str) -> IrrepTerms:
        return fit_terms(analysis.group.irreps[name], logit_means(analysis), neuron_hinges(layer, name).mean_matrix)

    return layer.shared("terms", lambda: {name: fit(name) for name in layer.members})
