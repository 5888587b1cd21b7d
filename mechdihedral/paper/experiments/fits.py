"""How well sinusoids and cosets describe the neurons: Tables 1, 4, 5, 6 and 8, and Figure 17."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean

from mechdihedral.paper import figures, reported
from mechdihedral.paper.experiment import MLP, TRANSFORMER, Experiment, Findings, Need, Scope, all_clusters, row_by_row
from mechdihedral.paper.sample import PLANAR, QUANTITIES, Comparison, Reported, Sample, column
from mechdihedral.results.result import Row

RANDOM_TABLE_CLAIMS = {"r2": "lower", "coset_score": "lower", "relative_radius": "higher", "disjointness": "lower"}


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


def _table_1(sample: Sample) -> Iterator[Comparison]:
    return sample.cluster_means(reported.TABLE_1[sample.label], irrep=PLANAR)


def _table_4(sample: Sample) -> Iterator[Comparison]:
    yield from sample.cluster_means(reported.TABLE_4)
    yield sample.substitution(1.0)


def _by_basis(table: Mapping[str, Sequence[Sequence[float]]], samples: list[Sample], title: str) -> Findings:
    """The means over the bases come first, and then each basis."""
    overall: list[Comparison] = []
    each_basis: list[Comparison] = []
    for sample in samples:
        by_layer = table.get(sample.label, [])
        for layer in range(sample.setting.architecture.n_layers):
            values = by_layer[layer] if layer < len(by_layer) else ()
            paper_mean = round(fmean(values), 4) if values else None  # as many digits as the table has
            overall += sample.cluster_means(_both_r2(paper_mean), layer)
            for irrep, value in zip(reported.BASES, values, strict=False):
                each_basis += sample.cluster_means(_both_r2(value), layer, irrep)
        overall.append(sample.substitution(1.0 if sample.label in (MLP, TRANSFORMER) else None))
    return Findings(overall + each_basis, all_clusters(samples))


def _long_products(scope: Scope) -> list[Need]:
    need = partial(scope.need, seeds=1, group="D6")
    lengths = (3, 4, 5)
    mlps = [need(f"MLP, {n} factors", length=n, layers=2) for n in lengths]
    transformers = [need(f"transformer, {n} factors", arch="transformer", length=n, mlp_layers=2) for n in lengths]
    return mlps + transformers


def _table_8(sample: Sample) -> Iterator[Comparison]:
    by_length = reported.TABLE_8[sample.setting.architecture.kind]
    return sample.cluster_means(_both_r2(by_length[sample.setting.task.length]))


def _random_control(scope: Scope) -> list[Need]:
    return [
        scope.mlp(label="MLP, D18"),
        scope.transformer(label="transformer, D18"),
        scope.mlp("random36", seeds=6, label="MLP, random"),
        scope.transformer("random36", seeds=2, label="transformer, random"),
    ]


def _figure_17(samples: list[Sample], title: str) -> Findings:
    comparisons: list[Comparison] = []
    panels = {}
    for name, claim in RANDOM_TABLE_CLAIMS.items():
        for sample in samples:
            comparisons += sample.cluster_means({name: None if sample.setting.task.is_group else claim})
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
