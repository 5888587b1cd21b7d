"""Figure 7 for many inputs at once: the rows of their logits and each row's votes, in the user's own labels."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis
from mechdihedral.core import names
from mechdihedral.groups import Group
from mechdihedral.notes import Claim, Note, counted, listed, percent
from mechdihedral.probes.logits.splits import By, Logits, Split, by_cluster, by_irrep, choose, faint_irreps
from mechdihedral.probes.logits.usage import EVEN_SPREAD, is_structured
from mechdihedral.probes.logits.votes import Rings, favoured, rings
from mechdihedral.tasks import Task

REST = "rest"
MOST = 0.5
NO_EVIDENCE = Claim("The votes show nothing: the logits use every irrep, as those of a lookup table would.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Vote:
    """What one row favours on each input.

    Attributes:
        marks: The classes that it votes for.
        rings: The classes in its own order of steps.
        starts: For each ring, its lowest coset. A ring that is cut open there keeps its peak in one piece.
    """

    marks: Bool[np.ndarray, "input answer"]
    rings: Rings
    starts: Int[np.ndarray, "input ring"]

    def order(self, place: int) -> Int[np.ndarray, " answer"]:
        """The classes in steps, for the input at `place`, such that an approximate coset is one run."""
        opened = [np.roll(ring, -start, axis=0) for ring, start in zip(self.rings, self.starts[place], strict=True)]
        return np.concatenate(opened).ravel()


@dataclass(frozen=True, kw_only=True, eq=False)
class Contributions:
    """Some inputs' logits, split into rows. Those that tell the fewest classes apart come first.

    Attributes:
        task: As the user gave it. The inputs are its tokens, and the answers and columns are its classes.
        by: Whether a row is a "cluster" or an "irrep".
        notes: The first says which split this is, and why or what it hides. The others are about the model.
        structured: Whether there is a sign of anything but a lookup table, whose irreps would also vote well.
        inputs: The factors.
        answers: Their products.
        logits: The model's output.
        rows: Each cluster's or irrep's part, and then the rest.
        votes: Those of each row, but for the rest and any faint irrep.
        rest: The parts of the rest.
        patchable: Whether one row can be given another input's values, as an edit of the model.
    """

    task: Task
    by: By
    notes: tuple[Note, ...]
    structured: bool
    inputs: Int[np.ndarray, "input factor"]
    answers: Int[np.ndarray, " input"]
    logits: Logits
    rows: dict[str, Logits]
    votes: dict[str, Vote]
    rest: dict[str, Logits]
    patchable: bool

    @property
    def group(self) -> Group | None:
        """The group, if the table is its own and the classes are its elements in order."""
        labels = self.task.relabelling
        in_order = labels is None or np.array_equal(labels.answers, np.arange(self.task.order))
        return self.task.group if in_order and self.task.is_group else None

    def claim(self) -> Claim:
        """How often the votes single out the right answer. That counts as support if they do on most of the inputs."""
        if not (self.structured and self.votes):
            return NO_EVIDENCE
        common = np.logical_and.reduce([vote.marks for vote in self.votes.values()])
        holds = common[np.arange(len(common)), self.answers]
        alone = float(np.mean(holds & (common.sum(axis=1) == 1)))
        inputs = "the inputs" if len(common) == self.task.size else f"a sample of {len(common):,} inputs"
        voters = "Each cluster" if self.by == "cluster" else "Each irrep of the logits"
        if alone > MOST:
            where = f"all of {inputs}" if alone == 1 else f"{percent(alone)} of {inputs}"
            found = f"{voters} votes for a set of answers. On {where}, the right answer is the only one in every vote."
        else:
            found = (
                f"The {self.by}s' votes fail: they single out the right answer on only {percent(alone)} of {inputs}."
            )
        missed = int(np.sum(~holds))
        misses = f" On {counted(missed, 'input')}, a vote misses it." if missed else ""
        return Claim(found + misses, holds=alone > MOST)


def _vote(group: Group, split: Split, name: str, elements: Int[np.ndarray, " answer"]) -> Vote:
    """One row's vote, among classes that stand for these elements."""
    row = split.rows[name]
    usual = split.usual[name]
    steps = rings(group, name)
    marks = favoured(row, usual, group.classes(name))
    troughs = (row - usual)[:, steps].mean(axis=3).argmin(axis=2)
    return Vote(marks=marks[:, elements], rings=np.argsort(elements)[steps], starts=troughs)


def contributions(
    analysis: Analysis, rows: Int[Tensor, " input"], *, by: By | None = None, layer: int = -1
) -> Contributions:
    """Split the logits of some rows of the user's table. `by` and `layer` are as for `decompose`.

    Raises:
        InputError: If the split by cluster is asked for, and the layer's part of the logits is not known.
    """
    readout = analysis.reader.readout(analysis.model.resolve_layer(layer)) if analysis.model.n_layers else None
    analysis.reader.keep(names.LOGITS, *([readout.scale] if readout and readout.scale else []), again=False)
    by, why = choose(analysis, layer, by)
    task = analysis.task.as_given
    inputs = task.tokens[rows]
    own_rows = analysis.task.rows(analysis.task.from_given(inputs))
    notes = [why]
    faint = faint_irreps(analysis, layer) if by == "irrep" else []
    split = by_irrep(analysis, own_rows) if by == "irrep" else by_cluster(analysis.layer(layer), own_rows)
    model_notes = analysis.reader.notes if by == "irrep" else analysis.layer(layer).notes
    if faint:
        notes.append(Note(f"Too faint to vote: {listed(faint)}."))
    structured = is_structured(analysis)
    if not structured:
        notes.append(EVEN_SPREAD)

    elements = np.arange(task.order) if task.relabelling is None else task.relabelling.answers  # of each class
    with_rest = split.rows | {REST: split.logits - sum(split.rows.values())}
    return Contributions(
        task=task,
        by=by,
        notes=(*notes, *model_notes),
        structured=structured,
        inputs=inputs.numpy(),
        answers=task.labels[rows].numpy(),
        logits=split.logits[:, elements],
        rows={name: row[:, elements] for name, row in with_rest.items()},
        votes={name: _vote(analysis.group, split, name, elements) for name in split.rows if name not in faint},
        rest={name: part[:, elements] for name, part in split.rest.items()},
        patchable=split.patchable,
    )
