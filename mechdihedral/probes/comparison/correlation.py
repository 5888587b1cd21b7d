"""Canonical correlations between two models' activations, with the second model's inputs relabelled at will."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mechdihedral.probes.comparison.score import Score, scored
from mechdihedral.probes.comparison.symmetries import Renaming
from mechdihedral.tasks import Task

MOST_ROWS = 2048  # of the table; a larger one is sampled

Coordinates = Float[np.ndarray, "row _"]


def whiten(values: Float[np.ndarray, "row component"]) -> Float[np.ndarray, "row component"]:
    """Orthonormal columns that span the same space as the centred ones."""
    return np.linalg.qr(values - values.mean(axis=0, dtype=np.float64)).Q


def canonical_correlations(
    first: Float[np.ndarray, "row left"], second: Float[np.ndarray, "row right"]
) -> Float[np.ndarray, " _"]:
    """The correlations of the pairs of directions that CCA finds in two whitened sets, largest first.

    On whitened data CCA is a singular value decomposition of the cross-covariance. That is exact where correlations
    tie, as they do within an irrep, and where scikit-learn's iterative `CCA` would not converge.
    """
    return np.minimum(np.linalg.svdvals(first.T @ second), 1)


def correlation(
    task: Task, first: Coordinates, second: Coordinates, measured: Renaming, nulls: Sequence[Renaming]
) -> Score | None:
    """The mean canonical correlation with the second model's inputs relabelled as `measured`, against some `nulls`.

    A direction that only one side has counts as 0. It is None if a side has no direction at all.
    """
    fewer, more = sorted((first.shape[1], second.shape[1]))
    if fewer == 0:
        return None
    rows = task.some_rows(MOST_ROWS)
    a, b = np.divmod(rows, task.order)
    whitened = whiten(first[rows])
    means = []
    for new_a, new_b in (measured, *nulls):
        relabelled = second[new_a[a] * task.order + new_b[b]]
        means.append(canonical_correlations(whitened, whiten(relabelled)).sum() / more)
    return scored(means[0], means[1:])
