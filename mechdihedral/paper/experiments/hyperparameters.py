"""Figures 9 to 14: the scores over learning rates and penalties, for each kind of model."""

from functools import partial
from itertools import product

import pandas as pd
from toolz import groupby

from mechdihedral.paper import figures
from mechdihedral.paper.experiment import Experiment, Findings, Need, Scope
from mechdihedral.paper.sample import Sample, column
from mechdihedral.results.result import Row

# Multiples of the recipe's own values. The paper's text does not list its grid.
RATES = (1 / 3, 1, 3)
PENALTIES = (0.1, 1, 10)
MEASURES = {"r2": "R²", "coset_score": "s_cluster", "disjointness": "disjointness"}
CLAIM = "all but the edge"

Models = dict[str, Row]  # label -> options


def _needs(models: Models, scope: Scope) -> list[Need]:
    needs = []
    for label, options in models.items():
        need = partial(scope.need, label, seeds=1, **options)
        recipe = need().setting.recipe
        for rate, penalty in product(RATES, PENALTIES):
            # One round, since more would change the penalty and hide the cells that fail.
            needs.append(need(learning_rate=recipe.learning_rate * rate, penalty=recipe.penalty * penalty, rounds=1))
    return needs


def _cell(sample: Sample) -> Row:
    """One model at one learning rate and penalty."""
    cell: Row = {
        "model": sample.label,
        "learning_rate": sample.setting.recipe.learning_rate,
        "penalty": sample.setting.recipe.penalty,
        "seeds": len(sample.every_run),
        "solved": len(sample.runs),
        "substituted": sample.survives_substitution.sum(),
    }
    clusters = sample.layer()
    return cell | {name: column(clusters, name).mean() for name in MEASURES}


def _analyse(samples: list[Sample], title: str) -> Findings:
    comparisons = []
    for cells in groupby(lambda sample: sample.label, samples).values():
        grid = Sample.pooled(cells)
        comparisons.append(grid.solving("reach 100%", CLAIM))
        comparisons.append(grid.substitution(CLAIM, "of those, keep it under substitution"))
    data = pd.DataFrame([_cell(sample) for sample in samples])
    return Findings(comparisons, data, figures.heatmaps(title, data, MEASURES))


def _depths(*depths: int) -> Models:
    mlps: Models = {f"{depth}-layer MLP": {"layers": depth} for depth in depths}
    return mlps | {f"{depth}-layer transformer": {"arch": "transformer", "mlp_layers": depth} for depth in depths}


def _figure(number: int, subject: str, models: Models) -> Experiment:
    title = f"Figure {number}: learning rate and penalty on D18, for {subject}"
    return Experiment(title, partial(_needs, models), _analyse)


MLP_WIDTHS: Models = {f"width {width}": {"width": width} for width in (64, 256, 1024)}
TRANSFORMER_WIDTHS: Models = {f"d_model {size}": {"arch": "transformer", "d_model": size} for size in (32, 64, 256)}
QUADRATIC: Models = {arch: {"arch": arch, "activation": "quadratic"} for arch in ("mlp", "transformer")}

figure9 = _figure(9, "one and two layers", _depths(1, 2))
figure10 = _figure(10, "three and four layers", _depths(3, 4))
figure11 = _figure(11, "MLP widths", MLP_WIDTHS)
figure12 = _figure(12, "transformer widths", TRANSFORMER_WIDTHS)
figure13 = _figure(13, "the quadratic activation", QUADRATIC)
figure14 = _figure(14, "the RNN", {"RNN": {"arch": "rnn"}})
