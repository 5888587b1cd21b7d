"""Activations averaged by label: a function on the group, with each irrep's energy and test."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis import shuffles
from mechdihedral.analysis.signal import ROUNDING, Signal
from mechdihedral.analysis.significance import LEVEL, corrected, standing_out
from mechdihedral.errors import InputError, NotFinite
from mechdihedral.groups import Cyclic, Group
from mechdihedral.tasks import seeded

MOST_BATCHES = 128
FEWEST_BATCHES = 11  # whose signs can be flipped in over 999 ways
SUMS = 2**24  # numbers that one hook's batches may hold, where they are more than the fewest
FOR_ORDER = 0.1  # of the level, in a cyclic group: kept for the test that neighbours lie close
SMALL_GROUP = 8  # up to this order, even a pure irrep can be matched by over 5% of the shuffles


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassMeans:
    """The mean of some activations for each label. Every class counts alike, whatever its size.

    Arrays by irrep cover the non-trivial irreps, in the group's order.

    Attributes:
        group: Whose elements the labels are.
        counts: The number of samples in each class.
        mean: Of the class means.
        means: The class means, less `mean`.
        variance: Of the samples, summed over the features.
        explained: The part of that which follows the label, less what sampling noise gives. None where no class has
            two independent samples, since the two cannot then be told apart.
        noise: The irreps' energies as sampling noise alone would give them; None with too few independent samples.
    """

    group: Group
    counts: Int[np.ndarray, " element"]
    mean: Float[np.ndarray, " feature"]
    means: Float[np.ndarray, "element feature"]
    variance: float
    explained: float | None
    noise: Float[np.ndarray, "draw irrep"] | None

    @cached_property
    def signal(self) -> Signal:
        """Their Fourier analysis, as a function of one element."""
        return Signal(self.group, self.means[None], draws=shuffles.DRAWS)

    @property
    def coefficients(self) -> Float[np.ndarray, "function feature"]:
        """Of each column of `group.basis` but the constant."""
        return self.signal.coefficients[0]

    @cached_property
    def energy(self) -> Float[np.ndarray, " irrep"]:
        """The variance of the class means that lies in each irrep."""
        return self.signal.first[0].sum(axis=1)

    @cached_property
    def p(self) -> Float[np.ndarray, " irrep"]:
        """Each irrep's p-value, corrected for their number.

        It is the larger of two. The irrep must stand out from the others, as it would not among arbitrary class means,
        and it must exceed the sampling noise.
        """
        if not self.energy.any():
            return np.ones(len(self.energy))
        if self.noise is None:
            return self._standing_out()
        draws = np.vstack([self.energy, self.noise]) / self.energy.sum()
        above_noise = corrected((draws - draws.mean(axis=0)) / np.maximum(draws.std(axis=0), np.sqrt(ROUNDING)))
        return np.maximum(above_noise, self._standing_out()) if len(self.energy) > 1 else above_noise

    def _standing_out(self) -> Float[np.ndarray, " irrep"]:
        if self.noise is not None and self.group.order <= SMALL_GROUP:
            p = standing_out(self.energy, partial(shuffles.turned, self.group, self.coefficients))
        else:
            p = self.signal.p
        if not isinstance(self.group, Cyclic):
            return p
        # The share of 2D_1 in a short line is no rarer than in arbitrary means of rank one, but its order is.
        p = np.minimum(p / (1 - FOR_ORDER), 1)
        strongest = int(self.energy.argmax())
        if self.signal.irreps[strongest].frequency == 1:
            p[strongest] = min(p[strongest], shuffles.as_short_a_path(self.means) / FOR_ORDER)
        return p

    @cached_property
    def leading(self) -> tuple[str, ...]:
        """The irreps that pass their test, strongest first."""
        names = list(self.group.irreps)[1:]
        return tuple(names[place] for place in np.argsort(-self.energy, kind="stable") if self.p[place] <= LEVEL)


class ClassSums:
    """Collects `ClassMeans` from chunks of samples, in memory that does not grow with their number.

    The samples are dealt into independent batches, whose sums show how much of the class means is sampling noise.

    Args:
        group: Whose elements the labels are.
        labels: Each sample's element. Every element has a sample.
        together: Numbers from 0 that are equal for samples that are not independent; None if all are.
        name: What the values are called in an error.
    """

    def __init__(
        self, group: Group, labels: Int[np.ndarray, " sample"], together: Int[np.ndarray, " sample"] | None, name: str
    ) -> None:
        self.group = group
        self.labels = labels
        self.together = together
        self.name = name
        self._units = len(labels) if together is None else int(together.max()) + 1
        self._seen = 0
        self._squares = 0.0

    def _begin(self, first: Float[Tensor, " feature"]) -> None:
        order = self.group.order
        batches = min(int(np.clip(SUMS // (order * len(first)), FEWEST_BATCHES, MOST_BATCHES)), self._units)
        dealt = seeded(0, "batches").permutation(self._units)
        if self.together is None:  # class by class, so that the batches hold each about equally
            by_class = np.lexsort((dealt, self.labels))
            turns = np.argsort(by_class)
        else:
            turns = dealt[self.together]
        self._cells = torch.from_numpy(turns % batches * order + self.labels)
        self._shift = first.clone()  # makes a constant exactly 0, and keeps a variance accurate under a large bias
        self._sums = torch.from_numpy(np.zeros((batches * order, len(first))))  # NumPy's zeros are the quicker

    def add(self, chunk: Float[Tensor, "sample ..."]) -> None:
        """Take in the next samples. Further axes are flattened into features.

        Raises:
            NotFinite: If a value is NaN or infinite.
        """
        values = chunk.detach().cpu().reshape(len(chunk), -1).to(torch.float64, copy=True)
        if not values.sum().isfinite():
            sample = self._seen + int(values.sum(dim=1).isfinite().logical_not().nonzero()[0])
            raise NotFinite(f"Sample {sample} of {self.name} holds NaN or infinite values; leave such samples out.")
        if not self._seen:
            self._begin(values[0])
        values -= self._shift
        self._sums.index_add_(0, self._cells[self._seen : self._seen + len(values)], values)
        self._squares += float(values.flatten() @ values.flatten())
        self._seen += len(values)

    def finish(self) -> ClassMeans:
        """The class means of all the samples.

        Raises:
            InputError: If there were fewer samples than labels.
        """
        if self._seen != len(self.labels):
            raise InputError(f"There are {len(self.labels)} labels for the {self._seen} samples of {self.name}.")
        sums = self._sums.numpy().reshape(-1, self.group.order, len(self._shift))
        sizes = np.bincount(self._cells.numpy(), minlength=len(self._sums)).reshape(sums.shape[:2])
        counts = sizes.sum(axis=0)
        overall = sums.sum(axis=(0, 1)) / self._seen
        for batch, size in zip(sums, sizes, strict=True):
            batch -= np.outer(size, overall)
        means = sums.sum(axis=0) / counts[:, None]
        total = max(self._squares - self._seen * float(overall @ overall), 0)
        centre = self._shift.numpy() + overall
        rounding = ROUNDING * (total / self._seen + float(centre @ centre))
        if means.var(axis=0).sum() <= rounding:
            means = np.zeros_like(means)
        is_repeated = self._seen > self.group.order and len(sums) >= FEWEST_BATCHES
        return ClassMeans(
            group=self.group,
            counts=counts,
            mean=centre + means.mean(axis=0),
            means=means - means.mean(axis=0),
            variance=total / self._seen,
            explained=self._explained(sums, sizes, means, total),
            noise=self._flipped(sums, counts) if is_repeated else None,
        )

    def _explained(
        self,
        sums: Float[np.ndarray, "batch element feature"],
        sizes: Int[np.ndarray, "batch element"],
        means: Float[np.ndarray, "element feature"],
        total: float,
    ) -> float | None:
        """The sum of squares between the classes, less its noise, over the `total` (Kelley's ε²)."""
        order = self.group.order
        counts = sizes.sum(axis=0)
        between = float(counts @ np.square(means).sum(axis=1))
        is_split = sizes.max(axis=0) < counts
        if not is_split.any():
            return None
        if self.together is None:
            noise = (total - between) * (order - 1) / (self._seen - order)
        else:  # from how the batches disagree, apart from a shift of all their classes
            disagreement = np.zeros(order)
            for batch, size in zip(sums, sizes, strict=True):
                errors = batch - size[:, None] * means
                shift = errors.sum(axis=0) / self._seen
                disagreement += counts * np.square(errors / counts[:, None] - shift).sum(axis=1)
            freedom = 1 - np.square(sizes / counts).sum(axis=0)
            noise = order * float(np.mean(disagreement[is_split] / freedom[is_split]))
        return float(np.clip((between - noise) / total, 0, 1)) if total else 0.0

    def _flipped(
        self, sums: Float[np.ndarray, "batch element feature"], counts: Int[np.ndarray, " element"]
    ) -> Float[np.ndarray, "draw irrep"]:
        """The energies with each batch's sign drawn at random, which keeps the noise and cancels the signal.

        It does what permuting the labels would, for sequences of any lengths, and takes no further pass.
        """
        signs = seeded(0, "flips").choice([-1.0, 1.0], size=(shuffles.DRAWS, len(sums)))
        for batch in sums:
            batch[1:] = shuffles.transform(self.group, batch / counts[:, None])
        energies = []
        for block in np.split(sums[:, 1:], shuffles.spans(self.group).cumsum()[:-1], axis=1):
            coefficients = block.reshape(len(sums), -1)
            energies.append(np.sum(signs @ (coefficients @ coefficients.T) * signs, axis=1))
        lost_by_centring = self._units / (self._units - 1)
        return np.stack(energies, axis=1) * lost_by_centring
