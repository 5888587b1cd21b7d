"""Two models' irreps, hinges and activations, up to the group's symmetries."""

import json

import numpy as np
import planted
import pytest
from scipy.stats import hypergeom
from sklearn.cross_decomposition import CCA

import mechdihedral as md
from mechdihedral import InputError, groups, models, probes, tasks
from mechdihedral.models import Architecture
from mechdihedral.probes.comparison.compare import compare
from mechdihedral.probes.comparison.correlation import canonical_correlations, whiten
from mechdihedral.probes.comparison.symmetries import Symmetries


def with_hinges(n, angles, seed=0):
    """A model of D_n with a cluster for each frequency, whose hinge lies at the given angle in degrees."""
    task = tasks.dihedral(n)
    vectors = {f"2D_{f}": [np.cos(np.radians(angle)), np.sin(np.radians(angle))] for f, angle in angles.items()}
    return planted.on(task, *(planted.with_hinge(task.group, name, q, 20, seed) for name, q in vectors.items()))


@pytest.mark.parametrize(
    ("name", "outer"), [("D18", 6), ("D4", 2), ("C7", 6), ("S4", 1), ("A5", 2), ("Q8", 6), ("C2xC2xC2", 168)]
)
def test_every_outer_automorphism_is_found_and_each_symmetry_keeps_the_table(name, outer):
    group = groups.parse(name)
    symmetries = Symmetries(group)
    characters = np.stack([irrep.character for irrep in group.irreps.values()])
    assert len(np.unique(symmetries.automorphisms, axis=0)) == outer
    assert symmetries.automorphisms[0].tolist() == list(range(group.order))
    for place, automorphism in enumerate(symmetries.automorphisms):
        a, b = symmetries.relabelling(place, group.order - 1)
        assert np.array_equal(group.table[np.ix_(a, b)], automorphism[group.table])
        assert np.allclose(characters[symmetries.partners[place]][:, automorphism], characters, atol=1e-6)


def test_a_group_with_too_many_automorphisms_says_so():
    model = models.build(tasks.parse("C2xC2xC2xC2xC2"), Architecture(width=8))
    assert any(note.is_caution and "only translations" in note for note in compare(model, model).notes)


@pytest.mark.parametrize(
    ("name", "irreps", "automorphism", "translation"),
    [("D15", ["2D_1", "2D_3", "2D_5"], 1, 19), ("A5", ["3D_a", "standard"], 1, 7), ("S4", ["standard", "2D_a"], 0, 5)],
)
def test_a_relabelled_copy_is_the_same_model_after_the_best_symmetry(name, irreps, automorphism, translation):
    task = tasks.parse(name)
    group = task.group
    random = np.random.default_rng(0)
    hinges = [random.normal(size=group.irreps[irrep].dimension) for irrep in irreps]
    clusters = [
        planted.with_hinge(group, irrep, q / np.linalg.norm(q)) for irrep, q in zip(irreps, hinges, strict=True)
    ]
    parts = np.concatenate(clusters, axis=2)
    a, b = Symmetries(group).relabelling(automorphism, translation)
    found = compare(planted.on(task, parts), planted.on(task, np.stack([parts[0, a], parts[1, b]])))
    assert set(found.matching) == set(irreps) and found.relabelled_overlap.value == len(irreps)
    assert (found.overlap.value < len(irreps)) == (automorphism != 0)
    assert found.joint_angle.value < 0.05
    assert found.aligned_cca.value == pytest.approx(1, abs=1e-4)
    assert max(found.cca.value, found.aligned_cca.null) < 0.9


def test_a_planted_angle_is_measured_from_the_nearest_symmetric_hinge():
    # The symmetries of D15 mirror a hinge, and turn one of 2D_5 in steps of 60° and one of 2D_1 in steps of 12°.
    found = compare(with_hinges(15, {5: 0, 1: 0}), with_hinges(15, {5: 20 + 60, 1: 1 + 36}, seed=1))
    assert found.shared == ("2D_1", "2D_5")
    assert (found["2D_5"].angle.value, found["2D_1"].angle.value) == pytest.approx((20, 1), abs=0.01)
    assert found.angle.value == pytest.approx(10.5, abs=0.01)
    # A random hinge falls in a gap between two copies in proportion to its width, and lies a quarter of it away.
    nulls = ((20**2 + 40**2) / 60 / 4, (2**2 + 10**2) / 12 / 4)
    assert (found["2D_5"].angle.null, found["2D_1"].angle.null) == pytest.approx(nulls, rel=0.1)
    assert found["2D_5"].cca.value == pytest.approx(np.cos(np.radians(80)), abs=1e-3)


def test_a_small_angle_is_no_evidence_where_the_symmetries_leave_no_other():
    found = compare(with_hinges(45, {1: 10}), with_hinges(45, {1: 71}))
    assert found.angle.value == pytest.approx(1, abs=0.01)
    assert found.angle.null == pytest.approx(0.5, rel=0.1) and found.angle.p == 1
    assert found.joint_angle is None


def test_hinges_that_agree_one_by_one_need_not_agree_together():
    step = 180 / 11
    model = with_hinges(11, {1: 0, 2: 0, 3: 0})
    apart = compare(model, with_hinges(11, {1: 0, 2: 5 * step, 3: step}, seed=1))
    assert apart.angle.value < 0.05 and apart.angle.p < 0.01
    assert apart.joint_angle.value > 10 and apart.joint_angle.p > 0.1 and apart.aligned_cca.value < 0.97
    together = compare(model, with_hinges(11, {1: step, 2: 2 * step, 3: 3 * step}, seed=1))
    assert together.joint_angle.value < 0.05 and together.joint_angle.p < 0.05
    assert together.aligned_cca.value == pytest.approx(1, abs=1e-3)


def test_the_overlap_by_chance_is_hypergeometric():
    found = compare(with_hinges(19, {1: 0, 2: 0, 3: 0}), with_hinges(19, {2: 0, 3: 0, 7: 0, 8: 0}))
    assert found.shared == ("2D_2", "2D_3")
    assert (found["2D_1"].other_share, found["2D_7"].share) == (None, None)
    assert (found.overlap.value, found.overlap.null) == pytest.approx((2, 3 * 4 / 9), abs=0.06)
    assert found.overlap.p == pytest.approx(hypergeom(9, 3, 4).sf(1), abs=0.04)
    assert found.relabelled_overlap.null > found.overlap.null + 0.5


def test_clusters_that_fill_their_irrep_correlate_by_construction_and_the_null_shows_it():
    task = tasks.dihedral(7)
    noise = np.random.default_rng(0).normal(size=(2, 2, 4, 40))
    first, second = (planted.on(task, task.group.irreps["2D_2"].basis @ each) for each in noise)
    cluster = compare(first, second)["2D_2"]
    assert (cluster.cca.value, cluster.cca.null, cluster.cca.p) == pytest.approx((1, 1, 1), abs=1e-4)
    assert cluster.angle is None


@pytest.mark.parametrize(
    "other", [Architecture(d_model=8), Architecture("transformer", d_model=8, attention_only=True)]
)
def test_untrained_models_have_nothing_in_common(other):
    task = tasks.dihedral(9)
    found = compare(models.build(task, Architecture(d_model=8), seed=1), models.build(task, other, seed=2))
    assert (len(found), found.overlap.value, found.angle, found.joint_angle) == (0, 0, None, None)
    assert found.cca.value == pytest.approx(found.cca.null, abs=0.05)
    assert "First model: No structure" in str(found)


def test_the_correlations_are_those_of_scikit_learns_cca():
    random = np.random.default_rng(0)
    first = random.normal(size=(300, 3)) + 5
    second = first[:, :2] @ random.normal(size=(2, 4)) + random.normal(size=(300, 4))
    left, right = CCA(3, tol=1e-12, max_iter=5000).fit_transform(first, second)
    expected = [np.corrcoef(left[:, pair], right[:, pair])[0, 1] for pair in range(3)]
    assert canonical_correlations(whiten(first), whiten(second)) == pytest.approx(expected, abs=1e-4)


def test_the_reference_mlp_and_transformer_share_three_irreps(reference):
    mlp, transformer = probes.Analysis(reference("D18_mlp")), reference("D18_transformer")
    found = compare(mlp, transformer)
    assert found.shared == ("srp", "2D_6", "2D_7")
    assert found["srp"].angle is None and found["2D_7"].angle.value <= 5
    assert found.cca.p == 0.05 and found.aligned_cca.value < 0.9
    itself = json.loads(compare(mlp, mlp).to_json())
    assert itself["joint_angle"]["value"] < 0.01 and itself["cca"]["value"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [("D3", "C6", "one group.*D3 and C6"), ("D3", "D4", "one group"), ("D3", None, "Expected a cache or a model")],
)
def test_models_that_cannot_be_compared_are_refused(first, second, message):
    pair = [name and models.build(tasks.parse(name), Architecture(width=8)) for name in (first, second)]
    with pytest.raises(InputError, match=message):
        compare(*pair)


def test_the_command_prints_tables_or_json_and_refuses_another_group(cli, tmp_path):
    planted_models = {
        "first": with_hinges(9, {3: 0, 1: 0}),
        "second": with_hinges(9, {3: 20}),
        "D5": with_hinges(5, {1: 0}),
    }
    first, second, other = (md.save(model, tmp_path / f"{name}.safetensors") for name, model in planted_models.items())
    found = json.loads(cli("compare", first, second, "--json")[1])
    assert found["shared"] == ["2D_3"] and found["angle"]["value"] == pytest.approx(20, abs=0.01)
    assert "random hinges" in cli("compare", first, second)[1]
    assert json.loads(cli("probe", first, "-p", "compare", "--other", second, "--json")[1]) == found
    assert "--other FILE" in cli("probe", first, "-p", "compare")[2]
    status, _, error = cli("compare", first, other)
    assert status == 1 and "D9 and D5" in error
