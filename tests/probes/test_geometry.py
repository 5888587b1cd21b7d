"""PCA and the geometric tests."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import planted
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

from mechdihedral import probes, tasks
from mechdihedral.probes.graphs import geometry, separation


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_the_streamed_pca_matches_scikit_learns(request, kind, logits):
    model = request.getfixturevalue(kind)
    _, cache = model.run_with_cache(model.task.tokens)
    analysis = probes.Analysis(model)
    layer = analysis.layer(0)
    for name, embedding in (probes.logit_pca if logits else probes.pca)(analysis).items():
        neurons = layer.members[name]
        matrix = cache["post" if logits else "pre", 0][:, -1, neurons].double().numpy()
        if logits:
            matrix = matrix @ model.readout(0).weights.detach().numpy()[neurons]
            matrix -= matrix.mean(1, keepdims=True)
        oracle = PCA(n_components=min(4, matrix.shape[1]), svd_solver="full").fit(matrix)
        assert np.allclose(embedding.explained[: oracle.n_components], oracle.explained_variance_ratio_, atol=1e-5)
        assert np.allclose(embedding.coordinates.mean(0), 0, atol=1e-3)
        assert np.allclose(pdist(embedding.coordinates[::9]), pdist(oracle.transform(matrix[::9])), atol=2e-2)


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
    scores = geometry.Geometry(**separation.separation(points))
    assert scores.coset_score == pytest.approx(1 - within / across)
    assert (scores.disjointness, scores.radius) == pytest.approx((4 / 6, 1))


def test_a_pentagram_crosses_itself_five_times():
    ring = np.exp(2j * np.pi * np.arange(5) / 5)
    ring = np.column_stack([ring.real, ring.imag])
    vertices = np.concatenate(np.broadcast_arrays(ring[:, None], ring[None]), axis=2)
    assert geometry.traces(vertices, 5, 1) == pytest.approx({"trace_rho": 1, "crossings": 0})
    assert geometry.traces(vertices, 5, 2)["crossings"] == 5
    assert geometry.traces(0 * vertices, 5, 1)["trace_rho"] == 0  # tied angles have one rank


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
        assert real.coset_score is real.disjointness is None and graph.to_dict()["kind"] == "approximate coset"
    if g > 3:
        chance = geometry.traces(np.random.default_rng(0).normal(size=(2 * g, 2 * g, 4)), g, 1)
        assert (real.trace_rho, real.crossings) == pytest.approx((1, 0))
        assert control.trace_rho == pytest.approx(chance["trace_rho"], abs=0.1)
        assert control.crossings == pytest.approx(chance["crossings"], rel=0.25)
    else:
        assert real.trace_rho is None


def test_rotations_alone_reach_a_quarter_of_the_vertices():
    a, b = planted.spread()
    graph = probes.cayley(planted.dihedral(18, planted.waves(18, 2, [[a, a + 1], [b, 1 - b]])))["2D_2"]
    assert graph.geometry.closure == pytest.approx(0.25)


def permutohedron(**options):
    """S4's standard irrep, with the hinge at the point (0, 1, 2, 3)."""
    task = tasks.symmetric(4)
    hinge = planted.hinge_at(task.group, [0, 1, 2, 3])
    return planted.on(task, planted.with_hinge(task.group, "standard", hinge), **options)


def test_the_permutohedron_has_its_vertices_and_edges():
    graph = probes.cayley(permutohedron())["standard"]
    assert set(graph.generators) == {"(1 2)", "(2 3)", "(3 4)"}
    assert graph.vertices.shape == (24 * 24, 6)
    group = graph.group
    swap = group.element("(1 2)")
    a, b = np.divmod(graph.edges["a (1 2)"], 24)
    assert len(a) == 24 * 24 and np.array_equal(a[:, 1], group.table[a[:, 0], swap]) and np.array_equal(*b.T)
    a, b = np.divmod(graph.edges["b (1 2)"], 24)
    assert len(b) == 24 * 24 and np.array_equal(b[:, 1], group.table[swap, b[:, 0]]) and np.array_equal(*a.T)
    for factor in "ab":
        own = graph.along(factor)
        assert own.vertices.shape == (24, 3) and own.explained.sum() == pytest.approx(1)
        whitened = own.vertices / own.vertices.std(axis=0)
        nearest = np.argsort(squareform(pdist(whitened)), axis=1)[:, 1:4]
        joined = {tuple(pair) for pairs in own.edges.values() for pair in pairs.tolist()}
        assert joined == {(vertex, other) for vertex in range(24) for other in nearest[vertex]}


def test_closure_in_any_group_comes_from_the_embedding():
    graph = probes.cayley(permutohedron(noise=0.003))["standard"]
    assert graph.geometry.closure == 1 and graph.control.closure < 0.02

    def closure(coordinates, factors="ab"):
        embedding = replace(graph.embedding, coordinates=coordinates)
        return geometry.geometry_of(embedding, tuple(map(graph.along, factors)), graph.hinge.vector).closure

    grid = graph.embedding.coordinates.reshape(24, 24, -1)
    relabelled = np.random.default_rng(0).permutation(24)
    assert closure(grid[relabelled][:, relabelled].reshape(24 * 24, -1)) < 0.02
    assert closure(graph.embedding.coordinates * np.eye(6)[0]) < 0.02
    assert closure(graph.embedding.coordinates, "a") == pytest.approx(1 / 24)


def test_a_fixed_hinge_has_the_cosets_of_its_subgroup_as_vertices():
    task = tasks.symmetric(4)
    hinge = planted.hinge_at(task.group, [0, 0, 0, 1])
    graph = probes.cayley(planted.on(task, planted.with_hinge(task.group, "standard", hinge), noise=0.003))["standard"]
    assert set(graph.hinge.fixing) == {"e", "(1 2)", "(1 3)", "(2 3)", "(1 2 3)", "(1 3 2)"}
    assert (graph.cosets, graph.vertices.shape) == (4, (16, 6))
    (tetrahedron,) = graph.along("b").edges.values()
    assert len(tetrahedron) == 12
    assert graph.geometry.coset_score > 0.98 and abs(graph.control.coset_score) < 0.03
    assert graph.geometry.disjointness == 1 and graph.geometry.closure == 1


@pytest.mark.parametrize(("name", "irrep"), [("C12", "2D_5"), ("Dic6", "4D_a"), ("C3xC4", "2D_a")])
def test_an_irrep_with_no_hinge_to_test_still_has_a_graph(name, irrep):
    task = tasks.parse(name)
    hinge = np.eye(task.group.irreps[irrep].dimension)[-1]
    graphs = probes.cayley(planted.on(task, planted.with_hinge(task.group, irrep, hinge)), force=True)
    graph = graphs[irrep]
    assert len(task.group.subgroup(*graph.generators)) == task.order
    assert graph.geometry.closure == 1 > graph.control.closure
    assert graphs.shown()[0]["found"] == "graph"


@pytest.mark.parametrize(("wobble", "found"), [(0.1, "graph"), (0.7, "no graph")])
def test_a_long_cycle_that_wobbles_is_a_graph_while_it_is_still_a_ring(wobble, found):
    task = tasks.cyclic(31)
    turns = 2j * np.pi * np.arange(31)[:, None] / 31
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random((2, 1, 24)))
    parts = ((np.exp(turns) + wobble * np.exp(12 * turns)) * phases).real
    graphs = probes.cayley(planted.on(task, parts))
    assert graphs["2D_1"].geometry.closure < 0.5
    assert graphs.shown()[0]["found"] == found
    assert ("other irreps bend it" in graphs["2D_1"].headline()) == (wobble > 0.5)
