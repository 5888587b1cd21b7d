"""Whether a cluster is organised by the inputs or by the answer, layer by layer (section 5, Figure 19)."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np
from jaxtyping import Float

from mechdihedral.analysis.analysis import Analysis, Layer, Options, Source
from mechdihedral.notes import Claim
from mechdihedral.probes.registry import Section, register
from mechdihedral.results.result import Table

Stage = Literal["preactivations", "logits"]

LEGEND = {
    "stage": "the cluster's preactivations, or its part of the logits",
    "inputs": "the part of its variance that each factor explains alone",
    "answer": "the part that the product explains",
    "organised_by": "whichever of the two is larger",
}


@dataclass(frozen=True, kw_only=True)
class Organisation:
    """What explains one cluster's variance, at one stage.

    Attributes:
        layer: Counted from 0.
        stage: The cluster's "preactivations", or its contribution to the "logits".
        irrep: The cluster's name.
        neurons: Its size.
        inputs: The share that is a function of one factor plus a function of another.
        answer: The share that is a function of the product.
        organised_by: Whichever of those is larger.
    """

    layer: int
    stage: Stage
    irrep: str
    neurons: int
    inputs: float
    answer: float
    organised_by: Literal["inputs", "answer"]


def _variance(means: Float[np.ndarray, "... element target"]) -> float:
    """The variance over the elements of some centred means, summed over every other axis."""
    return float(np.square(means).sum() / means.shape[-2])


def _organisation(layer: Layer, stage: Stage, name: str) -> Organisation:
    neurons = layer.members[name]
    if stage == "logits":
        moments = layer.post
        weights = layer.outgoing[neurons]
    else:
        moments = layer.pre
        weights = np.eye(len(neurons))
    total = moments.output_variance(neurons, weights) or 1.0
    inputs = _variance(moments.parts[..., neurons] @ weights) / total
    answer = _variance(moments.answer_part[:, neurons] @ weights) / total
    return Organisation(
        layer=layer.index,
        stage=stage,
        irrep=name,
        neurons=len(neurons),
        inputs=inputs,
        answer=answer,
        organised_by="inputs" if inputs > answer else "answer",
    )


def _lead(rows: list[Organisation], structured: bool) -> str:
    """For each layer and stage, how many of the clusters follow the answer. It holds if most do at one."""
    if not rows:
        return ""
    if not structured:
        return Claim("The neurons' purity is at chance in every layer, so the forced clusters can show nothing.")
    by_place = defaultdict(list)
    for row in rows:
        by_place[f"layer {row.layer}'s {row.stage}"].append(row.organised_by == "answer")
    counts = [f"{sum(follow)} of {len(follow)} in {place}" for place, follow in by_place.items()]
    if all(np.mean(follow) <= 0.5 for follow in by_place.values()):
        return Claim(f"At no stage do most clusters follow the answer more than the inputs: {'; '.join(counts)}.")
    return Claim(f"Clusters that follow the answer more than the inputs: {'; '.join(counts)}.", holds=True)


@register(
    per_layer=False,
    section=Section(
        heading="Inputs or answer", method="Whether each layer's clusters follow the inputs or their product."
    ),
)
def depth(source: Source, **options: Unpack[Options]) -> Table[Organisation]:
    """Whether each cluster follows the inputs or the answer, in every layer and in the logits.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        **options: See `Options`.

    Returns:
        A row for each cluster's preactivations and, in a layer that writes to the logits, for its part of them.

    Raises:
        InputError: If the source cannot be read, or has no neurons.

    Example:
        >>> import mechdihedral as md
        >>> rows = md.probes.depth(md.train("D18", progress=False)).rows
        >>> {row.organised_by for row in rows if row.stage == "preactivations"}
        {'inputs'}
    """
    analysis = Analysis.of(source, **options)
    layers = [analysis.layer(index) for index in range(analysis.model.n_layers)]
    rows = []
    for layer in layers:
        rows += [_organisation(layer, "preactivations", name) for name in layer.members]
        if layer.writes_logits:
            rows += [_organisation(layer, "logits", name) for name in layer.members]
    inherited = dict.fromkeys(note for layer in layers for note in layer.notes)
    title = f"Organisation by depth: {analysis.task}"
    lead = _lead(rows, any(layer.structured for layer in layers))
    return Table(title=title, notes=tuple(inherited), rows=tuple(rows), lead=lead, legend=LEGEND)
