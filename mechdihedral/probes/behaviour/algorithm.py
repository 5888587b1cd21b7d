"""Algorithm 1 as a test: the logits that the recovered generators predict.

A cluster with mirror axis t gives class c the logit amplitude·F(a⁻¹·c·b⁻¹), where F(r^j) = cos(2πfj/n) and
F(s·r^j) = -cos(2π(fj/n - t/g)). So F is 1 on the answer's coset and -1 on the generator's. A cluster without an
axis gets its irrep's character, scaled to 1 at the identity.
"""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch
from jaxtyping import Float
from scipy.special import softmax
from scipy.stats import entropy

from mechdihedral.groups import Dihedral, Group
from mechdihedral.hooks import Reader, names
from mechdihedral.notes import Note, percent
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.graphs.diagnosis import Diagnosis, diagnoses
from mechdihedral.probes.registry import Columns, register
from mechdihedral.results import Table

Kernel = Float[np.ndarray, " element"]


@dataclass(frozen=True)
class Stage:
    """The prediction once this cluster is added to those before it."""

    irrep: str
    amplitude: float
    candidates: int  # the answers that tie for the highest logit
    effective: float  # exp of the softmax's entropy, which also shrinks for approximate cosets
    accuracy: float  # with ties broken at random
    margin: float
    explained: float  # of the variance of the real logits, centred over the classes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Algorithm(Table[Stage]):
    group: Group
    kernel: Kernel  # the sum of amplitude·F

    @property
    def accuracy(self) -> float:
        return self.rows[-1].accuracy if self.rows else 1 / self.group.order

    @property
    def explained(self) -> float:
        return self.rows[-1].explained if self.rows else 0.0

    def logits(self, a: Any, b: Any) -> Kernel:
        """The predicted logits of one input."""
        inverse_a, inverse_b = (self.group.inverse[self.group.element(each)] for each in (a, b))
        return self.kernel[self.group.table[self.group.table[inverse_a], inverse_b]]

    def details(self) -> dict[str, Any]:
        return {"accuracy": self.accuracy, "explained": self.explained}


def _shape(group: Group, name: str, found: Diagnosis) -> Kernel:
    irrep = group.irreps[name]
    shape = irrep.character / irrep.dimension
    if isinstance(group, Dihedral) and irrep.frequency and (found.axis is not None or found.parts):
        own = [] if found.axis is None else [(round(found.axis) if found.status == "full" else found.axis, 1)]
        axes, sizes = np.array(own or [(part.axis, part.size) for part in found.parts]).T
        turns = (group.remap(irrep.frequency)[group.n :, None] - axes) / group.modulus(irrep.frequency)
        shape[group.n :] = -np.cos(2 * np.pi * turns) @ sizes / sizes.sum()
    return shape


def _measured(reader: Reader) -> tuple[Kernel, float]:
    """The mean centred logit of the class a·x·b for each x, and the centred logits' mean square."""
    task, table = reader.task, torch.tensor(reader.task.group.table)
    kernel, square = np.zeros(task.order), 0.0
    for rows, (logits,) in reader.chunks([names.LOGITS]):
        logits, (a, b) = logits - logits.mean(1, keepdim=True), task.tokens[rows].T
        classes = table.T[:, table[a[:: task.order]]].transpose(0, 1).reshape(len(b), -1)
        kernel += logits.gather(1, classes.to(logits.device)).sum(0).cpu().numpy()
        square += float(logits.square().sum())
    return kernel / task.size, square / (task.size * task.order)


def _columns(analysis: Analysis, layer: int) -> Columns:
    return Columns(run={f"algorithm_{name}": value for name, value in algorithm(analysis).details().items()})


@register(needs=[needs.neurons, needs.pairs], per_layer=False, columns=_columns)
def algorithm(source: Source, *, layer: int = 0, **options: Unpack[Options]) -> Algorithm:
    """Add the clusters' predicted logits, coarsest first. Only each amplitude is fitted to the real logits."""
    analysis = Analysis.of(source, **options)
    group = analysis.group
    view, found = analysis.layer(layer), diagnoses(analysis, layer)
    (measured, square), kernel, stages = _measured(analysis.reader), np.zeros(group.order), []
    for name in sorted(found, key=lambda name: (group.classes(name).max(), -view.shares[name])):
        shape = _shape(group, name, found[name])
        amplitude = float(measured @ shape / (shape @ shape))
        kernel = kernel + amplitude * shape
        best = kernel >= kernel.max() - 1e-9 * np.abs(kernel).max()
        margin = float(kernel[group.identity] - np.delete(kernel, group.identity).max())
        scores = (float(np.exp(entropy(softmax(kernel)))), float(best[group.identity] / best.sum()), round(margin, 9))
        stages.append(Stage(name, amplitude, int(best.sum()), *scores, float(np.mean(kernel**2) / (square or 1))))
    verdicts = [f"Predicted accuracy {percent(s.accuracy)}; {s.explained:.1%} of the logits explained." for s in stages]
    notes = (*map(Note, verdicts[-1:]), *view.notes)
    return Algorithm(title=view.title("Algorithm 1"), notes=notes, rows=tuple(stages), group=group, kernel=kernel)
