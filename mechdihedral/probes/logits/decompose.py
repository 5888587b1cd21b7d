"""One input's logits, split by cluster or by irrep (Figure 7)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
from jaxtyping import Float, Int

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.groups import Element
from mechdihedral.notes import Claim, Note
from mechdihedral.probes.logits.contributions import NO_EVIDENCE, Contributions, contributions
from mechdihedral.probes.logits.splits import RESTS, By
from mechdihedral.probes.registry import Plot, register
from mechdihedral.results.result import Result, Row

LISTED = 6  # elements of a vote that are printed
MEANINGS = {
    "at the answer": "what it adds to the right answer's logit",
    "highest": "the most that it adds to any logit",
    "votes for": "the elements that it raises most above its own average",
    "holds answer": "whether the right answer is among them",
    "left": "how many elements are in this vote and in every one above it",
}

Logits = Float[np.ndarray, " answer"]
Elements = Int[np.ndarray, " _"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Decomposition(Result):
    """One input's logits as a sum of rows. Those that tell the fewest classes apart come first.

    Attributes:
        model: The model's name.
        misses: The rows whose vote leaves out the right answer.
        parts: The same numbers as a batch of one input, which is the form that the pages take.
    """

    model: str
    misses: tuple[str, ...]
    parts: Contributions

    @property
    def by(self) -> By:
        """Whether a row is a "cluster" or an "irrep"."""
        return self.parts.by

    @property
    def elements(self) -> tuple[str, ...]:
        """The names of the classes."""
        return self.parts.task.names

    @property
    def inputs(self) -> tuple[int, ...]:
        """The factors."""
        return tuple(self.parts.inputs[0].tolist())

    @property
    def answer(self) -> int:
        """Their product."""
        return int(self.parts.answers[0])

    @property
    def logits(self) -> Logits:
        """The model's output."""
        return self.parts.logits[0]

    @property
    def prediction(self) -> int:
        """The class with the highest logit."""
        return int(self.logits.argmax())

    @property
    def rows(self) -> dict[str, Logits]:
        """A vector for each cluster or irrep, and one for the "rest". They add up to `logits`."""
        return {name: values[0] for name, values in self.parts.rows.items()}

    @property
    def rest(self) -> dict[str, Logits]:
        """The parts of `rows["rest"]`."""
        return {name: values[0] for name, values in self.parts.rest.items()}

    @cached_property
    def votes(self) -> dict[str, Elements]:
        """For each row that votes, the elements that it favours: a coset, or an approximate coset."""
        return {name: np.flatnonzero(vote.marks[0]) for name, vote in self.parts.votes.items()}

    @cached_property
    def candidates(self) -> dict[str, Elements]:
        """For each row that votes, the elements that lie in its vote and in those of all the rows before it."""
        so_far = np.logical_and.accumulate([vote.marks[0] for vote in self.parts.votes.values()])
        return {name: np.flatnonzero(left) for name, left in zip(self.votes, so_far, strict=True)}

    def records(self) -> list[Row]:
        """A row for each class, with each part of its logit."""
        columns = self.rows | {"total": self.logits}
        return [
            {"element": element} | {name: values[index] for name, values in columns.items()}
            for index, element in enumerate(self.elements)
        ]

    def shown(self) -> list[Row]:
        """Each row, with its vote, and then the total."""
        votes = self.votes | {"total": np.array([self.prediction])}
        return [
            {
                "row": name,
                "at the answer": row[self.answer],
                "highest": row.max(),
                "votes for": self._listed(votes[name]) if name in votes else None,
                "holds answer": self.answer in votes[name] if name in votes else None,
                "left": len(self.candidates[name]) if name in self.candidates else None,
            }
            for name, row in (self.rows | {"total": self.logits}).items()
        ]

    def headline(self) -> str:
        """What the votes have in common. It counts as support only if that is the right answer alone."""
        if not self.candidates:
            return ""
        if not self.parts.structured:
            return NO_EVIDENCE
        *_, left = self.candidates.values()
        if len(left) == 0:
            return Claim(f"No element is in every {self.by}'s vote.")
        opening = f"Together the {self.by}s' votes leave"
        if self.answer not in left:
            return Claim(f"{opening} {self._listed(left)}, and miss the right answer.")
        if len(left) > 1:
            return Claim(f"{opening} {self._listed(left)}, and so do not single out the answer.")
        return Claim(f"{opening} only {self._listed(left)}.", holds=True)

    def meanings(self) -> dict[str, str]:
        """The columns."""
        row = f"one {self.by}'s part of the logits; the rows add up to the total"
        return {"row": row, **MEANINGS, "rest": RESTS[self.by]}

    def _listed(self, members: Elements) -> str:
        listed = ", ".join(self.elements[member] for member in members[:LISTED]) or "nothing"
        return f"{listed}, … ({len(members)})" if len(members) > LISTED else listed

    def details(self) -> Row:
        """The split, the input, the prediction and the votes."""
        return {
            "model": self.model,
            "by": self.by,
            "inputs": self.inputs,
            "answer": self.answer,
            "prediction": self.prediction,
            "votes": self.votes,
            "candidates": self.candidates,
            "misses": self.misses,
        }


@register(
    needs=(),
    per_layer=False,
    plots=[
        Plot(
            draw="mechdihedral.viz.figures.decomposition:decomposition",
            of="input",
            formats=(".html", ".png", ".svg", ".pdf"),
        )
    ],
)
def decompose(
    source: Source,
    a: Element,
    b: Element,
    *more: Element,
    by: By | None = None,
    layer: int = -1,
    **options: Unpack[Options],
) -> Decomposition:
    """One input's logits as a row for each cluster or irrep, with what each row votes for.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        a: The first factor, as an index or a name such as "sr^3".
        b: The second.
        *more: The others, in a longer product.
        by: "cluster" gives each cluster's H·W (equation 10). "irrep" projects the logits on each irrep that they use,
            and needs no neurons. By default it is "cluster" where that is faithful: every irrep with 5% of the logits'
            variance has a cluster, and the clusters, each in its own irrep, explain 90% of it.
        layer: The layer whose neurons write to the logits.
        **options: See `Options`.

    Returns:
        The rows and votes, which `viz.decomposition` draws as Figure 7.

    Raises:
        InputError: If a factor is no element, or the split is to be by cluster and the neurons' part of the logits is
            not known.

    Example:
        >>> import mechdihedral as md
        >>> parts = md.probes.decompose(md.train("D18", progress=False), "r^2", "sr^3")
        >>> parts.elements[parts.answer]
        'sr'
        >>> all(parts.answer in members for members in parts.votes.values())
        True
    """
    analysis = Analysis.of(source, **options)
    task = analysis.task.as_given
    rows = task.rows(task.encode(a, b, *more))
    parts = contributions(analysis, rows, by=by, layer=layer)
    answer = parts.answers[0]
    prediction = parts.logits[0].argmax()
    verdict = "" if prediction == answer else f", but the model answers {task.names[prediction]}"
    misses = tuple(name for name, vote in parts.votes.items() if not vote.marks[0, answer])
    return Decomposition(
        title=f"{task.name}: {task.spell(parts.inputs[0])} = {task.names[answer]}{verdict}",
        notes=(*parts.notes, *(Note(f"The vote of {name} leaves out the right answer.") for name in misses)),
        model=analysis.reader.title,
        misses=misses,
        parts=parts,
    )
