"""Phases and reflection generators: Figures 5 and 43, Table 7, and section 5's statistics."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import stats

from mechdihedral.groups import Dihedral
from mechdihedral.paper import figures, reported
from mechdihedral.paper.experiment import Experiment, Findings, Scope, row_by_row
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
        quantity = f"p of uniformity over {len(found)} generators"
        comparisons.append(sample.called(name).compare(quantity, estimate, "about uniform"))

    statuses = sample.layer(0, PLANAR).reindex(columns=["status"])["status"]
    for status in ("full", "tie"):
        comparisons.append(sample.called("").rate(f"2-D clusters with status {status}", statuses == status))
    rows = [{"irrep": name, "k": k, "count": count} for name in counts for k, count in enumerate(counts[name])]
    figure = figures.histograms(f"{title} (seeds: {len(sample.runs)})", counts)
    return Findings(comparisons, pd.DataFrame(rows), figure)


def _table_7(sample: Sample) -> Iterator[Comparison]:
    planar = sample.layer(0, PLANAR)
    on_cosets = planar[column(planar, "cosets") < sample.setting.task.order]
    for name, paper in reported.TABLE_7.items():
        yield sample.called(f"{sample.label}, cosets").rate(name.replace("_", " "), column(on_cosets, name), paper)
    for name in reported.TABLE_7:
        yield sample.called(f"{sample.label}, all 2-D clusters").rate(name.replace("_", " "), column(planar, name))


def _section_5(sample: Sample) -> Iterator[Comparison]:
    planar = sample.layer(0, PLANAR)
    yield sample.rate("A_sum and B_dif concentrated", concentrated(planar), reported.CONCENTRATED)
    for relation, paper in reported.OTHER_RELATIONS.items():
        yield sample.rate(f"{relation} concentrated", concentrated(planar, f"{relation}_concentration"), paper)

    from_a = column(planar, "reflection_a")
    from_b = column(planar, "reflection_b")
    agree = (from_a == from_b)[from_a.notna() & from_b.notna()]
    yield sample.rate("a and b give the same k", agree, 1.0)
    yield sample.rate("one reflection generator, no tie", column(planar, "reflection").notna(), reported.CONCENTRATED)

    yield from sample.cluster_means({**reported.SECTION_5, "closure_null": None}, irrep=PLANAR)
    yield from sample.cluster_means({"active_match": None, "active_match_null": None})
    yield sample.mean("inputs that Algorithm 1 certifies", sample.runs, "algorithm_certified")
    yield sample.mean("logits that it explains", sample.runs, "algorithm_explained")


figure5 = Experiment("Figure 5: reflection generators of MLPs", lambda scope: [scope.mlp()], _histograms)
figure43 = Experiment(
    "Figure 43: reflection generators of transformers", lambda scope: [scope.transformer()], _histograms
)
table7 = Experiment("Table 7: agreement of the three ways to the generator", Scope.both, row_by_row(_table_7))
section5 = Experiment("Section 5: phases, traces and closure on D18", Scope.both, row_by_row(_section_5))
