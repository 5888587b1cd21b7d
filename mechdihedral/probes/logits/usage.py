"""Which irreps the logits use. It needs no neurons and no readout."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis import shuffles
from mechdihedral.analysis.analysis import Analysis
from mechdihedral.core import names
from mechdihedral.groups import Group
from mechdihedral.notes import Note

SAMPLED_LOGITS = 2**17  # inputs times classes: every input, up to 50 elements
LEAST_SAMPLED_INPUTS = 256
UNEVEN = 0.25  # of the logits' variance: this much must lie elsewhere than an even spread over the irreps would put it

EVEN_SPREAD = Note(
    "No structure in the logits: they are spread over every irrep, as a lookup table's are, and as noise is.", "caution"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Usage:
    """How the logits, as functions of the class, are spread over the irreps.

    Attributes:
        group: Whose elements the classes are.
        rows: The inputs that were read: the whole of a small table, and a fixed sample of a large one.
        shares: Each non-trivial irrep's part of their variance.
        least_share: The share from which an irrep counts as used.
    """

    group: Group
    rows: Int[Tensor, " input"]
    shares: dict[str, float]
    least_share: float

    @property
    def is_uneven(self) -> bool:
        """Whether some irreps stand out. A lookup table gives each one a share in proportion to its functions."""
        functions = shuffles.spans(self.group)
        excess = np.array(list(self.shares.values())) - functions / functions.sum()
        return bool(excess[excess > 0].sum() >= UNEVEN)

    @property
    def used(self) -> list[str]:
        """The irreps that hold at least `least_share`."""
        return [name for name, share in self.shares.items() if share >= self.least_share and share > 0]


def varying(logits: Float[np.ndarray, "input answer"]) -> Float[np.ndarray, "input answer"]:
    """Logits less each input's mean and each class's: the part that tells one input's answer from another's."""
    centred = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
    return centred - centred.mean(axis=0)


def usage(analysis: Analysis) -> Usage:
    """The irreps of a model's logits, measured once."""

    def measure() -> Usage:
        group = analysis.group
        inputs = max(SAMPLED_LOGITS // group.order, LEAST_SAMPLED_INPUTS)
        rows = torch.from_numpy(analysis.task.some_rows(inputs))
        logits = analysis.reader.read([names.LOGITS], rows)[0].cpu().numpy()
        coefficients = shuffles.transform(group, varying(logits).T)
        energies = shuffles.by_irrep(group, np.square(coefficients)).sum(axis=1)
        shares = energies / (energies.sum() or 1)
        return Usage(
            group=group,
            rows=rows,
            shares=dict(zip(list(group.irreps)[1:], shares.tolist(), strict=True)),
            least_share=analysis.options["min_share"],
        )

    return analysis.shared("logits' irreps", measure)


def is_structured(analysis: Analysis) -> bool:
    """Whether there is a sign of anything but a lookup table: irreps that stand out in the logits, or in a layer."""
    layers = map(analysis.layer, range(analysis.model.n_layers))
    return usage(analysis).is_uneven or any(layer.structured for layer in layers)


def coarsest_first(group: Group, shares: dict[str, float]) -> list[str]:
    """Some irreps, from the one that tells the fewest classes apart. Among equals the larger share comes first."""
    return sorted(shares, key=lambda name: (group.classes(name).max(), -shares[name]))
