"""What the paper leaves open: hinges and causal tests in both architectures, and groups that are not dihedral."""

from dataclasses import replace

import pandas as pd

from mechdihedral.groups import Group
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.paper.experiment import Experiment, Findings, Need, Scope, row_by_row
from mechdihedral.paper.experiments.fits import cluster_means
from mechdihedral.paper.experiments.frequencies import learned_graphs, quality
from mechdihedral.paper.sample import PLANAR, Comparison, Sample, column
from mechdihedral.probes.graphs.neuron_hinges import PART_NEURONS
from mechdihedral.probes.graphs.shapes import Shape

# Abelian, dicyclic, products, solvable permutation groups, and those built on the two smallest non-abelian simple ones.
OTHER_GROUPS = ("C36", "Dic6", "Dic15", "C5xS3", "C3xA4", "S4", "C2xS4", "A5", "S5", "PSL7")

HINGE_SCORES = ("rank_one", "agreement", "agreement_null", "output_alignment")
CAUSAL_SCORES = (
    "interchange_r2",
    "interchange_r2_null",
    "interchange_r2_with_answer",
    "steering_r2",
    "steering_r2_null",
)
SUBGROUP_SCORES = ("subgroup_neurons", "subgroup_order", "subgroup_score", "subgroup_null")
ARRANGEMENTS = {
    "one": "one hinge",
    "several": "several hinges",
    "continuum": "a continuum of hinges",
    "none": "no hinge",
    "few": "too few neurons to tell",
}
ACCOUNT = {
    "algorithm_certified": "inputs certified by Algorithm 1",
    "algorithm_explained": "logits explained by Algorithm 1",
    "algorithm_ceiling": "the ceiling of any function of a⁻¹·c·b⁻¹",
    "algorithm_answer": "logits in the answer term",
    "algorithm_answer_null": "the answer term's null",
    "algorithm_explained_with_answer": "logits explained with the answer term",
}


def _account(sample: Sample) -> list[Comparison]:
    return [sample.mean(f"{sample.label}: {words}", None, sample.runs, name) for name, words in ACCOUNT.items()]


def _arrangement_of(clusters: pd.DataFrame) -> pd.Series:
    """Each cluster's key in `ARRANGEMENTS`, or whatever else its run recorded."""
    recorded = clusters.reindex(columns=["hinges"])["hinges"].astype(object)
    is_few = (recorded == "none") & (column(clusters, "neurons") < PART_NEURONS)
    return recorded.mask(is_few, "few")


def _arrangements(sample: Sample) -> list[Comparison]:
    """How often each arrangement occurs, among the clusters on which the hinge test says anything."""
    found = _arrangement_of(sample.layer())
    tested = found[found.isin(ARRANGEMENTS)]
    return [
        sample.rate(f"{sample.label}: clusters with {words}", None, tested == name)
        for name, words in ARRANGEMENTS.items()
    ]


def _hinges(sample: Sample) -> list[Comparison]:
    comparisons = cluster_means(sample, dict.fromkeys(HINGE_SCORES + CAUSAL_SCORES), irrep=PLANAR)
    return [*comparisons, *_arrangements(sample), *_account(sample)]


def _shape(group: Group, cluster: pd.Series) -> str:
    """A cluster's graph in words that a relabelling leaves alone. The orders are those of the generators' matrices."""
    if cluster["hinges"] in ARRANGEMENTS and cluster["hinges"] != "one":
        return ARRANGEMENTS[cluster["hinges"]]
    recorded = cluster.get("shape")  # older runs have none
    if isinstance(recorded, str) and not Shape(recorded).is_graph:
        return f"the shape {recorded}"
    matrices = group.classes(cluster["irrep"])  # elements with one matrix share a label
    orders = [len(set(matrices[group.subgroup(name)])) for name in cluster["generators"]]
    listed = ", ".join(str(order) for order in sorted(orders) if order > 1)
    return f"{cluster['cosets']:.0f} vertices, generators of order {listed}"


def _graphs(sample: Sample) -> list[Comparison]:
    """For each irrep of two dimensions or more, how often each kind of graph is learned."""
    group = sample.setting.task.group
    comparisons = []
    for name, irrep in group.irreps.items():
        own = sample.layer(0, name)
        clusters = own.assign(hinges=_arrangement_of(own)).dropna(subset="hinges")  # runs of release 0.1.0 have none
        if irrep.dimension == 1 or clusters.empty:
            continue
        shapes = pd.Series({key: _shape(group, cluster) for key, cluster in clusters.iterrows()})
        for shape in shapes.value_counts().index:
            learned = (shapes == shape).reindex(sample.runs.index, fill_value=False)
            comparisons.append(sample.rate(f"{sample.label}, {name}: runs with {shape}", None, learned))
    return comparisons


def _other_groups(samples: list[Sample], title: str) -> Findings:
    findings = learned_graphs(samples, title)
    for sample in samples:
        group = sample.setting.task.group
        wide = [name for name, irrep in group.irreps.items() if irrep.dimension > 1]
        scores = dict.fromkeys(
            ("agreement", "agreement_null", "closure", "closure_null", "steering_r2", "steering_r2_null")
        )
        if not isinstance(group, PolygonGroup):  # whose runs record active sets in place of subgroups
            scores |= dict.fromkeys(SUBGROUP_SCORES)
        findings.comparisons.extend(quality(sample))
        findings.comparisons.extend(cluster_means(_counting_absent_subgroups(sample), scores, irrep="|".join(wide)))
        findings.comparisons.extend(_arrangements(sample))
        findings.comparisons.extend(_account(sample))
        findings.comparisons.extend(_graphs(sample))
    return findings


def _counting_absent_subgroups(sample: Sample) -> Sample:
    """A cluster for which no subgroup was found has no such neurons, and must count against the claim."""
    clusters = sample.every_cluster
    shares = column(clusters, "subgroup_neurons").fillna(0)
    return replace(sample, every_cluster=clusters.assign(subgroup_neurons=shares))


def _each_group(scope: Scope) -> list[Need]:
    return [scope.mlp(name, seeds=3, label=name) for name in OTHER_GROUPS]


hinges = Experiment("Hinges, Algorithm 1 and the causal tests on D18", Scope.both, row_by_row(_hinges))
groups = Experiment("Beyond dihedral groups, MLPs", _each_group, _other_groups)
