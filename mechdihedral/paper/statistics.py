"""95% intervals for means and rates, with runs as the independent units."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

QUANTILE = 0.975  # the upper end of a two-sided 95% interval
NORMAL_REACH = float(stats.norm.ppf(QUANTILE))


class Estimate(NamedTuple):
    """A figure, its 95% interval where it has one, and the number of runs that it rests on."""

    value: float | None
    low: float | None = None
    high: float | None = None
    runs: int = 0


def mean_over_runs(values: pd.Series, within: tuple[float, float]) -> Estimate:
    """The mean of each run's mean, with Student's interval.

    Args:
        values: Numbers, indexed by their run. Missing ones are skipped.
        within: The least and greatest value that the quantity can take. The interval is cut there.
    """
    means = values.dropna().groupby(level=0).mean()
    if means.empty:
        return Estimate(None)
    mean = float(means.mean())
    if means.nunique() == 1:  # no spread to judge by, and an interval of no width would claim certainty
        return Estimate(mean, runs=len(means))
    reach = stats.t.ppf(QUANTILE, len(means) - 1) * means.sem()
    low, high = np.clip([mean - reach, mean + reach], *within)
    return Estimate(mean, float(low), float(high), len(means))


def rate_over_runs(outcomes: pd.Series) -> Estimate:
    """The share of true outcomes, with Wilson's interval.

    One run's outcomes, such as those of its clusters, tend to go together. So the interval is that of an effective
    number of independent trials. With one outcome a run, that is the number of runs.

    Args:
        outcomes: True or false, indexed by their run. Missing ones are skipped.
    """
    by_run = outcomes.dropna().astype(bool).groupby(level=0)
    hits = by_run.sum()
    trials = by_run.size()
    if trials.empty:
        return Estimate(None)
    rate = float(hits.sum() / trials.sum())
    low, high = _wilson(rate, _effective_trials(hits, trials))
    return Estimate(rate, low, high, len(trials))


def _effective_trials(hits: pd.Series, trials: pd.Series) -> float:
    """Korn and Graubard's effective sample size, p(1 − p) over the variance of p that the runs show.

    It lies between the number of trials and what is left if each run's outcomes always agree.
    """
    runs = len(trials)
    total = trials.sum()
    rate = hits.sum() / total
    least = total**2 / (trials**2).sum()
    if runs == 1 or rate in (0, 1):  # nothing shows how far a run's outcomes go together
        return least
    variance = runs / (runs - 1) * ((hits - rate * trials) ** 2).sum() / total**2
    independent_variance = rate * (1 - rate) / total
    effective = rate * (1 - rate) / max(variance, independent_variance)
    # Few runs give a rough variance, as in Student's interval.
    roughness = (NORMAL_REACH / stats.t.ppf(QUANTILE, runs - 1)) ** 2
    return max(effective * roughness, least)


def _wilson(rate: float, trials: float) -> tuple[float, float]:
    """SciPy's takes whole numbers only."""
    weight = NORMAL_REACH**2 / trials
    centre = (rate + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    # Rounding must not put an end outside 0 to 1, or on the wrong side of the rate.
    return float(np.clip(centre - reach, 0, rate)), float(np.clip(centre + reach, rate, 1))
