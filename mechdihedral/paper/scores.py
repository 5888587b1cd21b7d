"""Fits, geometry and generators: Tables 1 and 4 to 8, section 5's statistics, and Figure 17."""

from mechdihedral.paper.experiment import Experiment, Needs, Outcome, Samples, Scope, stacked
from mechdihedral.paper.frequencies import two_layers
from mechdihedral.paper.statistics import Comparison, column
from mechdihedral.probes.graphs.phases import CONCENTRATED
from mechdihedral.viz import aggregates

BASES = ("rp", "srp", *(f"2D_{frequency}" for frequency in range(1, 9)))
TABLE_1 = {"MLP": (0.993, 0.999), "transformer": (0.974, 0.977)}
TABLE_4 = {"coset_score": 0.9968, "disjointness": 0.9999, "r2": 0.9934, "r2_learned": 0.9934, "trace_rho": 0.9968}
TABLE_5 = {
    "MLP": [(0.9999, 0.9999, 0.9995, 0.9999, 0.9999, 0.9999, 0.9996, 0.9999, 0.9999, 0.9999)],
    "transformer": [(0.9998, 0.9998, 0.9964, 0.9962, 0.9993, 0.9967, 0.9966, 0.9994, 0.9969, 0.9962)],
}
TABLE_6 = {
    "MLP": [
        (0.9999, 0.9999, 0.9968, 0.9990, 0.9831, 0.9987, 0.9958, 0.9997, 0.9967, 0.9989),
        (0.9988, 0.9988, 0.9879, 0.9902, 0.9769, 0.9892, 0.9863, 0.9995, 0.9881, 0.9900),
    ],
    "transformer": [
        (0.9981, 0.9986, 0.9971, 0.9970, 0.9999, 0.9952, 0.9972, 0.9946, 0.9975, 0.9941),
        (0.9994, 0.9993, 0.9735, 0.9727, 0.9906, 0.9745, 0.9740, 0.9998, 0.9745, 0.9722),
    ],
    "transformer, no schedule": [
        (0.9849, 0.9812, 0.9719, 0.9673, 0.9662, 0.9673, 0.9736, 0.9814, 0.9735, 0.9705),
        (0.9096, 0.9084, 0.8642, 0.8611, 0.8638, 0.8696, 0.8707, 0.9203, 0.8677, 0.8699),
    ],
}
TABLE_7 = {"phases_vs_pairing": 0.9784, "phases_vs_matching": 0.9605, "pairing_vs_matching": 0.9479}
TABLE_8 = {"MLP": (0.9997, 0.9931, 0.9987), "transformer": (0.9998, 0.9945, 0.9985)}
SECTION_5 = {
    "trace_rho": 0.9999,
    "crossings": 0.0031,
    "closure": 1.0,
    "trace_rho_null": 0.0667,
    "crossings_null": 25.4125,
}
NAMES = {
    "coset_score": "s_cluster",
    "r2": "R² by one irrep",
    "r2_learned": "R² by the learned irreps",
    "trace_rho": "trace |ρ|",
    "trace_rho_null": "trace |ρ|, shuffled",
    "crossings_null": "crossings, shuffled",
    "closure_null": "closure, shuffled",
    "relative_radius": "relative radius",
    "active_match": "active sets' match to cosets",
    "active_match_null": "active sets' match, shuffled",
}


def _outcome(samples: Samples, rows: list[Comparison]) -> Outcome:
    return Outcome(rows, stacked({label: sample.clusters for label, sample in samples.items()}))


def _means(
    samples: Samples, label: str, paper: dict[str, float | None], layer: int = 0, irrep: str = ""
) -> list[Comparison]:
    sample, where = samples[label], f", layer {layer}" * bool(layer) + f", {irrep}" * (irrep in BASES)
    clusters = sample.layer(layer, irrep)
    return [sample.mean(f"{label}{where}: {NAMES.get(name, name)}", paper[name], clusters, name) for name in paper]


def _table_1(samples: Samples, _: str) -> Outcome:
    rows = []
    for label, (score, disjointness) in TABLE_1.items():
        rows += _means(samples, label, {"coset_score": score, "disjointness": disjointness}, irrep="2D_.*")
    return _outcome(samples, rows)


def _table_4(samples: Samples, _: str) -> Outcome:
    return _outcome(samples, [*_means(samples, "RNN", dict(TABLE_4)), samples["RNN"].substitution("RNN")])


def _by_basis(samples: Samples, table: dict[str, list], layers: int) -> Outcome:
    """The means over the bases come first, and then each basis."""
    overall, each = [], []
    for label, sample in samples.items():
        for layer in range(layers):
            values = table[label][layer] if label in table else ()
            mean = round(sum(values) / len(values), 4) if values else None
            overall += _means(samples, label, {"r2": mean, "r2_learned": mean}, layer)
            for irrep, value in zip(BASES, values, strict=False):
                each += _means(samples, label, {"r2": value, "r2_learned": value}, layer, irrep)
        overall.append(sample.substitution(label, 1.0 if label in ("MLP", "transformer") else None))
    return _outcome(samples, overall + each)


def _table_7(samples: Samples, _: str) -> Outcome:
    rows = []
    for label, sample in samples.items():
        planar = sample.layer(0, "2D_.*")
        for scope, chosen in (("cosets", planar[column(planar, "cosets") < 36]), ("all 2-D clusters", planar)):
            for name, paper in TABLE_7.items():
                quantity = f"{label}, {scope}: {name.replace('_', ' ')}"
                rows.append(sample.rate(quantity, paper if scope == "cosets" else None, column(chosen, name)))
    return _outcome(samples, rows)


def _long_products(scope: Scope) -> Needs:
    models: dict[str, dict] = {
        "MLP": {"arch": "mlp", "layers": 2},
        "transformer": {"arch": "transformer", "mlp_layers": 2},
    }
    return {
        f"{label}, {n} factors": scope.need(1, "D6", length=n, **models[label]) for label in models for n in (3, 4, 5)
    }


def _table_8(samples: Samples, _: str) -> Outcome:
    papers = [value for values in TABLE_8.values() for value in values]
    rows = [
        _means(samples, label, {"r2": paper, "r2_learned": paper}) for label, paper in zip(samples, papers, strict=True)
    ]
    return _outcome(samples, sum(rows, []))


def _section_5(samples: Samples, _: str) -> Outcome:
    rows = []
    for label, sample in samples.items():
        planar = sample.layer(0, "2D_.*")
        passes = column(planar, "concentration") >= CONCENTRATED
        rows.append(sample.rate(f"{label}: A_sum and B_dif concentrated", 0.9981, passes))
        for name, paper in (("A_dif", 0.0), ("B_sum", 0.0003)):
            rows.append(
                sample.rate(
                    f"{label}: {name} concentrated", paper, column(planar, f"{name}_concentration") >= CONCENTRATED
                )
            )
        sides = [column(planar, f"reflection_{side}") for side in "ab"]
        agree = (sides[0] == sides[1])[sides[0].notna() & sides[1].notna()]
        rows.append(sample.rate(f"{label}: a and b give the same k", 1.0, agree))
        rows.append(
            sample.rate(f"{label}: one reflection generator, no tie", 0.9981, column(planar, "reflection").notna())
        )
        rows += _means(samples, label, {**SECTION_5, "closure_null": None}, irrep="2D_.*")
        rows += _means(samples, label, {"active_match": None, "active_match_null": None})
        rows.append(
            sample.rate(f"{label}: Algorithm 1 scores 100%", None, column(sample.runs, "algorithm_accuracy") == 1)
        )
        rows.append(sample.mean(f"{label}: logits that it explains", None, sample.runs, "algorithm_explained"))
    return _outcome(samples, rows)


def _random_control(scope: Scope) -> Needs:
    tables = {"D18": scope.both(), "random": scope.both("random36", (6, 2))}
    return {f"{label}, {table}": need for table, needs in tables.items() for label, need in needs.items()}


def _figure_17(samples: Samples, title: str) -> Outcome:
    claims = {"r2": "lower", "coset_score": "lower", "relative_radius": "higher", "disjointness": "lower"}
    rows = [
        sample.mean(f"{label}: {NAMES.get(name, name)}", claim if "random" in label else None, sample.layer(), name)
        for name, claim in claims.items()
        for label, sample in samples.items()
    ]
    panels = {
        NAMES.get(name, name): {label: column(sample.layer(), name).dropna() for label, sample in samples.items()}
        for name in claims
    }
    return Outcome(rows, _outcome(samples, rows).data, aggregates.distributions(title, panels))


EXPERIMENTS = {
    "figure17": Experiment("D18 against a random table, with the analysis forced", _random_control, _figure_17),
    "table1": Experiment("Coset clustering and disjointness on D18", Scope.both, _table_1),
    "table4": Experiment("RNNs on D18", lambda scope: {"RNN": scope.need(10, arch="rnn")}, _table_4),
    "table5": Experiment(
        "R² of one-layer models on D18", Scope.both, lambda samples, _: _by_basis(samples, TABLE_5, 1)
    ),
    "table6": Experiment(
        "R² of two-layer models on D18", two_layers, lambda samples, _: _by_basis(samples, TABLE_6, 2)
    ),
    "table7": Experiment("Agreement of the three ways to the generator", Scope.both, _table_7),
    "table8": Experiment("R² on longer products in D6", _long_products, _table_8),
    "section5": Experiment("Phases, traces and closure on D18", Scope.both, _section_5),
}
