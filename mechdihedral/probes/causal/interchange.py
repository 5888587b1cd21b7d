"""Whether giving one cluster another input's activations changes the logits as Algorithm 1 predicts."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from mechdihedral.analysis.analysis import Analysis, Options, Source
from mechdihedral.hooks.interventions import resampled_rows
from mechdihedral.probes import needs
from mechdihedral.probes.causal.choice import each_cluster, editable, layer_to_edit
from mechdihedral.probes.causal.patcher import Logits
from mechdihedral.probes.causal.redirection import NO_ANSWER, Change, Trial, clear_answers, verdict
from mechdihedral.probes.logits.terms import cluster_terms
from mechdihedral.probes.registry import Columns, Plot, Section, register
from mechdihedral.results.result import ByCluster, Row, plain

CLEAR_LEAD = 1.0  # in logits: the predicted answer is then e times as likely as any other

MEANINGS = {
    "irrep": "the cluster that is given another input's activations",
    "r2": "the part of the logits' change that Algorithm 1 predicts",
    "null": "the same when it is predicted from the wrong input",
    "r2_with_answer": "r2 when the answer term moves too",
    "moved": "the inputs whose predicted answer clearly changes",
    "hit_rate": "how often the model then gives that answer",
    "hit_null": "the same when it is predicted from the wrong input",
}


@dataclass(frozen=True, kw_only=True)
class ClusterInterchange:
    """What happens when one cluster has its activations from a source input.

    Attributes:
        r2: The share of the real change in the centred logits that the hinge and character terms predict.
        null: The same when the prediction is made for an unrelated source. It is about 0.
        r2_with_answer: `r2` when the answer term moves too.
        moved: The inputs on which the predicted change gives another answer, by a clear lead.
        hit_rate: How often the model gives that answer on them. None if there are none.
        hit_null: The same for the predictions made for unrelated sources.
    """

    r2: float
    null: float
    r2_with_answer: float
    moved: int
    hit_rate: float | None
    hit_null: float | None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Interchange(ByCluster[ClusterInterchange]):
    """Each cluster's interchange, by irrep name.

    Attributes:
        pairs: How many pairs of an input and a source were tried.
        lead: Its headline.
    """

    pairs: int
    lead: str

    def records(self) -> list[Row]:
        """A row for each cluster."""
        return [{"irrep": name, **plain(cluster)} for name, cluster in self.items()]

    def headline(self) -> str:
        """Whether the logits change as predicted."""
        return self.lead

    def meanings(self) -> dict[str, str]:
        """The columns."""
        return MEANINGS

    def details(self) -> Row:
        """The number of pairs."""
        return {"pairs": self.pairs}


def _hits(change: Change, predicted_change: Logits) -> list[Bool[Tensor, " row"]]:
    """The inputs whose predicted answer clearly changes, and those of them on which the model gives that answer."""
    answers = clear_answers(change.before + predicted_change, CLEAR_LEAD)
    moved = (answers != NO_ANSWER) & (answers != change.said_before)
    return [moved, moved & (change.said == answers)]


def _columns(analysis: Analysis, layer: int) -> Columns:
    return Columns(
        clusters={
            name: {
                "interchange_r2": cluster.r2,
                "interchange_r2_null": cluster.null,
                "interchange_r2_with_answer": cluster.r2_with_answer,
                "interchange_moved": cluster.moved,
                "interchange_hit_rate": cluster.hit_rate,
                "interchange_hit_rate_null": cluster.hit_null,
            }
            for name, cluster in interchange(analysis, layer=layer).items()
        }
    )


@register(
    needs=[editable, needs.pairs],
    plots=[Plot(draw="mechdihedral.viz.figures.interchange:interchange")],
    columns=_columns,
    section=Section(
        heading="Does each cluster do what the algorithm says?",
        method="One cluster is given its activations from another input. The algorithm predicts how the logits should "
        "change.",
        part="tests",
    ),
)
def interchange(source: Source, *, layer: int = 0, seed: int = 0, **options: Unpack[Options]) -> Interchange:
    """Give each cluster its activations from other inputs, and test the change that Algorithm 1 predicts.

    The prediction is that the cluster's term moves from the input's g to the source's, and that nothing else
    changes. The real change is that of `hooks.patch`, and nothing is fitted to it. The test holds if most of the
    change is predicted, over all the clusters together.

    Args:
        source: A cache of the whole table, a model, or an `Analysis`.
        layer: The layer whose clusters are tried, one at a time.
        seed: Decides each input's source, as in resample ablation.
        **options: See `Options`.

    Returns:
        A mapping from irrep name to `ClusterInterchange`.

    Raises:
        Stale: If a cache is not of the model as it is now.
        InputError: If the layer's activations cannot be edited, or the model multiplies more than two elements.

    Example:
        >>> import mechdihedral as md
        >>> found = md.probes.interchange(md.train("D18", progress=False))
        >>> all(cluster.r2 > 0.8 and cluster.null < 0.2 for cluster in found.values())
        True
    """
    analysis = Analysis.of(source, **options)
    measured = layer_to_edit(analysis, "interchange", layer)
    trial = Trial(analysis, measured, resampled_rows(measured.task, seed), seed)

    def count(change: Change) -> list[Tensor]:
        terms = cluster_terms(analysis, measured)[change.choice.label]
        by_answer = torch.from_numpy(terms.answer_logits(np.arange(measured.group.order))).float()
        with_answer = change.predicted + by_answer[change.source_answers] - by_answer[change.answers]
        return [change.missed_by(with_answer), *_hits(change, change.predicted), *_hits(change, change.control)]

    fits = trial.run(each_cluster(measured), count)
    by_name = {}
    for choice, fit in fits.items():
        missed_with_answer, moved, hits, moved_by_control, hits_of_control = fit.counts
        by_name[choice.label] = ClusterInterchange(
            r2=fit.r2,
            null=fit.null,
            r2_with_answer=fit.share(missed_with_answer),
            moved=int(moved),
            hit_rate=hits / moved if moved else None,
            hit_null=hits_of_control / moved_by_control if moved_by_control else None,
        )
    return Interchange(
        title=measured.title("Interchange"),
        notes=(*trial.notes, *measured.notes) if fits else measured.notes,
        by_name=by_name,
        pairs=len(trial.rows),
        lead=verdict(analysis, "one cluster sees another input", fits.values()) if fits else "",
    )
