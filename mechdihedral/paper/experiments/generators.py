"""Phases and reflection generators: Figures 5 and 43, Table 7, and section 5's statistics."""

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import stats

from mechdihedral.groups import Dihedral
from mechdihedral.paper import figures, reported
from mechdihedral.paper.experiment import Experiment, Findings, Scope, row_by_row
from mechdihedral.paper.experiments.fits import cluster_means
from mechdihedral.paper.sample import PLANAR, Comparison, Sample, column
from mechdihedral.paper.statistics import Estimate
from mechdihedral.probes.graphs.phases import CONCENTRATED

SIMULATIONS = 9999  # so that the smallest p is 0.0001


def concentrated(clusters: pd.DataFrame, name: str = "concentration") -> pd.Series:
    """For each cluster, whether the column `name` passes the paper's test. One that has no value does not."""
    return column(clusters, name) >= CONCENTRATED


def uniformity(counts: Int[np.ndarray, " generator"]) -> float | None:
    """The p of Pearson's test that the counts are uniform. It is simulated, since the counts may be small."""
    if not counts.any():
        return None
    random = np.random.default_rng(0)
    equal_chances = np.full(len(counts), 1 / len(counts))

    def draw(size: tuple[int, ...]) -> np.ndarray:
        return random.multinomial(counts.sum(), equal_chances, size[:-1])

    def spread(drawn: np.ndarray, axis: int) -> np.ndarray:
        # With the total fixed, Pearson's χ² rises with this sum, whose ties are exact.
        return np.square(drawn).sum(axis=axis)

    test = stats.monte_carlo_test(counts, draw, spread, n_resamples=SIMULATIONS, alternative="greater")
    return float(test.pvalue)


def _histograms(samples: list[Sample], title: str) -> Findings:
    (sample,) = samples
    group = Dihedral(sample.setting.task.order // 2)
    counts = {}
    comparisons = []
    for name, irrep in group.irreps.items():
        if not irrep.frequency:
            continue
        found = column(sample.layer(0, name), "reflection").dropna().astype(int)  # at most one from each run
        counts[name] = np.bincount(found, minlength=group.modulus(irrep.frequency))
        estimate = Estimate(uniformity(counts[name]), runs=len(found))
        quantity = f"{name}: p of uniformity over {len(found)} generators"
        comparisons.append(sample.compare(quantity, "about uniform", estimate))

    statuses = sample.layer(0, PLANAR).reindex(columns=["status"])["status"]
    for status in ("full", "tie"):
        comparisons.append(sample.rate(f"2-D clusters with status {status}", None, statuses == status))
    rows = [{"irrep": name, "k": k, "count": count} for name in counts for k, count in enumerate(counts[name])]
    figure = figures.histograms(f"{title} (seeds: {len(sample.runs)})", counts)
    return Findings(comparisons, pd.DataFrame(rows), figure)


def _table_7(sample: Sample) -> list[Comparison]:
    comparisons = []
    planar = sample.layer(0, PLANAR)
    on_cosets = planar[column(planar, "cosets") < sample.setting.task.order]
    for name, paper in reported.TABLE_7.items():
        quantity = f"{sample.label}, cosets: {name.replace('_', ' ')}"
        comparisons.append(sample.rate(quantity, paper, column(on_cosets, name)))
    for name in reported.TABLE_7:
        quantity = f"{sample.label}, all 2-D clusters: {name.replace('_', ' ')}"
        comparisons.append(sample.rate(quantity, None, column(planar, name)))
    return comparisons


def _phases(sample: Sample) -> list[Comparison]:
    label = sample.label
    planar = sample.layer(0, PLANAR)
    comparisons = [sample.rate(f"{label}: A_sum and B_dif concentrated", reported.CONCENTRATED, concentrated(planar))]
    for relation, paper in reported.OTHER_RELATIONS.items():
        passes = concentrated(planar, f"{relation}_concentration")
        comparisons.append(sample.rate(f"{label}: {relation} concentrated", paper, passes))

    from_a = column(planar, "reflection_a")
    from_b = column(planar, "reflection_b")
    agree = (from_a == from_b)[from_a.notna() & from_b.notna()]
    comparisons.append(sample.rate(f"{label}: a and b give the same k", 1.0, agree))
    has_one = column(planar, "reflection").notna()
    comparisons.append(sample.rate(f"{label}: one reflection generator, no tie", reported.CONCENTRATED, has_one))
    return comparisons


def _section_5(sample: Sample) -> list[Comparison]:
    return [
        *_phases(sample),
        *cluster_means(sample, {**reported.SECTION_5, "closure_null": None}, irrep=PLANAR),
        *cluster_means(sample, {"active_match": None, "active_match_null": None}),
        sample.mean(f"{sample.label}: inputs that Algorithm 1 certifies", None, sample.runs, "algorithm_certified"),
        sample.mean(f"{sample.label}: logits that it explains", None, sample.runs, "algorithm_explained"),
    ]


figure5 = Experiment("Figure 5: reflection generators of MLPs", lambda scope: [scope.mlp()], _histograms)
figure43 = Experiment(
    "Figure 43: reflection generators of transformers", lambda scope: [scope.transformer()], _histograms
)
table7 = Experiment("Table 7: agreement of the three ways to the generator", Scope.both, row_by_row(_table_7))
section5 = Experiment("Section 5: phases, traces and closure on D18", Scope.both, row_by_row(_section_5))
