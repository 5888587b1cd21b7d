"""Cayley graphs and hinge dials, in print and on screen."""

import numpy as np
import planted
import pytest
from browser import HOSTILE, in_view
from playwright.sync_api import expect
from scipy.spatial.distance import cdist

import mechdihedral as md
from mechdihedral import InputError, groups, probes, tasks, viz
from mechdihedral.viz.canvas import VERMILLION
from mechdihedral.viz.names import raised
from mechdihedral.viz.scenes.dial import dial_scene


def graph_of(n, *clusters):
    (graph,) = probes.cayley(planted.dihedral(n, *clusters)).values()
    return graph


def hinged(name, point, count=60):
    task = tasks.parse(name)
    parts = planted.with_hinge(task.group, "standard", planted.hinge_at(task.group, point), count)
    return probes.cayley(planted.on(task, parts))["standard"]


def named_points(scene):
    """Each vertex's place, by the name of its first element."""
    return {hint.split(" = ")[1].split(", ")[0]: point for hint, point in zip(scene.hints, scene.points, strict=True)}


def legend(scene):
    return {lines.label: lines for lines in scene.lines if lines.label}


def joins(lines, start, end):
    return any(np.allclose(segment, [start, end]) or np.allclose(segment, [end, start]) for segment in lines.segments)


@pytest.fixture(scope="module")
def graph():
    return graph_of(18, planted.with_generator(18, 6, 1))


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF"), ("html", b"<!DOC")]
)
def test_a_view_saves_in_every_format(graph, tmp_path, suffix, start):
    assert viz.cayley(graph).save(tmp_path / f"graph.{suffix}").read_bytes().startswith(start)


def test_the_default_is_each_factors_graph_with_true_edges_and_labels(graph):
    a, b, nested = viz.cayley(graph).factors
    for scene, mirror, image_of_r in ((a, "a → a·sr", "s"), (b, "b → sr·b", "sr²")):
        at = named_points(scene)
        assert np.allclose(at["e"], [0, at["e"][1], 0], atol=1e-6) and at["e"][1] > 0 and at["r"][0] > 0
        assert np.allclose(at["sr"], -at["e"], atol=1e-4)
        assert joins(legend(scene)[mirror], at["r"], at[image_of_r])
        for label in scene.labels:
            assert min(at, key=lambda name: np.linalg.norm(at[name] - label.point)) == label.text
        assert len(scene.labels) == 6
    assert len(nested.points) == 36 and "each vertex" in nested.caption


def test_the_released_arguments_give_the_papers_view(graph):
    view = viz.cayley(graph, color="a")
    assert not view.factors and not viz.cayley(graph, components=(0, 1, 3)).factors
    lines = list(legend(view.joint.scene).values())
    assert [(each.label, each.dashed, len(each.segments)) for each in lines] == [
        ("a rotation, b rotation", False, 9),
        ("a reflection, b rotation", True, 9),
        ("a rotation, b reflection", False, 9),
        ("a reflection, b reflection", True, 9),
        ("generator sr", False, 18),
    ]
    assert lines[0].colour == lines[1].colour != lines[2].colour
    a, b = graph.embedding.task.tokens.numpy().T
    assert (
        len(set(zip(view.joint.scene.colours, a % 3 + 3 * (a >= 18), strict=True)))
        == len(set(view.joint.scene.colours))
        == 6
    )
    own = view.joint.scene.points[(a >= 18) & (b < 18)]
    assert cdist(np.vstack(lines[1].segments), own).min(axis=1).max() < 1e-4


def test_a_one_dimensional_irrep_lists_its_cosets_and_is_coloured_by_twisted_parity():
    signs = groups.Dihedral(6).irreps["srp"].character
    parts = np.stack([np.outer(signs, [1, 1, -1, -1]), np.outer(signs, [1, -1, 1, -1])])
    graph = graph_of(6, parts)
    view = viz.cayley(graph)
    assert {label.text for label in view.factors[0].labels if label.point[0] < 0} == {
        "e",
        "r²",
        "r⁴",
        "sr",
        "sr³",
        "sr⁵",
    }
    joint_class = signs[graph.embedding.task.tokens.numpy()] @ [2, 1]
    assert len(set(zip(view.joint.scene.colours, joint_class, strict=True))) == len(set(view.joint.scene.colours)) == 4


def test_s4_is_a_permutohedron_and_s5_a_symmetric_shadow():
    solid, _ = viz.cayley(hinged("S4", [0, 1, 2, 3])).factors
    assert solid.solid and [len(lines.segments) for lines in solid.lines] == [12, 12, 12]
    ends = np.vstack([lines.segments for lines in solid.lines])
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
    assert lengths.max() < 1.5 * lengths.min()

    for shadow in viz.cayley(hinged("S5", [0, 1, 2, 3, 4])).factors:
        plane = shadow.points[:, :2] @ [1, 1j]
        assert np.abs(plane[:, None] * np.exp(2j * np.pi / 5) - plane).min(axis=1).max() < 1e-3
        assert "shadow" in shadow.caption and np.abs(plane).max() > 0.5


def test_a_large_graph_names_a_few_vertices_and_says_what_it_leaves_out():
    a, _, nested = viz.cayley(graph_of(59, planted.with_generator(59, 7, 3))).factors
    assert len(a.points) == 118 and 12 <= len(a.labels) <= 24
    assert "9 of the 118 vertices" in nested.caption


def test_a_cyclic_groups_neurons_count_as_wholly_first_order():
    task = tasks.parse("C7")
    (graph,) = probes.cayley(planted.on(task, planted.with_hinge(task.group, "2D_1", [1, 0]))).values()
    assert graph.hinges.first_order == pytest.approx(1) and len(viz.cayley(graph).factors) == 3


def test_each_hinge_of_a_mixture_has_its_own_graph():
    graph = graph_of(18, planted.with_generator(18, 6, 1), planted.with_generator(18, 6, 2, 25))
    whole, first, second = viz.cayley(graph).factors
    assert "several hinges" in whole.caption
    assert "a → a·sr" in legend(first) and "a → a·sr^2" in legend(second)


@pytest.mark.parametrize(("n", "frequency", "k"), [(18, 5, 7), (18, 6, 1), (59, 7, 30)])
def test_the_needle_of_a_full_graph_points_at_its_reflection(n, frequency, k):
    scene = dial_scene(graph_of(n, planted.with_generator(n, frequency, k)).hinges)
    name = groups.Dihedral(n).names[n + k]
    assert scene.title.endswith(f"one hinge, at {name}")
    assert {label.text for label in scene.labels if label.colour == VERMILLION} == {raised(name)} | (
        {name} if n > 18 else set()
    )
    mark = next(lines for lines in scene.lines if lines.colour == VERMILLION).segments[0, 0]
    neurons = scene.points[:36]
    assert np.allclose(neurons @ mark, np.linalg.norm(neurons, axis=1) * np.linalg.norm(mark), atol=1e-5)


def test_a_tie_a_mixture_and_a_continuum_differ():
    def bearings(*clusters):
        scene = dial_scene(graph_of(18, *clusters).hinges)
        turns = np.arctan2(*scene.points[:, :2].T) * 18 / (2 * np.pi)
        return scene.title, set(np.abs(turns).round(1))

    title, turns = bearings(planted.with_axis(18, 1, 2.5))
    assert "tied: sr^2 or sr^3" in title and turns == {2.5}
    title, turns = bearings(planted.with_axis(18, 1, 2), planted.with_axis(18, 1, 7))
    assert "2 hinges" in title and turns == {2, 7}
    angles = np.linspace(0, np.pi / 2, 36)
    spread = np.column_stack([np.cos(angles), np.sin(angles)])
    title, turns = bearings(planted.with_hinge(groups.Dihedral(18), "2D_1", spread))
    assert "continuum" in title and len(turns) > 30


def test_a_map_of_hinges_marks_the_transposition_that_negates_it():
    scene = dial_scene(hinged("S4", [1, -1, 0, 0]).hinges)
    (marked,) = (label for label in scene.labels if label.colour == VERMILLION)
    assert marked.text == "(1 2)" and np.abs(scene.points).max() < 0.01 and len(scene.labels) == 6


def test_bad_requests_are_refused(graph):
    with pytest.raises(InputError, match="a, b, answer"):
        viz.cayley(graph, color="red")
    with pytest.raises(InputError, match="from 0 to 3"):
        viz.joint_pca(graph, components=(0, 1, 4))
    cyclic = tasks.parse("C7")
    with pytest.raises(InputError, match="no hinges"):
        viz.hinges(probes.hinges(planted.on(cyclic, planted.with_hinge(cyclic.group, "2D_1", [1, 0]))))


@pytest.mark.parametrize("figure", [("cayley", "2D_6"), ("joint", "2D_6"), ("dial", "2D_6"), ("hinges",)])
def test_each_is_a_figure_of_the_command(cli, tmp_path, figure):

    model = md.save(planted.dihedral(18, planted.with_generator(18, 6, 1)), tmp_path / "run.safetensors")
    assert cli("plot", model, *figure, "-o", tmp_path / "figure.svg")[0] == 0
    assert (tmp_path / "figure.svg").read_text().count("<path") > 20


def dots(view):
    expect(view.locator("circle").first).to_be_attached()
    script = "dots => dots.map((dot) => [dot.cx.baseVal.value, dot.cy.baseVal.value])"
    return np.array(view.locator("circle").evaluate_all(script))


@pytest.mark.parametrize("width", [400, 1280])
def test_the_view_fills_its_box_and_nothing_covers_it(visit, graph, width):
    with visit(viz.cayley(graph, color="b").page().html, width) as page:
        assert np.ptp(dots(page), axis=0).max() > 0.7 * 2000
        box = page.locator("svg").bounding_box()
        assert box["width"] == pytest.approx(box["height"], abs=1) and box["width"] >= min(width - 40, 560)
        assert page.locator(".keys").bounding_box()["y"] >= box["y"] + box["height"]
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_view_turns_and_zooms_and_stays_so_when_recoloured(visit, graph):
    with visit(viz.cayley(graph, color="a").page().html) as page:
        start = dots(page)
        page.locator("svg").hover()
        page.mouse.down()
        page.mouse.move(700, 300)
        page.mouse.up()
        turned = dots(page)
        assert np.abs(turned - start).max() > 100
        page.mouse.click(700, 300)
        page.mouse.wheel(0, -100)
        page.wait_for_function("(x) => document.querySelector('circle').cx.baseVal.value !== x", arg=int(turned[0, 0]))
        zoomed = dots(page)
        assert np.allclose(np.ptp(zoomed, axis=0) / np.ptp(turned, axis=0), 1.3, atol=0.01)
        page.select_option("select[name=colouring]", "b")
        expect(page.locator(".keys")).to_contain_text("b ~ sr²")
        assert np.array_equal(dots(page), zoomed)
        page.get_by_title("Reset the view").click()
        assert np.array_equal(dots(page), start)


def test_after_a_drag_the_wheel_scrolls_the_page(visit, graph):
    with visit(viz.cayley(graph).page().html, 400) as page:
        dots(page.locator(".scenes"))
        page.locator(".scenes svg").first.hover()
        page.mouse.down()
        page.mouse.move(230, 260)
        page.mouse.up()
        page.mouse.wheel(0, 200)
        page.wait_for_function("scrollY > 0")


def test_a_tap_names_a_vertex_until_the_page_scrolls(visit, graph):
    with visit(viz.cayley(graph).page().html, 400, has_touch=True) as page:
        in_view(page.locator(".scenes circle").first).tap(force=True)
        expect(page.locator(".readout:visible")).to_contain_text("a = e")
        page.evaluate("scrollBy(0, 200)")
        expect(page.locator(".readout:visible")).to_have_count(0)


def test_a_legend_says_when_it_leaves_colours_out(graph):
    assert "legend" not in viz.joint_pca(graph).joint.scene.caption
    scene = viz.joint_pca(graph_of(18, planted.with_generator(18, 5, 1))).joint.scene
    assert f"names {len(scene.keys)} of the {len(set(scene.colours))} colours" in scene.caption


def test_pointing_at_a_coset_names_the_coset(visit, graph):
    with visit(viz.cayley(graph).page().html) as page:
        in_view(page.locator(".scenes circle").first).hover(force=True)
        expect(page.locator(".readout:visible")).to_have_text("a = e, r³, r⁶, r⁹, r¹², r¹⁵")
        in_view(page.locator(".joint circle").last).hover(force=True)
        expect(page.locator(".readout:visible")).to_contain_text("(36 inputs); answer ~ ")


def test_a_notebook_holds_many_light_views(visit, graph):
    assert len(viz.cayley(graph)._repr_html_()) < 60_000
    small = viz.cayley(graph_of(3, planted.with_generator(3, 1, 1)), color="a")
    with visit(small._repr_html_() * 18) as page:
        for frame in (page.frames[1], page.frames[18]):
            assert len(dots(frame)) == 36


def test_names_stay_text(visit):
    group = groups.from_table(groups.Dihedral(3).table, HOSTILE, name="<i>mine</i>$")
    plane = next(name for name, irrep in group.irreps.items() if irrep.dimension == 2)
    model = planted.on(tasks.from_group(group), planted.with_hinge(group, plane, planted.unit([1, 0.3])))
    view = viz.cayley(probes.cayley(model)[plane])
    with visit(view.page().html) as page:
        expect(page.locator(".scenes text").first).to_have_text(HOSTILE[0])
        expect(page.locator(".joint .keys")).to_contain_text(HOSTILE[1])
    assert view.still().render("svg") and viz.hinges(probes.hinges(model)).render("svg")
