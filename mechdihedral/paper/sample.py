"""One setting's runs, and the figures that they give."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mechdihedral.paper.reported import BASES
from mechdihedral.paper.statistics import Estimate, mean_over_runs, rate_over_runs
from mechdihedral.sweeps.setting import Setting
from mechdihedral.viz.sweeps.runs import MEASURED, SOLVED

Reported = float | str | None  # what the paper says, if anything

PLANAR = "2D_.*"  # the two-dimensional irreps of a dihedral group

SHARE = (0.0, 1.0)
SCORE = (-math.inf, 1.0)
COUNT = (0.0, math.inf)
# The values that each column can take, which no interval may leave.
RANGES = {
    **dict.fromkeys(("r2", "r2_learned", "disjointness", "trace_rho", "trace_rho_null"), SHARE),
    **dict.fromkeys(("closure", "closure_null", "active_match", "active_match_null"), SHARE),
    **dict.fromkeys(("subgroup_neurons", "subgroup_score", "subgroup_null", "algorithm_certified"), SHARE),
    **dict.fromkeys(("rank_one", "agreement", "agreement_null", "algorithm_ceiling"), SHARE),
    **dict.fromkeys(("coset_score", "output_alignment", "algorithm_explained"), SCORE),
    **dict.fromkeys(("algorithm_answer", "algorithm_answer_null", "algorithm_explained_with_answer"), SCORE),
    **dict.fromkeys(("interchange_r2", "interchange_r2_null", "interchange_r2_with_answer"), SCORE),
    **dict.fromkeys(("steering_r2", "steering_r2_null"), SCORE),
    **dict.fromkeys(("clusters", "live_neurons", "crossings", "crossings_null", "relative_radius"), COUNT),
    "subgroup_order": (1.0, math.inf),
}
# What a column is called in a table, where that is not its name.
QUANTITIES = {
    "coset_score": "s_cluster",
    "r2": "R² by one irrep",
    "r2_learned": "R² by the learned irreps",
    "trace_rho": "trace |ρ|",
    "trace_rho_null": "trace |ρ|, shuffled",
    "crossings_null": "crossings, shuffled",
    "closure_null": "closure, shuffled",
    "relative_radius": "relative radius",
    "active_match": "active sets' match to cosets",
    "active_match_null": "active sets' match, shuffled",
    "rank_one": "rank one",
    "agreement": "the hinges' agreement",
    "agreement_null": "the hinges' agreement by chance",
    "output_alignment": "output alignment",
    "interchange_r2": "R² of interchange",
    "interchange_r2_null": "R² of interchange, control",
    "interchange_r2_with_answer": "R² of interchange, with the answer term",
    "steering_r2": "R² of steering",
    "steering_r2_null": "R² of steering, control",
    "subgroup_neurons": "neurons constant, up to sign, on a subgroup's cosets",
    "subgroup_order": "that subgroup's order",
    "subgroup_score": "its score",
    "subgroup_null": "its null",
}


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Our figure beside the paper's. Each run is counted once, in `seeds`, `left_out` or `inapplicable`.

    Attributes:
        quantity: What is measured.
        paper: The paper's value or claim, where it has one.
        ours: Our value, unless no run gave one.
        low: The lower end of its 95% interval.
        high: The upper end.
        seeds: The runs that the figure rests on.
        left_out: The runs that did not reach 100%, or ended in an error.
        inapplicable: The other runs, which have nothing to measure here, such as those without the irrep.
        recipe: How they were trained.
    """

    quantity: str
    paper: Reported
    ours: float | None
    low: float | None
    high: float | None
    seeds: int
    left_out: int
    inapplicable: int
    recipe: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """The runs of one kind of model. Every table here is indexed by the runs' keys.

    Attributes:
        label: What the experiment calls them. It begins the name of each of their figures.
        setting: How they were made.
        recipe: The recipe's name, with any options that the user changed.
        every_run: A row for each run, however it ended.
        every_cluster: A row for each of their clusters.
    """

    label: str
    setting: Setting
    recipe: str
    every_run: pd.DataFrame
    every_cluster: pd.DataFrame

    @staticmethod
    def pooled(samples: Sequence["Sample"]) -> "Sample":
        """Several samples as one, for a figure that spans their settings. It goes by the first one's name."""
        runs = pd.concat([sample.every_run for sample in samples])
        clusters = pd.concat([sample.every_cluster for sample in samples])
        return replace(samples[0], every_run=runs, every_cluster=clusters)

    def called(self, label: str) -> "Sample":
        """The same runs under another label, which may be empty."""
        return replace(self, label=label)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The runs that reached 100%, whatever their fits. On a random table, where none can, all that ended."""
        usable = SOLVED if self.setting.task.is_group else MEASURED
        return self.every_run[self.every_run["status"].isin(usable)]

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """The clusters of `runs`."""
        return self.every_cluster[self.every_cluster.index.isin(self.runs.index)]

    def layer(self, layer: int = 0, irrep: str = ".*") -> pd.DataFrame:
        """The clusters of a layer whose irrep matches a regular expression."""
        chosen = self.clusters[self.clusters["layer"] == layer]
        return chosen[chosen["irrep"].astype(str).str.fullmatch(irrep)]

    def learned(self, irrep: str, layer: int = 0) -> pd.Series:
        """For each run, whether it has a cluster of that irrep."""
        owners = self.clusters.index[(self.clusters["layer"] == layer) & (self.clusters["irrep"] == irrep)]
        return pd.Series(self.runs.index.isin(owners), index=self.runs.index)

    def compare(
        self, quantity: str, estimate: Estimate, paper: Reported = None, eligible: int | None = None
    ) -> Comparison:
        """An estimate beside the paper's claim. `eligible` counts the runs that it could use; by default `runs`."""
        if eligible is None:
            eligible = len(self.runs)
        return Comparison(
            quantity=f"{self.label}: {quantity}" if self.label else quantity,
            paper=paper,
            ours=estimate.value,
            low=estimate.low,
            high=estimate.high,
            seeds=estimate.runs,
            left_out=len(self.every_run) - eligible,
            inapplicable=eligible - estimate.runs,
            recipe=self.recipe,
        )

    def mean(self, quantity: str, rows: pd.DataFrame, name: str, paper: Reported = None) -> Comparison:
        """The mean of the column `name` over some runs or clusters."""
        return self.compare(quantity, mean_over_runs(column(rows, name), RANGES[name]), paper)

    def cluster_means(self, claims: Mapping[str, Reported], layer: int = 0, irrep: str = ".*") -> Iterator[Comparison]:
        """The mean of each column in `claims`, over a layer's clusters whose irrep matches a regular expression."""
        label = self.label
        if layer > 0:
            label += f", layer {layer}"
        if irrep in BASES:
            label += f", {irrep}"
        there = self.called(label)
        clusters = self.layer(layer, irrep)
        for name, claim in claims.items():
            yield there.mean(QUANTITIES.get(name, name), clusters, name, claim)

    def rate(self, quantity: str, outcomes: pd.Series, paper: Reported = None) -> Comparison:
        """The share of true outcomes among some runs or clusters."""
        return self.compare(quantity, rate_over_runs(outcomes), paper)

    def solving(self, quantity: str, paper: Reported = None) -> Comparison:
        """The share of runs that reach 100%. A run that ended in an error says nothing either way."""
        statuses = self.every_run["status"]
        ended = statuses[statuses != "failed"]
        return self.compare(quantity, rate_over_runs(ended.isin(SOLVED)), paper, eligible=len(ended))

    def substitution(self, paper: Reported = None, quantity: str = "runs at 100% after substitution") -> Comparison:
        """The share of all solved runs that stay at 100% when their neurons are replaced by their fits."""
        return self.rate(quantity, self.survives_substitution, paper)

    @property
    def survives_substitution(self) -> pd.Series:
        """For each solved run, whether it does. One that has no fits does not."""
        return column(self.runs, "fits_accuracy") == 1


def column(rows: pd.DataFrame, name: str) -> pd.Series:
    """A column as numbers; all missing if no run produced it."""
    if name not in rows:
        return pd.Series(np.nan, index=rows.index)
    return rows[name].astype(float)
