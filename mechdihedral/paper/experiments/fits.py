"""How well sinusoids and cosets describe the neurons: Tables 1, 4, 5, 6 and 8, and Figure 17."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

from mechdihedral.paper import figures, reported
from mechdihedral.paper.experiment import MLP, TRANSFORMER, Experiment, Findings, Need, Scope, all_clusters, row_by_row
from mechdihedral.paper.sample import PLANAR, Comparison, Reported, Sample, column
from mechdihedral.results.result import Row

# What a column is called in a table, where that is not its name.
QUANTITIES = {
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
    "rank_one": "rank one",
    "agreement": "the hinges' agreement",
    "agreement_null": "the hinges' agreement by chance",
    "output_alignment": "output alignment",
    "interchange_r2": "R² of interchange",
    "interchange_r2_null": "R² of interchange, control",
    "interchange_r2_with_answer": "R² of interchange, with the answer term",
    "steering_r2": "R² of steering",
    "steering_r2_null": "R² of steering, control",
    "subgroup_neurons": "neurons constant, up to sign, on a subgroup's cosets",
    "subgroup_order": "that subgroup's order",
    "subgroup_score": "its score",
    "subgroup_null": "its null",
}
RANDOM_TABLE_CLAIMS = {"r2": "lower", "coset_score": "lower", "relative_radius": "higher", "disjointness": "lower"}


def cluster_means(
    sample: Sample, claims: Mapping[str, Reported], layer: int = 0, irrep: str = ".*"
) -> list[Comparison]:
    """The mean of each column in `claims`, over a layer's clusters whose irrep matches a regular expression."""
    place = sample.label
    if layer > 0:
        place += f", layer {layer}"
    if irrep in reported.BASES:
        place += f", {irrep}"
    clusters = sample.layer(layer, irrep)
    return [
        sample.mean(f"{place}: {QUANTITIES.get(name, name)}", claim, clusters, name) for name, claim in claims.items()
    ]


def substitution(sample: Sample, paper: Reported) -> Comparison:
    """The row for the paper's main test."""
    return sample.substitution(f"{sample.label}: runs at 100% after substitution", paper)


def two_layers(scope: Scope) -> list[Need]:
    """The two-layer MLP; the authors' two-layer transformer, with and without a schedule; and one of two blocks."""
    transformer = partial(scope.need, seeds=3, arch="transformer")
    scheduled: Row = {"schedule": "cosine"} if scope.recipe == "paper" else {}  # `fast` has a schedule of its own
    return [
        scope.need(MLP, seeds=12, layers=2),
        transformer(TRANSFORMER, mlp_layers=2, **scheduled),
        transformer("transformer, no schedule", mlp_layers=2, schedule="constant", rounds=1),
        transformer("transformer, two blocks", layers=2, **scheduled),
    ]


def _both_r2(paper: Reported) -> dict[str, Reported]:
    """The paper does not say which R² it gives, so its value stands beside each of ours."""
    return {"r2": paper, "r2_learned": paper}


def _table_1(sample: Sample) -> list[Comparison]:
    return cluster_means(sample, reported.TABLE_1[sample.label], irrep=PLANAR)


def _table_4(sample: Sample) -> list[Comparison]:
    return [*cluster_means(sample, reported.TABLE_4), substitution(sample, 1.0)]


def _by_basis(table: Mapping[str, Sequence[Sequence[float]]], samples: list[Sample], title: str) -> Findings:
    """The means over the bases come first, and then each basis."""
    overall = []
    each_basis = []
    for sample in samples:
        by_layer = table.get(sample.label, [])
        for layer in range(sample.setting.architecture.n_layers):
            values = by_layer[layer] if layer < len(by_layer) else ()
            paper_mean = round(fmean(values), 4) if values else None  # as many digits as the table has
            overall += cluster_means(sample, _both_r2(paper_mean), layer)
            for irrep, value in zip(reported.BASES, values, strict=False):
                each_basis += cluster_means(sample, _both_r2(value), layer, irrep)
        overall.append(substitution(sample, 1.0 if sample.label in (MLP, TRANSFORMER) else None))
    return Findings(overall + each_basis, all_clusters(samples))


def _long_products(scope: Scope) -> list[Need]:
    need = partial(scope.need, seeds=1, group="D6")
    lengths = (3, 4, 5)
    mlps = [need(f"MLP, {n} factors", length=n, layers=2) for n in lengths]
    transformers = [need(f"transformer, {n} factors", arch="transformer", length=n, mlp_layers=2) for n in lengths]
    return mlps + transformers


def _table_8(sample: Sample) -> list[Comparison]:
    by_length = reported.TABLE_8[sample.setting.architecture.kind]
    return cluster_means(sample, _both_r2(by_length[sample.setting.task.length]))


def _random_control(scope: Scope) -> list[Need]:
    return [
        scope.mlp(label="MLP, D18"),
        scope.transformer(label="transformer, D18"),
        scope.mlp("random36", seeds=6, label="MLP, random"),
        scope.transformer("random36", seeds=2, label="transformer, random"),
    ]


def _figure_17(samples: list[Sample], title: str) -> Findings:
    comparisons = []
    panels = {}
    for name, claim in RANDOM_TABLE_CLAIMS.items():
        for sample in samples:
            comparisons += cluster_means(sample, {name: None if sample.setting.task.is_group else claim})
        panels[QUANTITIES.get(name, name)] = {each.label: column(each.layer(), name).dropna() for each in samples}
    return Findings(comparisons, all_clusters(samples), figures.distributions(title, panels))


def _rnn(scope: Scope) -> list[Need]:
    return [scope.need("RNN", seeds=10, arch="rnn")]


figure17 = Experiment("Figure 17: D18 against a random table, with the analysis forced", _random_control, _figure_17)
table1 = Experiment("Table 1: coset clustering and disjointness on D18", Scope.both, row_by_row(_table_1))
table4 = Experiment("Table 4: RNNs on D18", _rnn, row_by_row(_table_4))
table5 = Experiment("Table 5: R² of one-layer models on D18", Scope.both, partial(_by_basis, reported.TABLE_5))
table6 = Experiment("Table 6: R² of two-layer models on D18", two_layers, partial(_by_basis, reported.TABLE_6))
table8 = Experiment("Table 8: R² on longer products in D6", _long_products, row_by_row(_table_8))
