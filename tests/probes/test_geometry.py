"""PCA and the geometric tests."""

from itertools import combinations

import numpy as np
import planted
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist

from mechdihedral import probes
from mechdihedral.probes.graphs import cycles, separation


@pytest.mark.parametrize("logits", [False, True])
def test_pca_matches_an_svd_of_the_clusters_matrix(mlp, logits):
    _, cache = mlp.run_with_cache(mlp.task.tokens)
    for name, embedding in (probes.logit_pca if logits else probes.pca)(cache).items():
        neurons = probes.clusters(cache)[name].neurons
        matrix = cache["post" if logits else "pre", 0][:, 0, neurons].double().numpy()
        if logits:
            matrix = matrix @ mlp.unembed.W_U.detach().numpy()[neurons]
            matrix -= matrix.mean(1, keepdims=True)
        left, values, _ = np.linalg.svd(matrix - matrix.mean(0), full_matrices=False)
        assert np.allclose(embedding.explained, values[:4] ** 2 / np.sum(values**2), atol=1e-5)
        assert np.allclose(embedding.coordinates.mean(0), 0, atol=1e-3)
        assert np.allclose(pdist(embedding.coordinates[::9]), pdist((left * values)[::9, :4]), atol=2e-2)


@pytest.mark.parametrize("shape", [(40, 4), (3, 4), (30, 2), (2, 4)])
@pytest.mark.parametrize("on_sphere", [False, True])
def test_enclosing_balls_are_minimal(shape, on_sphere):
    points = np.random.default_rng(0).normal(size=(6, *shape))
    points = 100 + points / (np.linalg.norm(points, axis=2, keepdims=True) if on_sphere else 1)
    for each, centre, radius in zip(points, *separation.enclosing_balls(points), strict=True):
        inside = {"type": "ineq", "fun": lambda x, p=each: x[-1] - np.square(p - x[:-1]).sum(1)}
        best = minimize(lambda x: x[-1], [*each.mean(0), 50], constraints=inside, tol=1e-10)
        assert radius == pytest.approx(best.fun**0.5, rel=1e-4)
        assert np.linalg.norm(each - centre, axis=1).max() == pytest.approx(radius)


def test_separation_follows_section_5():
    centres = np.array([[0.0, 0], [1.5, 0], [10, 0]])
    points = centres[:, None] + np.array([[1, 0], [-1, 0], [0, 0.5]])
    pairs = list(combinations([(coset, point) for coset, each in enumerate(points) for point in each], 2))
    within, across = (
        np.mean([np.linalg.norm(p - q) for (i, p), (j, q) in pairs if (i == j) == s]) for s in (True, False)
    )
    scores = separation.separation(points)
    assert scores["coset_score"] == pytest.approx(1 - within / across)
    assert (scores["disjointness"], scores["radius"]) == pytest.approx((4 / 6, 1))


def test_a_pentagram_crosses_itself_five_times():
    ring = np.exp(2j * np.pi * np.arange(5) / 5)
    ring = np.column_stack([ring.real, ring.imag])
    vertices = np.concatenate(np.broadcast_arrays(ring[:, None], ring[None]), axis=2)
    assert cycles.traces(vertices, 5, 1) == pytest.approx({"trace_rho": 1, "crossings": 0})
    assert cycles.traces(vertices, 5, 2)["crossings"] == 5


@pytest.mark.parametrize(("n", "frequency"), [(18, 6), (18, 2), (18, 5), (19, 7), (64, 8), (50, 3)])
def test_planted_graphs_pass_and_scrambled_ones_score_at_chance(n, frequency):
    graph = probes.cayley(planted.dihedral(n, planted.with_generator(n, frequency, 1), noise=0.003))[f"2D_{frequency}"]
    real, control, g = graph.geometry, graph.control, graph.cosets // 2
    assert real.closure == 1 and control.closure < 0.15
    if g < n:
        assert real.coset_score > 0.98 and abs(control.coset_score) < 0.03
        assert control.disjointness < 0.02 and control.relative_radius > 0.8 > 0.02 > real.relative_radius
        assert real.disjointness > (0.999 if g % 2 else 0.98)
    else:
        assert graph.coset_score is graph.disjointness is None and graph.kind == "approximate coset"
    if g > 3:
        chance = cycles.traces(np.random.default_rng(0).normal(size=(2 * g, 2 * g, 4)), g, 1)
        assert (real.trace_rho, real.crossings) == pytest.approx((1, 0))
        assert control.trace_rho == pytest.approx(chance["trace_rho"], abs=0.1)
        assert control.crossings == pytest.approx(chance["crossings"], rel=0.25)
    else:
        assert real.trace_rho is None


def test_rotations_alone_reach_a_quarter_of_the_vertices():
    a, b = planted.spread()
    graph = probes.cayley(planted.dihedral(18, planted.waves(18, 2, [[a, a + 1], [b, 1 - b]])))["2D_2"]
    assert graph.geometry.closure == pytest.approx(0.25)
