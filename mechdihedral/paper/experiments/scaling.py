"""Figure 6: how the number of representations grows with n, and how that depends on the penalty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import optimize
from sympy import prevprime
from toolz import groupby

from mechdihedral.analysis.analysis import MIN_SHARE
from mechdihedral.paper import figures
from mechdihedral.paper.experiment import MLP, TRANSFORMER, Experiment, Findings, Need, Scope
from mechdihedral.paper.sample import Comparison, Sample, column
from mechdihedral.paper.statistics import QUANTILE, Estimate

THRESHOLDS = (0.0, MIN_SHARE, 0.02, 0.05)  # the least share of the logits for a cluster to count
RESAMPLES = 1000
LEAST_SIZES = 3  # either law has two parameters, so it fits any two sizes
SLOW_N = 500  # a run from here on takes minutes, so it gets one seed
EXPONENTS = (-1, 2)  # from falling as 1/n to growing faster than the number of irreps
LEAST_ERROR = 1e-9  # two laws that both fit exactly should tie, whatever the rounding

# The recipes change the penalty with n. These run from under what `fast` gives D128 to what it gives D18.
PENALTIES = (1e-5, 3e-5, 1e-4, 3e-4)
LEAST_N = 16  # below this, such weak penalties leave the test rows unsolved

# Each fitted number, what it is called, and what the paper says of it.
QUANTITIES = {
    "slope": ("clusters gained when n doubles", "constant"),
    "exponent": ("exponent of a power law", None),
    "evidence": ("AIC in favour of the logarithm", "logarithmic"),
}


def fit_laws(n: Float[np.ndarray, " run"], count: Float[np.ndarray, " run"]) -> dict[str, float]:
    """Least squares for intercept + slope·log₂n, and for scale·n^exponent.

    Args:
        n: Each run's n.
        count: Its number of clusters.

    Returns:
        The four parameters by name, and `evidence`: the power law's AIC less the logarithm's. Both laws have two
        parameters, so it is positive where the logarithm fits better.
    """
    slope, intercept = np.polyfit(np.log2(n), count, 1)
    logarithm_error = np.square(intercept + slope * np.log2(n) - count).sum()

    def best_scale(exponent: float) -> float:
        powers = n**exponent
        return powers @ count / (powers @ powers)

    def power_error(exponent: float) -> float:
        return np.square(best_scale(exponent) * n**exponent - count).sum()

    # The scale is linear, which leaves a bounded search in one variable that cannot fail on a resample.
    power = optimize.minimize_scalar(power_error, bounds=EXPONENTS, method="bounded")
    error_ratio = max(power.fun, LEAST_ERROR) / max(logarithm_error, LEAST_ERROR)
    return {
        "slope": slope,
        "intercept": intercept,
        "exponent": power.x,
        "scale": best_scale(power.x),
        "evidence": len(n) * np.log(error_ratio),
    }


def _needs(scope: Scope) -> list[Need]:
    mlps = [scope.mlp(f"D{n}", seeds=3) for n in _powers_of_two(scope.max_n)]
    transformers = [scope.transformer(f"D{n}", seeds=2) for n in _powers_of_two(scope.transformer_max_n)]
    for n in _primes(scope.max_n):
        mlps.append(scope.mlp(f"D{n}", seeds=3, label=f"{MLP}, prime n"))
    for n in _primes(scope.transformer_max_n):
        transformers.append(scope.transformer(f"D{n}", seeds=2, label=f"{TRANSFORMER}, prime n"))
    return [need if _n_of(need) < SLOW_N else replace(need, seeds=1) for need in mlps + transformers]


def _powers_of_two(largest: int) -> list[int]:
    return [2**power for power in range(1, largest.bit_length())]


def _primes(largest: int) -> list[int]:
    """The prime just below each power of two. With no divisors, its D_n has no smaller graphs to prefer."""
    return [int(prevprime(power)) for power in _powers_of_two(largest) if power > 2]


def _n_of(runs: Need | Sample) -> int:
    return runs.setting.task.order // 2


def _countable(sample: Sample) -> pd.DataFrame:
    """The solved runs with structure. A tiny group's may pass for chance, and that is not a count of 0."""
    return sample.runs[column(sample.runs, "structured") == 1]


def _counts(samples: list[Sample]) -> pd.DataFrame:
    """The number of clusters in each countable run, at each threshold."""
    rows = []
    for sample in samples:
        for run in _countable(sample).to_dict("records"):
            for threshold in THRESHOLDS:
                count = sum(share >= threshold for share in run["shares"])
                rows.append((sample.label, _n_of(sample), run["seed"], threshold, count))
    return pd.DataFrame(rows, columns=["model", "n", "seed", "threshold", "count"])


def _bootstrap(n: Float[np.ndarray, " run"], count: Float[np.ndarray, " run"]) -> pd.DataFrame:
    """The fits to resamples of the runs."""
    resamples = np.random.default_rng(0).integers(len(n), size=(RESAMPLES, len(n)))
    usable = [chosen for chosen in resamples if len(set(n[chosen])) >= LEAST_SIZES]
    return pd.DataFrame([fit_laws(n[chosen], count[chosen]) for chosen in usable])


def _law_comparisons(sample: Sample, fit: dict[str, float], spread: pd.DataFrame) -> Iterator[Comparison]:
    runs = len(_countable(sample))
    for name, (quantity, paper) in QUANTITIES.items():
        estimate = Estimate(fit[name], runs=runs)
        if runs > LEAST_SIZES:  # otherwise every usable resample is the sample itself
            estimate = estimate._replace(low=spread[name].quantile(1 - QUANTILE), high=spread[name].quantile(QUANTILE))
        yield sample.compare(quantity, estimate, paper)


def _analyse(samples: list[Sample], title: str) -> Findings:
    data = _counts(samples)
    pooled = {label: Sample.pooled(sizes) for label, sizes in groupby(lambda sample: sample.label, samples).items()}
    comparisons: list[Comparison] = []
    curves = {}
    for (label, threshold), rows in data.groupby(["model", "threshold"], sort=False):
        if rows["n"].nunique() < LEAST_SIZES:
            continue
        n = rows["n"].to_numpy(float)
        count = rows["count"].to_numpy(float)
        fit = fit_laws(n, count)
        at_threshold = pooled[label].called(f"{label}, share ≥ {threshold:g}")
        comparisons += _law_comparisons(at_threshold, fit, _bootstrap(n, count))
        if threshold == MIN_SHARE:
            curves[label] = fit
    for sample in samples:
        one_size = sample.called(f"{sample.label}, D{_n_of(sample)}")
        comparisons.append(one_size.mean("clusters", _countable(sample), "clusters"))
    return Findings(comparisons, data, figures.scaling(title, data, curves, MIN_SHARE))


def _fixed_penalties(scope: Scope) -> list[Need]:
    sizes = [n for n in _powers_of_two(max(scope.max_n, LEAST_N)) if n >= LEAST_N]
    # One round, since a second would raise the penalty.
    return [
        scope.need(f"D{n}, λ = {penalty:g}", seeds=2, group=f"D{n}", penalty=penalty, rounds=1)
        for n in sizes
        for penalty in PENALTIES
    ]


def _by_penalty(samples: list[Sample], title: str) -> Findings:
    comparisons = []
    rows = []
    for sample in samples:
        runs = _countable(sample)
        comparisons.append(sample.mean("clusters", runs, "clusters"))
        setting = {"n": _n_of(sample), "penalty": sample.setting.recipe.penalty}
        for seed, count in zip(runs["seed"], column(runs, "clusters"), strict=True):
            rows.append(setting | {"seed": seed, "count": count})
    data = pd.DataFrame(rows, columns=["n", "penalty", "seed", "count"])
    return Findings(comparisons, data, figures.counts_by_penalty(title, data))


figure6 = Experiment("Figure 6: representations against the size of the group", _needs, _analyse)
penalty = Experiment("Representations in MLPs against n, at fixed penalties", _fixed_penalties, _by_penalty)
