"""Whether a cluster is organised by the inputs or by the answer, layer by layer (section 5, Figure 19)."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.notes import Note
from mechdihedral.probes.core.analysis import Analysis, Options, Source
from mechdihedral.probes.core.moments import Moments
from mechdihedral.probes.registry import register
from mechdihedral.results import Table


@dataclass(frozen=True)
class Organisation:
    layer: int
    stage: str
    irrep: str
    neurons: int
    inputs: float  # the share of the variance that is a function of one factor plus a function of another
    answer: float  # the share that is a function of the product
    organised_by: str


def _shares(moments: Moments, neurons: Int[np.ndarray, " member"], weights: Float[np.ndarray, "member _"]) -> Any:
    total = moments.output_variance(neurons, weights) or 1.0
    parts = (moments.parts[..., neurons], moments.answer_part[:, neurons])
    return [float(np.square(part @ weights).sum() / part.shape[-2] / total) for part in parts]


@register(per_layer=False)
def depth(source: Source, **options: Unpack[Options]) -> Table[Organisation]:
    """For each cluster's preactivations, and the last layer's logit contributions: what explains their variance."""
    analysis = Analysis.of(source, **options)
    views, rows = [analysis.layer(layer) for layer in range(analysis.model.n_layers)], []
    for view in views:
        for stage in ("preactivations", "logits")[: 1 + view.writes_logits]:
            for name, neurons in view.members.items():
                logits = stage == "logits"
                weights = view.outgoing[neurons] if logits else np.eye(len(neurons))
                inputs, answer = _shares(view.post if logits else view.pre, neurons, weights)
                verdict = "inputs" if inputs > answer else "answer"
                rows.append(Organisation(view.index, stage, name, len(neurons), inputs, answer, verdict))
    notes: tuple[Note, ...] = (
        Note("inputs, answer: the share of variance explained by each factor alone, and by the product."),
    )
    notes += tuple(dict.fromkeys(note for view in views for note in view.notes))
    return Table(title=f"Organisation by depth: {analysis.task}", notes=notes, rows=tuple(rows))
