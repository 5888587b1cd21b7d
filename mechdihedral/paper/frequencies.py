"""Which graphs and generators are learned, and how often: Figures 4, 5, 18, 19 and 43, and our own two studies."""

from functools import partial

import numpy as np
import pandas as pd

from mechdihedral import groups
from mechdihedral.paper.experiment import Experiment, Needs, Outcome, Samples, Scope, stacked
from mechdihedral.paper.statistics import Comparison, Sample, column
from mechdihedral.probes.graphs.phases import CONCENTRATED
from mechdihedral.viz import aggregates

OTHER_GROUPS = ("S4", "A5", "S5", "Dic6")


def _rates(sample: Sample, layer: int = 0) -> pd.DataFrame:
    group, rows = groups.by_name(sample.all["group"].iloc[0]), []
    for name in list(group.irreps)[1:]:
        rate, neurons = (
            sample.rate(name, None, sample.learned(name, layer)),
            column(sample.layer(layer, name), "neurons"),
        )
        rows.append(
            {"irrep": name, "layer": layer, "cosets": group.classes(name).max() + 1, "order": group.order}
            | {"rate": rate.ours, "low": rate.low, "high": rate.high, "neurons": neurons.mean(), "seeds": rate.seeds}
        )
    return pd.DataFrame(rows).astype({"rate": float, "low": float, "high": float})


def _learned(samples: Samples, title: str, layers: int = 1) -> Outcome:
    panels, rows = {}, []
    for label, sample in samples.items():
        for layer in range(layers):
            name = label + f", layer {layer}" * (layers > 1)
            rates = panels[name] = _rates(sample, layer)
            counts = sample.layer(layer).groupby("key").size().reindex(sample.runs["key"], fill_value=0)
            rows.append(sample.mean(f"{name}: clusters in a run", None, counts.rename("n").reset_index(), "n"))
            if rates["order"].iloc[0] == 36 and layers == 1:
                paper = 0.877 if label in ("MLP", "fast", "paper") else None
                rows.append(sample.rate(f"{name}: runs that learn 2D_6", paper, sample.learned("2D_6")))
                for kind, chosen in (("smaller", rates["cosets"] < 36), ("full-size", rates["cosets"] == 36)):
                    names = rates["irrep"][chosen & (rates["cosets"] > 2)]
                    outcomes = pd.concat([sample.learned(each) for each in names])
                    claim = "preferred" if kind == "smaller" else None
                    rows.append(sample.rate(f"{name}: rate of a given {kind} 2-D graph", claim, outcomes))
    return Outcome(rows, stacked(panels), aggregates.rates(title, panels))


def _generators(samples: Samples, title: str) -> Outcome:
    (sample,), group = samples.values(), groups.Dihedral(18)
    counts, rows = {}, []
    for name, irrep in group.irreps.items():
        if irrep.frequency:
            found = column(sample.layer(0, name), "reflection").dropna().astype(int)
            counts[name] = np.bincount(found, minlength=group.modulus(irrep.frequency))
            label = f"{name}: p of uniformity over {len(found)} generators"
            rows.append(sample.state(label, "about uniform", _uniformity(counts[name])))
    planar = sample.layer(0, "2D_.*")
    for status in ("full", "tie"):
        rows.append(
            sample.rate(f"2-D clusters with status {status}", None, planar.get("status", planar["irrep"]) == status)
        )
    data = pd.DataFrame([{"irrep": name, "k": k, "count": n} for name in counts for k, n in enumerate(counts[name])])
    return Outcome(rows, data, aggregates.histograms(f"{title} ({len(sample.runs)} seeds)", counts))


def _uniformity(counts: np.ndarray) -> float | None:
    """Pearson's test against simulated draws, since the counts may be small."""
    if not counts.any():
        return None
    draws = np.random.default_rng(0).multinomial(counts.sum(), np.full(len(counts), 1 / len(counts)), 9999)
    return float((1 + np.sum(np.square(draws).sum(axis=1) >= np.square(counts).sum())) / 10000)


def _quality(label: str, sample: Sample) -> list[Comparison]:
    return [
        sample.rate(f"{label}: runs that reach 100%", None, sample.all["key"].isin(sample.runs["key"])),
        sample.mean(f"{label}: one-irrep R²", None, sample.layer(), "r2"),
        sample.mean(f"{label}: live neurons", None, sample.runs, "live_neurons"),
        sample.substitution(label, None),
    ]


def _recipes(samples: Samples, title: str) -> Outcome:
    outcome = _learned(samples, title)
    for label, sample in samples.items():
        passes = column(sample.layer(0, "2D_.*"), "concentration") >= CONCENTRATED
        outcome.comparisons.extend([*_quality(label, sample), sample.rate(f"{label}: concentrated", 0.9981, passes)])
    return outcome


def _other_groups(samples: Samples, title: str) -> Outcome:
    outcome = _learned(samples, title)
    for label, sample in samples.items():
        wide = sample.layer()[column(sample.layer(), "cosets") > 2]
        wide = wide.assign(subgroup_neurons=column(wide, "subgroup_neurons").fillna(0))
        outcome.comparisons.extend(_quality(label, sample))
        for name, text in (
            ("subgroup_neurons", "neurons constant, up to sign, on a subgroup's cosets"),
            ("subgroup_order", "that subgroup's order"),
            ("subgroup_score", "its score"),
            ("subgroup_null", "its null"),
        ):
            outcome.comparisons.append(sample.mean(f"{label}: {text}", None, wide, name))
    return outcome


def two_layers(scope: Scope) -> Needs:
    """The authors' two-layer transformer, with and without a schedule, and one of two blocks."""
    deep = partial(scope.need, 3, "D18", "transformer")
    scheduled = {"schedule": "cosine"} if scope.recipe == "paper" else {}
    return {
        "MLP": scope.need(12, layers=2),
        "transformer": deep(mlp_layers=2, **scheduled),
        "transformer, no schedule": deep(mlp_layers=2, schedule="constant", rounds=1),
        "transformer, two blocks": deep(layers=2, **scheduled),
    }


EXPERIMENTS = {
    "figure4": Experiment("Cayley graphs learned on D18", Scope.both, _learned),
    "figure5": Experiment("Reflection generators of MLPs", lambda scope: {"MLP": scope.both()["MLP"]}, _generators),
    "figure18": Experiment("Cayley graphs learned on D19", lambda scope: scope.both("D19", (40, 6)), _learned),
    "figure19": Experiment(
        "Cayley graphs learned by two-layer models on D18",
        lambda scope: {label: two_layers(scope)[label] for label in ("MLP", "transformer")},
        partial(_learned, layers=2),
    ),
    "figure43": Experiment(
        "Reflection generators of transformers", lambda scope: {"transformer": scope.both()["transformer"]}, _generators
    ),
    "recipes": Experiment(
        "The fast recipe against the paper's, MLPs on D18",
        lambda scope: {"fast": scope.need(100, recipe="fast"), "paper": scope.need(3, recipe="paper")},
        _recipes,
    ),
    "groups": Experiment(
        "Beyond dihedral groups, MLPs",
        lambda scope: {name: scope.need(6, name) for name in OTHER_GROUPS},
        _other_groups,
    ),
}
