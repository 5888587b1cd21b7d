"""Phases, the three ways to the reflection, and the poor minima."""

import numpy as np
import planted
import pytest

import mechdihedral as md
from mechdihedral import InputError, groups, models, probes, tasks
from mechdihedral.probes.graphs import voting


@pytest.mark.parametrize("n", [5, 8, 12])
def test_every_method_finds_every_planted_generator(n):
    group = groups.Dihedral(n)
    frequencies = range(1, (n + 1) // 2)
    for k in range(n):
        model = planted.dihedral(n, *(planted.with_generator(n, f, k) for f in frequencies), activation="quadratic")
        analysis = probes.Analysis(model, min_share=0)
        found = probes.generators(analysis)
        for f in frequencies:
            g, each = group.modulus(f), found[f"2D_{f}"]
            assert each.status == "full"
            assert each.phases == each.pairing == each.matching == (k % g,)
            assert all(each.agreement().values())


@pytest.mark.parametrize(("n", "frequencies"), [(59, (6, 10, 19, 23)), (64, (3, 17, 22, 27)), (128, (5, 37, 50, 63))])
def test_every_method_resolves_an_axis_anywhere_in_a_large_noisy_graph(n, frequencies):
    group = groups.Dihedral(n)
    axes = dict(zip(frequencies, (7.0, 11.3, 20.7, 3.5), strict=True))
    model = planted.dihedral(n, *(planted.with_axis(n, f, t, 16) for f, t in axes.items()), noise=0.03)
    found = probes.generators(model)
    for f, t in axes.items():
        nearest = {int(t), int(t) + 1} if t % 1 == 0.5 else {round(t)}
        expected = tuple(sorted(group.step(f) * position % group.modulus(f) for position in nearest))
        each = found[f"2D_{f}"]
        assert each.phases == each.pairing == each.matching == expected


def test_the_methods_agree_on_a_trained_model_of_large_odd_n():
    found = probes.generators(md.train("D41", seed=0, progress=False))
    assert len(found) > 2
    assert all(agree is True for each in found.values() for agree in each.agreement().values())


@pytest.mark.parametrize("noise", [0.3, 0.6])
def test_a_method_that_cannot_resolve_the_reflection_does_not_guess(noise):
    model = planted.dihedral(75, *(planted.with_generator(75, f, 9, 16) for f in (13, 28, 31)), noise=noise)
    found = probes.generators(model)
    assert len(found) == 3
    for each in found.values():
        assert all(9 in candidates or not candidates for candidates in each.by_method.values())


def test_a_real_disagreement_is_said_wherever_the_reflection_is_named():
    model = planted.dihedral(19, planted.with_generator(19, 4, 7))
    assert not probes.cayley(model)["2D_4"].disputed

    other = planted.dihedral(19, planted.with_generator(19, 4, 12))
    activations = other.run_with_cache(other.task.tokens)[1]["post", 0]
    model.unembed.W_U.data.copy_(other.unembed.W_U)

    def of_the_other_graph(value, hook):
        return activations[model.task.rows(seen[-1])]

    seen = []
    edits = [
        (model.tokens_hook, lambda tokens, hook: seen.append(tokens)),
        ("blocks.0.mlp.hook_post", of_the_other_graph),
    ]
    with model.hooks(edits):
        summary = probes.summary(model)
        found = probes.generators(model)["2D_4"]
    graph = summary.layers[0]["2D_4"]
    assert (found.phases, found.pairing, found.matching) == ((7,), (7,), (12,))
    assert graph.disputed and graph.reflection == 7
    caution, _under_hooks = (note for note in graph.notes if note.is_caution)
    assert "matching sr^12" in caution and caution in graph.notes
    assert caution in " ".join(str(summary).split()) and "sr^7 ?" in str(summary)


def test_a_graph_names_its_generators_and_its_edges_negate_the_signal():
    graph = probes.cayley(planted.dihedral(18, planted.with_generator(18, 4, 7)))["2D_4"]
    assert (graph.step, graph.reflection) == (5, 7)
    assert graph.to_dict()["reflection_a"] == graph.to_dict()["reflection_b"] == 7
    assert (graph.shape, graph.cosets, graph.vertices.shape) == ("full graph", 18, (324, 4))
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
    assert graph.to_dict()["offset"] == pytest.approx(abs(t - round(t)), abs=1e-3)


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
        ("disagree", planted.waves(18, 6, [[A, 1 - A], [B, 3 - B]])),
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
    assert graphs["2D_6"].shape.meaning in graphs.key().values()
    assert status == "unconcentrated" or graphs["2D_6"].shape == status


@pytest.mark.parametrize(("status", "inverted"), [("right_quotient", 1), ("left_quotient", 0)])
def test_the_graph_of_a_quotient_has_its_own_status_and_its_reflection(status, inverted):
    parts = planted.with_generator(18, 4, 7)
    parts[inverted] = parts[inverted, groups.Dihedral(18).inverse]
    graph = probes.cayley(planted.dihedral(18, parts))["2D_4"]
    assert (graph.status, graph.reflection, graph.generators) == (status, 7, ("r^5", "sr^7"))
    both = graph.edges["b reflection"][graph.edges["a reflection"][:, 1], 1]
    assert np.allclose(graph.vertices[both], -graph.vertices, atol=1e-4)
    assert graph.geometry.closure == 1


def test_halves_that_repeat_each_other_are_a_tied_quotient():
    graph = probes.cayley(planted.dihedral(18, planted.waves(18, 6, [[A, A], [B, B]])))["2D_6"]
    assert (graph.status, graph.reflection, graph.candidates) == ("left_quotient", None, (1, 2))


def test_a_mixture_is_split_by_axis():
    model = planted.dihedral(18, planted.with_generator(18, 2, 1, 16), planted.with_generator(18, 2, 5, 25))
    graph = probes.cayley(model)["2D_2"]
    assert (graph.status, graph.reflection) == ("mixed", None)
    assert [(part.reflection, part.neurons.tolist()) for part in graph.parts] == [
        (5, list(range(16, 41))),
        (1, list(range(16))),
    ]
    assert [part.generators for part in graph.parts] == [("r", "sr^5"), ("r", "sr")]
    assert all(part.geometry.closure == 1 and part.control.closure < 0.15 for part in graph.parts)
    assert not any(probes.generators(model)["2D_2"].by_method.values())


@pytest.mark.parametrize("modulus", [3, 4, 6, 19])
def test_the_geometric_methods_give_no_answer_on_noise(modulus):
    answers = np.arange(2 * modulus)
    for seed in range(10):
        vertices = np.random.default_rng(seed).normal(size=(2 * modulus, 2 * modulus, 4))
        assert voting.by_pairing(vertices, step=1)[0] == ()
        assert voting.by_matching(vertices, answers, step=1)[0] == ()


def test_matching_is_greedy():
    distances = np.random.default_rng(0).random((12, 12))
    expected, left = {}, distances.copy()
    for _ in range(12):
        i, j = np.unravel_index(left.argmin(), left.shape)
        expected[i], left[i], left[:, j] = j, np.inf, np.inf
    assert voting.greedy_matching(distances).tolist() == [expected[i] for i in range(12)]


@pytest.mark.parametrize("probe", [probes.phases, probes.generators])
def test_other_groups_are_sent_to_subgroups(probe):
    with pytest.raises(InputError, match="subgroups"):
        probe(models.build(tasks.symmetric(4)))
