"""How much of each partial product xᵢ⋯xₜ a linear map can read from the values at position t."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.linalg.lapack import dtrtri
from torch import Tensor, nn

from mechdihedral.core.matmul import gram, linear
from mechdihedral.groups import Group

FITTED_SHARE = 0.75  # of the words; the rest score the fit
RIDGE = 1e-3  # of a feature's mean variance
LEAST_VARIANCE = 1e-6  # of a basis function, below which it is a constant on these words


class Regression:
    """Ridge regression from one position's values, fitted on some words and scored on the others.

    Args:
        group: Whose irreps are read.
        values: For each word.
    """

    def __init__(self, group: Group, values: Float[Tensor, "word feature"]) -> None:
        self._basis = torch.from_numpy(group.basis).float()
        self._owner = torch.from_numpy(group.owner)
        self._irreps = len(group.irreps)
        self._fitted = int(FITTED_SHARE * len(values))
        centred = values - values[0]  # so that a constant becomes exactly 0
        centred -= centred[: self._fitted].mean(dim=0)
        self._inputs = centred[: self._fitted]
        covariance = gram(self._inputs).double()
        variances = covariance.diagonal()
        variances += RIDGE * variances[variances > 0].mean().nan_to_num(1)
        # Solving for the held-out words once serves every target. The factor's inverse is tame enough for float32.
        inverse, _ = dtrtri(np.linalg.cholesky(covariance.numpy()), lower=True)
        whitening = torch.from_numpy(inverse).float()
        self._held_out = linear(linear(centred[self._fitted :], whitening.T), whitening)

    def r2(self, elements: Int[Tensor, " word"]) -> Float[np.ndarray, " irrep"]:
        """For each irrep, the share of its entries' variance that is predicted. It is NaN where they are constant."""
        fitted, held_out = elements[: self._fitted], elements[self._fitted :]
        counts = fitted.bincount(minlength=len(self._basis))
        by_element = torch.from_numpy(fitted.short().numpy().argsort(kind="stable"))  # which is a radix sort
        sums = nn.functional.embedding_bag(by_element, self._inputs, counts.cumsum(0) - counts, mode="sum")
        predicted = linear(self._held_out, (self._basis.T @ sums).T)
        centred = self._basis - counts.float() @ self._basis / self._fitted
        error = self._by_irrep(predicted.sub_(centred.index_select(0, held_out)).square_().mean(dim=0))
        shares = held_out.bincount(minlength=len(self._basis)) / len(held_out)
        variance = self._by_irrep(shares @ centred.square())
        return torch.where(variance > LEAST_VARIANCE, 1 - error / variance, torch.nan).numpy()

    def _by_irrep(self, by_function: Float[Tensor, " element"]) -> Float[Tensor, " irrep"]:
        return torch.zeros(self._irreps).index_add_(0, self._owner, by_function)
