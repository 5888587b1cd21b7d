"""Figures 9 to 14: the scores over learning rates and penalties, for each kind of model."""

from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from mechdihedral.paper.experiment import Experiment, Needs, Outcome, Samples, Scope
from mechdihedral.paper.statistics import Comparison, column
from mechdihedral.viz import aggregates

# Multiples of the recipe's own values. The paper's text does not list its grid.
RATES = (1 / 3, 1, 3)
PENALTIES = (0.1, 1, 10)
MEASURES = {"r2": "R²", "coset_score": "s_cluster", "disjointness": "disjointness"}

Models = dict[str, dict[str, Any]]


def _needs(models: Models, scope: Scope) -> Needs:
    needs = {}
    for label, options in models.items():
        recipe = scope.need(1, **options)[0].recipe
        for rate, penalty in product(RATES, PENALTIES):
            cell: Any = {"learning_rate": recipe.learning_rate * rate, "penalty": recipe.penalty * penalty}
            needs[label, *cell.values()] = scope.need(1, **options, **cell, rounds=1)
    return needs


def _analyse(samples: Samples, title: str) -> Outcome:
    cells = [
        {"model": label, "learning_rate": rate, "penalty": penalty, "seeds": len(sample.all)}
        | {"solved": len(sample.runs), "substituted": (column(sample.runs, "fits_accuracy") == 1).sum()}
        | {name: column(sample.layer(), name).mean() for name in MEASURES}
        for (label, rate, penalty), sample in samples.items()
    ]
    data, rows, any_sample = pd.DataFrame(cells), [], next(iter(samples.values()))
    for label, part in data.groupby("model", sort=False):
        runs, solved, kept = (int(part[name].sum()) for name in ("seeds", "solved", "substituted"))
        for text, hits, trials in (
            ("reach 100%", solved, runs),
            ("of those, keep it under substitution", kept, solved),
        ):
            rate = any_sample.rate("", None, pd.Series([True] * hits + [False] * (trials - hits)))
            sizes = (solved, runs - solved, any_sample.recipe)
            rows.append(Comparison(f"{label}: {text}", "all but the edge", rate.ours, rate.low, rate.high, *sizes))
    return Outcome(rows, data, aggregates.heatmaps(title, data, MEASURES))


def _depths(*depths: int) -> Models:
    mlps = {f"{depth}-layer MLP": {"arch": "mlp", "layers": depth} for depth in depths}
    return mlps | {f"{depth}-layer transformer": {"arch": "transformer", "mlp_layers": depth} for depth in depths}


FIGURES: dict[str, tuple[str, Models]] = {
    "figure9": ("one and two layers", _depths(1, 2)),
    "figure10": ("three and four layers", _depths(3, 4)),
    "figure11": ("MLP widths", {f"width {width}": {"width": width} for width in (64, 256, 1024)}),
    "figure12": ("transformer widths", {f"d_model {d}": {"arch": "transformer", "d_model": d} for d in (32, 64, 256)}),
    "figure13": (
        "the quadratic activation",
        {a: {"arch": a, "activation": "quadratic"} for a in ("mlp", "transformer")},
    ),
    "figure14": ("the RNN", {"RNN": {"arch": "rnn"}}),
}
EXPERIMENTS = {
    name: Experiment(f"Learning rate and penalty on D18: {title}", partial(_needs, models), _analyse)
    for name, (title, models) in FIGURES.items()
}
