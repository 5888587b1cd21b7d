"""One input's logits, split by cluster (Figure 7)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mechdihedral.groups import Element
from mechdihedral.hooks import Readout, names
from mechdihedral.notes import Note
from mechdihedral.probes import needs
from mechdihedral.probes.core.analysis import Analysis, Layer, Options, Source
from mechdihedral.probes.registry import register
from mechdihedral.results import Result, Row

REST = "rest"
LISTED = 6  # elements of a vote that are printed
FAVOURED = 0.5  # of a row's highest coset: the half maximum, so that the mark is the peak at its usual width
ROUNDING = 1e-5  # of a row's size; a smaller difference between cosets is float32's

Logits = Float[np.ndarray, " answer"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decomposition(Result):
    """One input's logits as a sum of rows.

    Attributes:
        model: The model's name.
        elements: The names of the classes.
        inputs: The factors.
        answer: Their product.
        logits: The model's output.
        rows: A vector for each cluster and one for the "rest". They add up to `logits`.
        rest: The parts of `rows["rest"]`.
        marks: For each cluster, whether its row favours each class; see `favoured`.
    """

    model: str
    elements: tuple[str, ...]
    inputs: tuple[int, ...]
    answer: int
    logits: Logits
    rows: dict[str, Logits]
    rest: dict[str, Logits]
    marks: dict[str, Bool[np.ndarray, " answer"]]

    @cached_property
    def votes(self) -> dict[str, Int[np.ndarray, " _"]]:
        """For each cluster, the elements that its row favours: a coset, or an approximate coset."""
        return {name: np.flatnonzero(mark) for name, mark in self.marks.items()}

    @property
    def misses(self) -> tuple[str, ...]:
        """The clusters whose vote leaves out the right answer."""
        return tuple(name for name, mark in self.marks.items() if not mark[self.answer])

    @property
    def prediction(self) -> int:
        """The class with the highest logit."""
        return int(self.logits.argmax())

    def records(self) -> list[Row]:
        """A row for each class, with each part of its logit."""
        columns = self.rows | {"total": self.logits}
        return [
            {"element": element} | {name: values[index] for name, values in columns.items()}
            for index, element in enumerate(self.elements)
        ]

    def shown(self) -> list[Row]:
        """A row for each cluster, the rest and the total."""
        votes = {name: members.tolist() for name, members in self.votes.items()}
        votes["total"] = [self.prediction]
        return [
            {
                "row": name,
                "at the answer": row[self.answer],
                "highest": row.max(),
                "votes for": self._listed(votes[name]) if name in votes else None,
                "holds the answer": self.answer in votes[name] if name in votes else None,
            }
            for name, row in (self.rows | {"total": self.logits}).items()
        ]

    def _listed(self, members: list[int]) -> str:
        listed = ", ".join(self.elements[member] for member in members[:LISTED]) or "nothing"
        return f"{listed}, … ({len(members)})" if len(members) > LISTED else listed

    def details(self) -> Row:
        """The input, the prediction and the votes."""
        return {
            "model": self.model,
            "inputs": self.inputs,
            "answer": self.answer,
            "prediction": self.prediction,
            "votes": self.votes,
            "misses": self.misses,
        }


def favoured(
    rows: Float[np.ndarray, "row answer"], usual: Logits, cosets: Int[np.ndarray, " answer"]
) -> Bool[np.ndarray, "row answer"]:
    """The classes that a cluster votes for, on each of some inputs.

    A row is compared with the cluster's mean row, since a one-dimensional cluster can signal by staying silent. The
    difference is averaged within each coset and centred over them, and the cosets above half of its maximum are
    marked. A row that does not tell the cosets apart marks nothing.

    Args:
        rows: The cluster's logit contributions.
        usual: Their mean over the whole table.
        cosets: Each class's coset, numbered from 0.

    Returns:
        A mask that is a union of whole cosets.
    """
    members = np.argsort(cosets, kind="stable").reshape(cosets.max() + 1, -1)
    by_coset = (rows - usual)[:, members].mean(axis=2)
    by_coset -= by_coset.mean(axis=1, keepdims=True)
    rounding = ROUNDING * (np.abs(rows).max(axis=1, keepdims=True) + np.abs(usual).max())
    bar = FAVOURED * by_coset.max(axis=1, keepdims=True) + rounding
    return (by_coset > bar)[:, cosets]


def _read(view: Layer, readout: Readout, rows: slice | Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The activations as the readout sees them, after any LayerNorm's scale, and the logits."""
    scale = [readout.scale] if readout.scale else []
    values = view.reader.read([names.post(view.index), names.LOGITS, *scale], rows)
    post, logits, *divisor = (each.cpu().double().numpy() for each in values)
    return post / divisor[0] if divisor else post, logits


def _mean_activation(view: Layer, readout: Readout) -> Float[np.ndarray, " neuron"]:
    if readout.scale is None:
        return view.post.mean
    chunks = view.reader.chunks([names.post(view.index), readout.scale])
    sums = [(post / scale).sum(0).cpu().double().numpy() for _, (post, scale) in chunks]
    return np.sum(sums, axis=0) / view.task.size


def decompose_rows(view: Layer, rows: Int[Tensor, " row"]) -> Iterator[Decomposition]:
    """The decompositions of some rows of the table, for a layer that writes to the logits."""
    readout = view.require_logits("decompose")
    task = view.task
    weights = readout.weights.cpu().double().numpy()
    post, logits = _read(view, readout, rows)
    mean_post = view.shared("mean activation", lambda: _mean_activation(view, readout))

    parts = {}
    marks = {}
    for name, neurons in view.members.items():
        parts[name] = post[:, neurons] @ weights[neurons]
        usual = mean_post[neurons] @ weights[neurons]
        marks[name] = favoured(parts[name], usual, view.group.classes(name))
    rest = {
        "dead neurons": post[:, ~view.live] @ weights[~view.live],
        "unassigned neurons": post[:, view.unassigned] @ weights[view.unassigned],
        "biases and direct path": logits - post @ weights,
    }
    parts[REST] = np.sum(list(rest.values()), axis=0)

    for place, (inputs, answer) in enumerate(zip(task.tokens[rows].tolist(), task.labels[rows].tolist(), strict=True)):
        missing = [name for name, mark in marks.items() if not mark[place, answer]]
        yield Decomposition(
            title=_title(view, inputs, answer, int(logits[place].argmax())),
            notes=(*(Note(f"The vote of {name} leaves out the right answer.") for name in missing), *view.notes),
            model=view.reader.title,
            elements=view.group.names,
            inputs=tuple(inputs),
            answer=answer,
            logits=logits[place],
            rows={name: part[place] for name, part in parts.items()},
            rest={name: part[place] for name, part in rest.items()},
            marks={name: mark[place] for name, mark in marks.items()},
        )


def _title(view: Layer, inputs: list[int], answer: int, prediction: int) -> str:
    elements = view.group.names
    product = " · ".join(elements[factor] for factor in inputs)
    verdict = "" if prediction == answer else f", but the model answers {elements[prediction]}"
    return f"{view.task.name}: {product} = {elements[answer]}{verdict}"


@register(needs=[needs.logits], per_layer=False)
def decompose(
    source: Source, a: Element, b: Element, *more: Element, layer: int = -1, **options: Unpack[Options]
) -> Decomposition:
    """One input's logits as each cluster's H·W (equation 10) and the rest, with what each cluster votes for.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        a: The first factor, as an index or a name such as "sr^3".
        b: The second.
        *more: The others, in a longer product.
        layer: The layer whose neurons write to the logits.
        **options: See `Options`.

    Returns:
        The rows and votes, which `viz.decomposition` draws as Figure 7.

    Raises:
        InputError: If a factor is no element, or the neurons' part of the logits is not known.

    Example:
        >>> import mechdihedral as md
        >>> parts = md.probes.decompose(md.train("D10", progress=False), "r^2", "sr^3")
        >>> parts.elements[parts.answer]
        'sr'
        >>> all(parts.answer in members for members in parts.votes.values())
        True
    """
    analysis = Analysis.of(source, **options)
    rows = analysis.task.rows(analysis.task.encode(a, b, *more))
    return next(decompose_rows(analysis.layer(layer), rows))
