"""What the paper leaves open: hinges and causal tests in both architectures, and groups that are not dihedral."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from mechdihedral.groups import Group
from mechdihedral.groups.families.polygon import PolygonGroup
from mechdihedral.paper.experiment import Experiment, Need, Scope, row_by_row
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


def _arrangement_of(clusters: pd.DataFrame) -> pd.Series:
    """Each cluster's key in `ARRANGEMENTS`, or whatever else its run recorded."""
    recorded = clusters.reindex(columns=["hinges"])["hinges"].astype(object)
    is_few = (recorded == "none") & (column(clusters, "neurons") < PART_NEURONS)
    return recorded.mask(is_few, "few")


def _account(sample: Sample) -> Iterator[Comparison]:
    """How often each arrangement occurs where the hinge test says anything, and then how Algorithm 1 does."""
    found = _arrangement_of(sample.layer())
    tested = found[found.isin(ARRANGEMENTS)]
    for name, words in ARRANGEMENTS.items():
        yield sample.rate(f"clusters with {words}", tested == name)
    for name, words in ACCOUNT.items():
        yield sample.mean(words, sample.runs, name)


def _hinges(sample: Sample) -> Iterator[Comparison]:
    yield from sample.cluster_means(dict.fromkeys(HINGE_SCORES + CAUSAL_SCORES), irrep=PLANAR)
    yield from _account(sample)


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


def _graphs(sample: Sample) -> Iterator[Comparison]:
    """For each irrep of two dimensions or more, how often each kind of graph is learned."""
    group = sample.setting.task.group
    for name, irrep in group.irreps.items():
        own = sample.layer(0, name)
        clusters = own.assign(hinges=_arrangement_of(own)).dropna(subset="hinges")  # runs of release 0.1.0 have none
        if irrep.dimension == 1 or clusters.empty:
            continue
        shapes = pd.Series({key: _shape(group, cluster) for key, cluster in clusters.iterrows()})
        for shape in shapes.value_counts().index:
            learned = (shapes == shape).reindex(sample.runs.index, fill_value=False)
            yield sample.called(f"{sample.label}, {name}").rate(f"runs with {shape}", learned)


def _other_group(sample: Sample) -> Iterator[Comparison]:
    group = sample.setting.task.group
    wide = [name for name, irrep in group.irreps.items() if irrep.dimension > 1]
    scores = ["agreement", "agreement_null", "closure", "closure_null", "steering_r2", "steering_r2_null"]
    if not isinstance(group, PolygonGroup):  # whose runs record active sets in place of subgroups
        scores += SUBGROUP_SCORES
    # A cluster for which no subgroup was found has no such neurons, and must count against the claim.
    shares = column(sample.every_cluster, "subgroup_neurons").fillna(0)
    counting_all = replace(sample, every_cluster=sample.every_cluster.assign(subgroup_neurons=shares))
    yield from quality(sample)
    yield from counting_all.cluster_means(dict.fromkeys(scores), irrep="|".join(wide))
    yield from _account(sample)
    yield from _graphs(sample)


def _each_group(scope: Scope) -> list[Need]:
    return [scope.mlp(name, seeds=3, label=name) for name in OTHER_GROUPS]


hinges = Experiment("Hinges, Algorithm 1 and the causal tests on D18", Scope.both, row_by_row(_hinges))
groups = Experiment("Beyond dihedral groups, MLPs", _each_group, partial(learned_graphs, more=_other_group))
