"""Intervals, the runs that a figure rests on, and the fits of Figures 5 and 6."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from mechdihedral.paper.experiments.generators import uniformity
from mechdihedral.paper.experiments.scaling import fit_laws
from mechdihedral.paper.sample import Sample
from mechdihedral.paper.statistics import mean_over_runs, rate_over_runs
from mechdihedral.sweeps.setting import setting


@pytest.fixture(scope="module")
def sample():
    """Six runs, of which three are solved. Two of those have a cluster 2D_1."""
    runs = pd.DataFrame(
        {
            "status": ["ok", "ok", "unconverged", "unsolved", "diverged", "failed"],
            "fits_accuracy": [1, 0.97, None, 1, None, None],
        },
        index=list("abcdef"),
    )
    clusters = pd.DataFrame(
        {"irrep": ["2D_1", "2D_1", "sign", "2D_1"], "layer": 0, "r2": [0.99, 0.95, 1, 0.2]}, index=list("abcd")
    )
    return Sample(label="MLP", setting=setting("D4"), recipe="fast", every_run=runs, every_cluster=clusters)


def counted(row):
    return row.seeds, row.left_out, row.inapplicable


def test_seeds_counts_only_the_runs_that_a_row_rests_on(sample):
    clusters = sample.layer(0, "2D_1")
    assert counted(sample.mean("", clusters, "r2")) == (2, 3, 1)
    assert counted(sample.rate("", clusters["r2"] > 0.98)) == (2, 3, 1)
    assert counted(sample.mean("", sample.layer(0, "2D_2"), "r2")) == (0, 3, 3)


def test_substitution_is_over_all_solved_runs_and_solving_over_all_that_ended(sample):
    substitution = sample.substitution()
    assert substitution.ours == pytest.approx(1 / 3)
    assert counted(substitution) == (3, 3, 0)
    solving = sample.solving("")
    assert solving.ours == pytest.approx(3 / 5)
    assert counted(solving) == (5, 1, 0)


def test_an_interval_stays_within_what_the_quantity_can_be(sample):
    row = sample.mean("", sample.layer(0, "2D_1"), "r2")
    assert row.low == pytest.approx(0.97 - 12.7062 * 0.02, abs=1e-4)
    assert row.high == 1
    counts = pd.DataFrame({"crossings": [0, 1]}, index=list("ab"))
    assert sample.mean("", counts, "crossings").low == 0


def test_a_mean_weighs_each_run_once():
    estimate = mean_over_runs(pd.Series([0, 2, 2, 3, None], index=list("aabcd")), (-math.inf, math.inf))
    assert (estimate.value, estimate.high, estimate.runs) == pytest.approx((2, 2 + 4.3027 / 3**0.5, 3), abs=1e-4)


def test_runs_that_agree_exactly_give_no_interval():
    assert mean_over_runs(pd.Series([5, 5]), (0, math.inf)) == (5, None, None, 2)


@pytest.mark.parametrize("hits", [0, 8, 10])
@pytest.mark.parametrize("copies", [1, 5])
def test_outcomes_that_always_agree_within_a_run_count_as_one(hits, copies):
    estimate = rate_over_runs(pd.Series(np.arange(10) < hits).repeat(copies))
    wilson = stats.binomtest(hits, 10).proportion_ci(method="wilson")
    assert estimate == pytest.approx((hits / 10, *wilson, 10))


@pytest.mark.parametrize(("likeness", "widest"), [(0.2, 0.45), (1000, 0.25)])
def test_a_rates_interval_covers_the_truth_whether_or_not_a_runs_clusters_go_together(likeness, widest):
    random = np.random.default_rng(0)
    estimates = []
    for _ in range(200):
        chances = random.beta(likeness, likeness, 20).repeat(5)
        estimates.append(rate_over_runs(pd.Series(random.random(100) < chances, index=np.arange(20).repeat(5))))
    assert np.mean([each.low <= 0.5 <= each.high for each in estimates]) > 0.92
    assert np.mean([each.high - each.low for each in estimates]) < widest


def test_the_test_of_uniformity_agrees_with_the_exact_one():
    assert uniformity(np.array([15, 5])) == pytest.approx(stats.binomtest(15, 20).pvalue, abs=0.01)
    assert uniformity(np.array([4, 4, 4])) == 1
    assert uniformity(np.array([0, 0])) is None


@pytest.mark.parametrize(("law", "favours_log"), [(lambda n: 1 + 2 * np.log2(n), True), (lambda n: n**0.5, False)])
def test_the_scaling_fit_tells_a_logarithm_from_a_power(law, favours_log):
    n = np.repeat(2.0 ** np.arange(1, 10), 3)
    count = law(n) + np.random.default_rng(0).normal(0, 0.1, len(n))
    fit = fit_laws(n, count)
    assert (fit["evidence"] > 0) == favours_log
    assert fit["slope" if favours_log else "exponent"] == pytest.approx(2 if favours_log else 0.5, abs=0.03)
    power, _ = optimize.curve_fit(lambda n, scale, exponent: scale * n**exponent, n, count)
    assert (fit["scale"], fit["exponent"]) == pytest.approx(power, rel=1e-4)
