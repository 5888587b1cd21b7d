"""Which irreps the logits use. It needs no neurons and no readout."""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.analysis import shuffles
from mechdihedral.analysis.analysis import Analysis
from mechdihedral.core import names
from mechdihedral.groups import Group
from mechdihedral.notes import Note
from mechdihedral.tasks import Task

SAMPLED_LOGITS = 2**17  # inputs times classes: every input, up to 50 elements
LEAST_SAMPLED_INPUTS = 256
UNEVEN = 0.25  # of the logits' variance: this much must lie elsewhere than an even spread over the irreps would put it

EVEN_SPREAD = Note(
    "No structure in the logits: they are spread over every irrep, as a lookup table's are, and as noise is.", "caution"
)


def sampled_rows(task: Task) -> Int[Tensor, " input"]:
    """The inputs on which the logits' variance is taken: the whole of a small table, and a fixed sample of others."""
    inputs = max(SAMPLED_LOGITS // task.order, LEAST_SAMPLED_INPUTS)
    return torch.from_numpy(task.some_rows(inputs))


def varying(logits: Float[np.ndarray, "input answer"]) -> Float[np.ndarray, "input answer"]:
    """Logits less each input's mean and each class's: the part that tells one input's answer from another's."""
    centred = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
    return centred - centred.mean(axis=0)


def logit_shares(analysis: Analysis) -> dict[str, float]:
    """Each non-trivial irrep's part of the variance of the logits, as functions of the class. It is measured once."""

    def measure() -> dict[str, float]:
        group = analysis.group
        (logits,) = analysis.reader.read([names.LOGITS], sampled_rows(analysis.task))
        coefficients = shuffles.transform(group, varying(logits.cpu().numpy()).T)
        energies = shuffles.by_irrep(group, np.square(coefficients).sum(axis=1, keepdims=True))[:, 0]
        shares = energies / (energies.sum() or 1)
        return dict(zip(list(group.irreps)[1:], shares.tolist(), strict=True))

    return analysis.shared("logits' irreps", measure)


def used_irreps(analysis: Analysis) -> dict[str, float]:
    """The `logit_shares` that reach `min_share`."""
    least = analysis.options["min_share"]
    return {name: share for name, share in logit_shares(analysis).items() if share >= least and share > 0}


def is_structured(analysis: Analysis) -> bool:
    """Whether there is a sign of anything but a lookup table: irreps that stand out in the logits, or in a layer."""
    functions = shuffles.spans(analysis.group)  # a lookup table gives each irrep a share in proportion to these
    excess = np.array(list(logit_shares(analysis).values())) - functions / functions.sum()
    layers = map(analysis.layer, range(analysis.model.n_layers))
    return bool(excess[excess > 0].sum() >= UNEVEN) or any(layer.structured for layer in layers)


def coarsest_first(group: Group, shares: dict[str, float]) -> list[str]:
    """Some irreps, from the one that tells the fewest classes apart. Among equals the larger share comes first."""
    return sorted(shares, key=lambda name: (group.classes(name).max(), -shares[name]))
