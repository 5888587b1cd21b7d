"""Figure 6: how the number of representations grows with n."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mechdihedral.paper.experiment import Experiment, Needs, Outcome, Samples, Scope
from mechdihedral.paper.statistics import Comparison
from mechdihedral.probes.core.analysis import MIN_SHARE
from mechdihedral.viz import aggregates

THRESHOLDS = (0.0, MIN_SHARE, 0.02, 0.05)
RESAMPLES = 1000


def _needs(scope: Scope) -> Needs:
    largest = {"mlp": scope.max_n, "transformer": scope.transformer_max_n}
    needs = {
        ("MLP" if arch == "mlp" else arch, 2**k): scope.need(3 if arch == "mlp" else 2, f"D{2**k}", arch)
        for arch in largest
        for k in range(1, largest[arch].bit_length())
    }
    # A run from D512 on takes minutes, so those sizes get one seed.
    return {label: (setting, seeds if label[1] < 512 else 1) for label, (setting, seeds) in needs.items()}


def fit_laws(n: Float[np.ndarray, " run"], count: Float[np.ndarray, " run"]) -> dict[str, float]:
    """Least squares for a + b·log₂n and for c·n^p. Both have two parameters, so `evidence`, the power law's AIC
    less the logarithm's, is positive where the logarithm fits better.
    """
    slope, intercept = np.polyfit(np.log2(n), count, 1)
    exponents = np.linspace(-1, 2, 601)
    powers = n ** exponents[:, None]
    scales = powers @ count / np.square(powers).sum(axis=1)
    errors = np.square(scales[:, None] * powers - count).sum(axis=1)
    best, logarithmic = errors.argmin(), np.square(intercept + slope * np.log2(n) - count).sum()
    evidence = len(n) * np.log((errors[best] + 1e-12) / (logarithmic + 1e-12))
    return {
        "slope": slope,
        "intercept": intercept,
        "exponent": exponents[best],
        "scale": scales[best],
        "evidence": evidence,
    }


def _analyse(samples: Samples, title: str) -> Outcome:
    columns = ["model", "n", "seed", "threshold", "count"]
    counts: list[Any] = [
        (model, n, run["seed"], threshold, sum(share >= threshold for share in run["shares"]))
        for (model, n), sample in samples.items()
        for run in sample.runs.to_dict("records")
        for threshold in THRESHOLDS
    ]
    data, rows, curves = pd.DataFrame(counts, columns=columns), [], {}
    for (model, threshold), part in data.groupby(["model", "threshold"], sort=False):
        if part["n"].nunique() < 3:
            continue
        n, count, random = part["n"].to_numpy(float), part["count"].to_numpy(float), np.random.default_rng(0)
        fit, own = fit_laws(n, count), [sample for label, sample in samples.items() if label[0] == model]
        draws = [pick for pick in random.integers(len(n), size=(RESAMPLES, len(n))) if len(set(n[pick])) > 2]
        resampled = pd.DataFrame([fit_laws(n[pick], count[pick]) for pick in draws])
        sizes = (len(n), sum(len(sample.all) for sample in own) - len(n), own[0].recipe)
        for name, text, paper in (
            ("slope", "clusters gained when n doubles", "constant"),
            ("exponent", "exponent of a power law", None),
            ("evidence", "AIC in favour of the logarithm", "logarithmic"),
        ):
            low, high = resampled[name].quantile([0.025, 0.975])
            rows.append(Comparison(f"{model}, share ≥ {threshold:g}: {text}", paper, fit[name], low, high, *sizes))
        if threshold == MIN_SHARE:
            curves[model] = fit
    rows += [
        sample.mean(f"{model}, D{n}: clusters", None, sample.runs, "clusters") for (model, n), sample in samples.items()
    ]
    return Outcome(rows, data, aggregates.scaling(title, data, curves, MIN_SHARE))


EXPERIMENTS = {"figure6": Experiment("Representations against the size of the group", _needs, _analyse)}
