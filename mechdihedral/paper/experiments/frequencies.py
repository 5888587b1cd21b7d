"""Which graphs are learned, and how often: Figures 4, 18 and 19, and what the recipe changes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pandas as pd

from mechdihedral.paper import figures, reported
from mechdihedral.paper.experiment import (
    MLP,
    MLP_SEEDS,
    TRANSFORMER,
    TRANSFORMER_SEEDS,
    Experiment,
    Findings,
    Need,
    Scope,
    stacked,
)
from mechdihedral.paper.experiments.fits import two_layers
from mechdihedral.paper.experiments.generators import concentrated
from mechdihedral.paper.sample import COUNT, PLANAR, Comparison, Sample, column
from mechdihedral.paper.statistics import mean_over_runs, rate_over_runs

# The fits that are tried where the default one loses rows: each one's column, and what it is called.
WIDER_FITS = {
    "fits_accuracy_learned": "the learned irreps",
    "fits_accuracy_second_order": "one irrep to second order",
    "fits_accuracy_learned_second_order": "the learned irreps to second order",
}
SIGN_COSETS = 2  # a one-dimensional irrep has this many, and no graph to speak of


def _rates(sample: Sample, layer: int) -> pd.DataFrame:
    """For each irrep but the trivial one, how often it is learned and with how many neurons."""
    group = sample.setting.task.group
    clusters = sample.layer(layer)
    rows = []
    for name in list(group.irreps)[1:]:
        rate = rate_over_runs(sample.learned(name, layer))
        neurons = column(clusters, "neurons")[clusters["irrep"] == name]
        row = {"irrep": name, "layer": layer, "cosets": group.classes(name).max() + 1, "order": group.order}
        row |= {"rate": rate.value, "low": rate.low, "high": rate.high}
        row |= {"neurons": neurons.mean(), "seeds": rate.runs}
        rows.append(row)
    return pd.DataFrame(rows).astype({"rate": float, "low": float, "high": float})


def learned_graphs(
    samples: list[Sample], title: str, more: Callable[[Sample], Iterable[Comparison]] = lambda sample: ()
) -> Findings:
    """The number of clusters in a run, how often each irrep is among them, and then `more` for each sample."""
    panels = {}
    comparisons = []
    for sample in samples:
        layers = sample.setting.architecture.n_layers
        for layer in range(layers):
            name = sample.label if layers == 1 else f"{sample.label}, layer {layer}"
            panels[name] = _rates(sample, layer)
            counts = sample.layer(layer).groupby(level=0).size().reindex(sample.runs.index, fill_value=0)
            comparisons.append(sample.called(name).compare("clusters in a run", mean_over_runs(counts, COUNT)))
            if sample.setting.task.name == "D18" and layers == 1:
                comparisons += _preferences(sample, panels[name])
    comparisons += [row for sample in samples for row in more(sample)]
    return Findings(comparisons, stacked(panels), figures.rates(title, panels))


def _preferences(sample: Sample, rates: pd.DataFrame) -> Iterator[Comparison]:
    """Figure 4's claim that graphs with fewer vertices than the group are learned more often."""
    paper = reported.MLPS_WITH_2D_6 if sample.setting.architecture.kind == "mlp" else None
    planar = rates[rates["cosets"] > SIGN_COSETS]
    is_smaller = planar["cosets"] < planar["order"]
    smaller = pd.concat([sample.learned(name) for name in planar["irrep"][is_smaller]])
    full_size = pd.concat([sample.learned(name) for name in planar["irrep"][~is_smaller]])
    yield sample.rate("runs that learn 2D_6", sample.learned("2D_6"), paper)
    yield sample.rate("rate of a given smaller 2-D graph", smaller, "preferred")
    yield sample.rate("rate of a given full-size 2-D graph", full_size)


def quality(sample: Sample) -> Iterator[Comparison]:
    """Whether the runs solve the task, and how well their neurons are fitted."""
    yield sample.solving("runs that reach 100%")
    yield sample.mean("one-irrep R²", sample.layer(), "r2")
    yield sample.mean("live neurons", sample.runs, "live_neurons")
    yield sample.substitution()


def _under_a_recipe(sample: Sample) -> Iterator[Comparison]:
    yield from quality(sample)
    for name, words in WIDER_FITS.items():  # only the runs that lose rows under the default fit have these
        yield sample.rate(f"of the others, at 100% with {words}", column(sample.runs, name).dropna() == 1)
    yield sample.rate("concentrated", concentrated(sample.layer(0, PLANAR)), reported.CONCENTRATED)


def _odd_n(scope: Scope) -> list[Need]:
    return [scope.mlp("D19", seeds=40), scope.transformer("D19", seeds=6)]


def _plain_two_layers(scope: Scope) -> list[Need]:
    return [need for need in two_layers(scope) if need.label in (MLP, TRANSFORMER)]


def _both_recipes(scope: Scope) -> list[Need]:
    return [
        scope.need("MLP, fast", seeds=MLP_SEEDS, recipe="fast"),
        scope.need("MLP, paper", seeds=3, recipe="paper"),
        scope.need("transformer, fast", seeds=TRANSFORMER_SEEDS, arch="transformer", recipe="fast"),
        scope.need("transformer, paper", seeds=2, arch="transformer", recipe="paper"),
    ]


figure4 = Experiment("Figure 4: Cayley graphs learned on D18", Scope.both, learned_graphs)
figure18 = Experiment("Figure 18: Cayley graphs learned on D19", _odd_n, learned_graphs)
figure19 = Experiment("Figure 19: Cayley graphs learned by two-layer models on D18", _plain_two_layers, learned_graphs)
recipes = Experiment(
    "The fast recipe against the paper's, on D18", _both_recipes, partial(learned_graphs, more=_under_a_recipe)
)
