"""Our figure beside the paper's, with a confidence interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mechdihedral.sweeps.store import Sweep


@dataclass(frozen=True)
class Comparison:
    quantity: str
    paper: float | str | None
    ours: float | None
    low: float | None  # of the 95% interval
    high: float | None
    seeds: int  # that the figure rests on
    left_out: int  # seeds that did not reach 100%
    recipe: str


class Sample:
    """One setting's runs. Those short of 100% are counted and left out, except on a random table."""

    def __init__(self, sweep: Sweep) -> None:
        self.all, clusters = sweep.runs, sweep.clusters
        usable = ["ok", "unconverged", *["unsolved"] * self.all["group"].iloc[0].startswith("random")]
        self.runs = self.all[self.all["status"].isin(usable)]
        self.clusters = clusters[clusters["key"].isin(self.runs["key"])]
        self.recipe = self.all["recipe"].iloc[0]

    def layer(self, layer: int = 0, irrep: str = "") -> pd.DataFrame:
        """The clusters of a layer whose irrep matches a regular expression."""
        chosen = self.clusters[self.clusters["layer"] == layer]
        return chosen[chosen["irrep"].str.fullmatch(irrep or ".*")] if len(chosen) else chosen

    def learned(self, irrep: str, layer: int = 0) -> pd.Series:
        """For each run, whether it has that cluster."""
        return self.runs["key"].isin(self.layer(layer, irrep)["key"])

    def state(self, quantity: str, paper: Any, ours: Any, low: Any = None, high: Any = None) -> Comparison:
        return Comparison(quantity, paper, ours, low, high, len(self.runs), len(self.all) - len(self.runs), self.recipe)

    def mean(self, quantity: str, paper: Any, frame: pd.DataFrame, name: str) -> Comparison:
        """Over the seeds, of each seed's mean; with Student's interval."""
        values = column(frame, name).groupby(frame["key"]).mean().dropna()
        if len(values) < 2:
            return self.state(quantity, paper, values.mean() if len(values) else None)
        reach = stats.t.ppf(0.975, len(values) - 1) * values.sem()
        return self.state(quantity, paper, values.mean(), values.mean() - reach, values.mean() + reach)

    def rate(self, quantity: str, paper: Any, outcomes: pd.Series) -> Comparison:
        """The share of true outcomes among those that apply; with Wilson's interval."""
        known = outcomes.dropna().astype(bool)
        if not len(known):
            return self.state(quantity, paper, None)
        interval = stats.binomtest(int(known.sum()), len(known)).proportion_ci(method="wilson")
        return self.state(quantity, paper, known.mean(), *interval)

    def substitution(self, label: str, paper: Any = 1.0) -> Comparison:
        return self.rate(f"{label}: runs at 100% after substitution", paper, column(self.runs, "fits_accuracy") == 1)


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """As numbers; all missing if no run produced it."""
    return frame[name].astype(float) if name in frame else pd.Series(np.nan, index=frame.index)
