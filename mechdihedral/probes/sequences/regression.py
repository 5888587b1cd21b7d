"""How much of each partial product xᵢ⋯xₜ a linear map can read from the values at position t."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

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
        # Solving for the held-out words once serves every target.
        held_out = centred[self._fitted :].T.double()
        self._held_out = torch.cholesky_solve(held_out, torch.linalg.cholesky(covariance)).T.float().contiguous()

    def r2(self, elements: Int[Tensor, " word"]) -> Float[np.ndarray, " irrep"]:
        """For each irrep, the share of its entries' variance that is predicted. It is NaN where they are constant."""
        fitted = elements[: self._fitted]
        mean = self._basis[fitted].mean(dim=0)
        sums = self._inputs.new_zeros(len(self._basis), self._inputs.shape[1]).index_add_(0, fitted, self._inputs)
        predicted = linear(self._held_out, sums.T @ self._basis)
        actual = self._basis[elements[self._fitted :]] - mean
        error = self._by_irrep((actual - predicted).square().mean(dim=0))
        variance = self._by_irrep(actual.square().mean(dim=0))
        return torch.where(variance > LEAST_VARIANCE, 1 - error / variance, torch.nan).numpy()

    def _by_irrep(self, by_function: Float[Tensor, " element"]) -> Float[Tensor, " irrep"]:
        return torch.zeros(self._irreps).index_add_(0, self._owner, by_function)
