"""Phases, the three ways to the reflection, and the poor minima."""

import numpy as np
import planted
import pytest

from mechdihedral import InputError, groups, models, probes, tasks
from mechdihedral.probes.graphs import generators as matching


@pytest.mark.parametrize("n", [5, 8, 12, 15, 18])
def test_every_method_finds_every_planted_generator(n):
    group = groups.Dihedral(n)
    frequencies = range(1, (n + 1) // 2)
    for k in range(n):
        model = planted.dihedral(n, *(planted.with_generator(n, f, k) for f in frequencies), activation="quadratic")
        analysis = probes.Analysis(model, min_share=0)
        found = probes.generators(analysis)
        for f in frequencies:
            g, each = group.modulus(f), found[f"2D_{f}"]
            assert (each.status, each.phases, each.pairing) == ("full", (k % g,), (k % g,))
            assert set(each.matching) == ({k % g} if g % 2 else {k % g, (k + g // 2) % g})
            assert all(each.agreement().values())


def test_a_graph_names_its_generators_and_its_edges_negate_the_signal():
    graph = probes.cayley(planted.dihedral(18, planted.with_generator(18, 4, 7)))["2D_4"]
    assert (graph.step, graph.reflection, graph.reflection_a, graph.reflection_b) == (5, 7, 7, 7)
    assert (graph.kind, graph.cosets, graph.vertices.shape) == ("coset", 18, (324, 4))
    both = graph.edges["b reflection"][graph.edges["a reflection"][:, 1], 1]
    assert np.allclose(graph.vertices[both], -graph.vertices, atol=1e-4)
    for name in ("a rotation", "b rotation"):  # the shortest move round a 9-gon of radius √18
        lengths = np.linalg.norm(np.diff(graph.vertices[graph.edges[name]], axis=1)[:, 0], axis=1)
        assert np.allclose(lengths, 2 * np.sin(np.pi / 9) * 18**0.5, atol=1e-3)


def test_the_relations_are_those_of_appendix_c():
    cluster = probes.phases(planted.dihedral(18, planted.with_axis(18, 5, 2)))["2D_5"]
    assert cluster.A_sum.mean == pytest.approx(np.pi - 4 * np.pi / 18, abs=1e-4) == cluster.B_dif.mean
    assert cluster.concentrations == pytest.approx({"A_sum": 1, "A_dif": 0, "B_sum": 0, "B_dif": 1}, abs=1e-4)


@pytest.mark.parametrize(
    ("t", "status", "candidates"),
    [(2.39, "full", (4,)), (2.41, "tie", (4, 15)), (2.5, "tie", (4, 15)), (2.61, "full", (15,)), (17.5, "tie", (0, 7))],
)
def test_an_axis_between_reflections_is_a_tie(t, status, candidates):
    graph = probes.cayley(planted.dihedral(18, planted.with_axis(18, 5, t)))["2D_5"]
    assert (graph.status, graph.candidates) == (status, candidates)
    assert graph.reflection == (candidates[0] if status == "full" else None)
    assert graph.offset == pytest.approx(abs(t - round(t)), abs=1e-3)


@pytest.mark.parametrize(("f", "t", "gap"), [(6, 1, 1), (6, 1.5, 0), (3, 1, 0), (3, 1.5, 1)])
def test_the_sign_gap_says_whether_reflections_have_vertices_of_their_own(f, t, gap):
    graph = probes.cayley(planted.dihedral(18, planted.with_axis(18, f, t)))[f"2D_{f}"]
    assert graph.sign_gap == pytest.approx(gap, abs=1e-3)
    assert len(np.unique(graph.vertices.round(2) + 0.0, axis=0)) == graph.cosets**2 / (1 if gap else 4)


A, B = planted.spread()
RANDOM = np.random.default_rng(0).uniform(0, 7, size=(2, 2, 36))


@pytest.mark.parametrize(
    ("status", "parts"),
    [
        ("variant", planted.waves(18, 6, [[A, A + 1], [B, 1 - B]])),
        ("rotation_only", planted.waves(18, 6, [[A, A], [B, B]])),
        ("rotation_only", planted.with_axis(18, 6, 1) * (np.arange(36) < 18)[:, None]),
        ("low_rank", planted.waves(18, 6, [[A, 1 - A], [A, 1 + A]])),
        ("low_rank", planted.waves(18, 6, np.ones((2, 2, 1)) + np.pi * (np.arange(8) % 2))),
        ("disagree", np.stack([planted.with_generator(18, 6, 0)[0], planted.with_generator(18, 6, 1)[1]])),
        ("unconcentrated", planted.waves(18, 6, RANDOM)),
        ("unconcentrated", planted.waves(18, 6, np.array([[A, 1 - A], [B, 1 + B]]) + RANDOM / 30)),
    ],
)
def test_poor_minima_get_a_status_and_no_generator(status, parts):
    model = planted.dihedral(18, parts)
    model.unembed.W_U.data.normal_()
    graphs = probes.cayley(model)
    assert (graphs["2D_6"].status, graphs["2D_6"].reflection) == (status, None)
    assert probes.STATUSES[status] in str(graphs)


def test_a_mixture_is_split_by_axis():
    model = planted.dihedral(18, planted.with_generator(18, 2, 1, 16), planted.with_generator(18, 2, 5, 25))
    graph = probes.cayley(model)["2D_2"]
    assert (graph.status, graph.reflection) == ("mixed", None)
    assert [(part.reflection, part.neurons.tolist()) for part in graph.parts] == [
        (1, list(range(16))),
        (5, list(range(16, 41))),
    ]


def test_the_geometric_methods_scatter_their_votes_on_noise():
    vertices = np.random.default_rng(0).normal(size=(38, 38, 4))
    assert matching.by_pairing(vertices)[1] < 0.2
    assert matching.by_matching(vertices)[1] < 0.2


def test_matching_is_greedy():
    distances = np.random.default_rng(0).random((12, 12))
    expected, left = {}, distances.copy()
    for _ in range(12):
        i, j = np.unravel_index(left.argmin(), left.shape)
        expected[i], left[i], left[:, j] = j, np.inf, np.inf
    assert matching._greedy(distances).tolist() == [expected[i] for i in range(12)]


@pytest.mark.parametrize("probe", [probes.phases, probes.generators])
def test_other_groups_are_sent_to_subgroups(probe):
    with pytest.raises(InputError, match="subgroups"):
        probe(models.build(tasks.symmetric(4)))
