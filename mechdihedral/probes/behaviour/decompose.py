"""One input's logits, split by cluster (Figure 7)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from mechdihedral.groups import Element
from mechdihedral.hooks import names
from mechdihedral.probes.core.analysis import Analysis, Layer, Options, Source
from mechdihedral.results import Result

REST = "rest"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decomposition(Result):
    """`rows` holds a vector for each cluster and one for the rest, and they add up to `logits`."""

    elements: tuple[str, ...]  # the names of the classes
    inputs: tuple[int, ...]
    answer: int
    logits: Float[np.ndarray, " answer"]
    rows: dict[str, Float[np.ndarray, " answer"]]
    rest: dict[str, Float[np.ndarray, " answer"]]  # the parts of rows["rest"]
    cosets: dict[str, Int[np.ndarray, " answer"]]  # for each cluster, each element's coset

    @property
    def votes(self) -> dict[str, Int[np.ndarray, " _"]]:
        """For each cluster, the elements of the coset on which its row is highest."""
        return {n: np.flatnonzero(c == np.bincount(c, self.rows[n]).argmax()) for n, c in self.cosets.items()}

    @property
    def prediction(self) -> int:
        return int(self.logits.argmax())

    def records(self) -> list[dict[str, Any]]:
        return [
            {"element": name, **{row: values[index] for row, values in self.rows.items()}, "total": self.logits[index]}
            for index, name in enumerate(self.elements)
        ]

    def shown(self) -> list[dict[str, Any]]:
        def listed(members: Any) -> str:
            return ", ".join(self.elements[m] for m in members[:6]) + f", … ({len(members)})" * (len(members) > 6)

        votes: dict[str, Any] = self.votes | {REST: [], "total": [self.prediction]}
        return [
            {"row": name, "at the answer": row[self.answer], "highest": row.max(), "votes for": listed(votes[name])}
            for name, row in (self.rows | {"total": self.logits}).items()
        ]

    def details(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "answer": self.answer, "prediction": self.prediction, "votes": self.votes}


def decompose_rows(view: Layer, rows: Int[Tensor, " row"]) -> Iterator[Decomposition]:
    """The decompositions of some rows of the table."""
    view.require_logits("decompose")
    task, group, scale = view.task, view.group, [view.readout.scale] if view.readout.scale else []
    values = view.reader.read([names.post(view.index), names.LOGITS, *scale], rows)
    post, logits, *divisor = (each.cpu().double().numpy() for each in values)
    post, weights = post / divisor[0] if divisor else post, view.readout.weights.cpu().double().numpy()
    clusters = {name: post[:, neurons] @ weights[neurons] for name, neurons in view.members.items()}
    rest = {
        "dead neurons": post[:, ~view.live] @ weights[~view.live],
        "unassigned neurons": post[:, view.unassigned] @ weights[view.unassigned],
        "biases and direct path": logits - post @ weights,
    }
    parts, cosets = (
        clusters | {REST: np.sum(list(rest.values()), axis=0)},
        {name: group.classes(name) for name in clusters},
    )
    for i, (inputs, answer) in enumerate(zip(task.tokens[rows].tolist(), task.labels[rows].tolist(), strict=True)):
        verdict = "" if logits[i].argmax() == answer else f", but the model answers {group.names[logits[i].argmax()]}"
        yield Decomposition(
            title=f"{task.name}: {' · '.join(group.names[each] for each in inputs)} = {group.names[answer]}{verdict}",
            notes=view.notes,
            elements=group.names,
            inputs=tuple(inputs),
            answer=answer,
            logits=logits[i],
            rows={name: part[i] for name, part in parts.items()},
            rest={name: part[i] for name, part in rest.items()},
            cosets=cosets,
        )


def decompose(
    source: Source, a: Element, b: Element, *more: Element, layer: int = -1, **options: Unpack[Options]
) -> Decomposition:
    """Each cluster's H·W (equation 10) for the input a·b, given by indices or names."""
    analysis = Analysis.of(source, **options)
    rows = analysis.task.rows(analysis.task.encode(a, b, *more))
    return next(decompose_rows(analysis.layer(layer), rows))
