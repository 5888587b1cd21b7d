"""One input's logits, split by cluster (Figure 7)."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.groups import Element
from mechdihedral.hooks import names
from mechdihedral.probes.analysis import Analysis, Layer, Options, Source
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
    votes: dict[str, Int[np.ndarray, " _"]]  # for each cluster, the coset on which its row is highest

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

        votes = self.votes | {REST: [], "total": [self.prediction]}
        return [
            {"row": name, "at the answer": row[self.answer], "highest": row.max(), "votes for": listed(votes[name])}
            for name, row in (self.rows | {"total": self.logits}).items()
        ]

    def details(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "answer": self.answer, "prediction": self.prediction, "votes": self.votes}


def activations_and_logits(view: Layer, rows: slice) -> tuple[Float[np.ndarray, "row _"], Float[np.ndarray, "row _"]]:
    """The activations as the readout weighs them, which is after any LayerNorm's scale, and the logits."""
    scale = [view.readout.scale] if view.readout.scale else []
    post, logits, *divisor = view.reader.read([names.post(view.index), names.LOGITS, *scale], rows)
    return (post / divisor[0] if divisor else post).cpu().double().numpy(), logits.cpu().double().numpy()


def decompose(
    source: Source, a: Element, b: Element, *more: Element, layer: int = -1, **options: Unpack[Options]
) -> Decomposition:
    """Each cluster's H·W (equation 10) for the input a·b, given by indices or names."""
    analysis = Analysis.of(source, **options)
    task, group = analysis.task, analysis.group
    tokens = task.encode(a, b, *more)
    view, row = analysis.layer(layer), int(task.rows(tokens))
    view.require_logits("decompose")
    (post,), (logits,) = activations_and_logits(view, slice(row, row + 1))
    weights = view.readout.weights.cpu().double().numpy()
    rows = {name: post[neurons] @ weights[neurons] for name, neurons in view.members.items()}
    rest = {
        "dead neurons": post[~view.live] @ weights[~view.live],
        "unassigned neurons": post[view.unassigned] @ weights[view.unassigned],
        "biases and direct path": logits - post @ weights,
    }
    classes = {name: group.classes(name) for name in rows}
    inputs, answer = tuple(tokens[0].tolist()), int(task.labels[row])
    verdict = "" if logits.argmax() == answer else f", but the model answers {group.names[logits.argmax()]}"
    return Decomposition(
        title=f"{task.name}: {' · '.join(group.names[each] for each in inputs)} = {group.names[answer]}{verdict}",
        notes=view.notes,
        elements=group.names,
        inputs=inputs,
        answer=answer,
        logits=logits,
        rows=rows | {REST: np.sum(list(rest.values()), axis=0)},
        rest=rest,
        votes={name: np.flatnonzero(each == np.bincount(each, rows[name]).argmax()) for name, each in classes.items()},
    )
