from html import escape

import numpy as np
import planted
import pytest
from browser import HOSTILE
from playwright.sync_api import expect

from mechdihedral import InputError, groups, models, probes, tasks, viz
from mechdihedral.probes.overview import survey as overview


@pytest.fixture(scope="module")
def graph():
    return probes.cayley(planted.dihedral(18, planted.with_generator(18, 6, 1)))["2D_6"]


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF"), ("html", b"<!DOC")]
)
def test_a_view_saves_in_every_format(graph, tmp_path, suffix, start):
    assert viz.cayley(graph).save(tmp_path / f"graph.{suffix}").read_bytes().startswith(start)


def test_the_scene_follows_the_papers_conventions(graph):
    scene = viz.cayley(graph, color="a").scene
    assert [(lines.label, lines.dashed, len(lines.segments)) for lines in scene.lines] == [
        ("a rotation, b rotation", False, 9),
        ("a reflection, b rotation", True, 9),
        ("a rotation, b reflection", False, 9),
        ("a reflection, b reflection", True, 9),
        ("generator sr", False, 18),
    ]
    assert scene.lines[0].colour == scene.lines[1].colour != scene.lines[2].colour
    assert np.array_equal(scene.codes, scene.inputs[:, 0] % 3 + 3 * (scene.inputs[:, 0] >= 18))
    own = scene.points[(scene.inputs[:, 0] >= 18) & (scene.inputs[:, 1] < 18)]
    assert np.linalg.norm(scene.lines[1].segments.reshape(-1, 1, 3) - own, axis=2).min(axis=1).max() < 1e-4


def test_one_dimensional_irreps_are_coloured_by_twisted_parity():
    signs = groups.Dihedral(6).irreps["srp"].character
    parts = np.stack([np.outer(signs, [1, 1, -1, -1]), np.outer(signs, [1, -1, 1, -1])])
    scene = viz.cayley(probes.cayley(planted.dihedral(6, parts))["srp"]).scene
    twisted = scene.inputs % 2 ^ (scene.inputs >= 6)
    assert np.array_equal(scene.codes, 2 * twisted[:, 0] + twisted[:, 1])


def test_the_neurons_curve_passes_through_its_values():
    figure = viz.neuron(probes.neuron(planted.dihedral(18, planted.with_generator(18, 5, 1)), 7)).figure
    panels = [axes for axes in figure.axes if axes.get_ylabel().endswith("-part")]
    assert len(panels) == 4
    for lines in (axes.get_lines() for axes in panels):
        for points, curve in zip(lines[::2], lines[1::2], strict=True):
            assert np.allclose(np.interp(points.get_xdata(), *curve.get_data()), points.get_ydata(), atol=0.01)


def test_bad_requests_are_refused(graph, tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        viz.abstract_cayley(graph).save(tmp_path / "graph.safetensors")
    with pytest.raises(InputError, match="a, b, answer"):
        viz.cayley(graph, color="red")


def test_a_report_says_when_there_is_nothing_and_when_it_samples(untrained, monkeypatch):
    monkeypatch.setattr(overview, "EXPLORER_LOGITS", 36 * 26)
    html = viz.report(untrained).html
    assert "No structure" in html and "Substitution does not hold" in html and "a sample of 5 of the" in html


def test_the_report_draws_its_views_and_its_explorer(visit, mlp):
    with visit(viz.report(mlp).html) as page:
        page.locator(".scene").first.scroll_into_view_if_needed()
        expect(page.locator(".scene canvas").first).to_be_attached(timeout=60_000)
        expect(page.locator(".verdict")).to_contain_text("e · e = e. Prediction: e (right)")
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_labels_stay_text(visit):
    task = tasks.from_group(groups.from_table(groups.Dihedral(3).table, HOSTILE, name="<i>mine</i>$"))
    survey = probes.survey(models.build(task, models.Architecture("transformer", width=16)), force=True)
    assert escape(task.name) in survey.summary._repr_html_()
    with visit(viz.report(survey).html) as page:
        expect(page.locator("select[name=a] option")).to_have_text(HOSTILE)
        expect(page.locator("h1")).to_contain_text(task.name)
        expect(page.locator("#attention")).to_be_visible()
        page.locator(".scene").last.scroll_into_view_if_needed()
        expect(page.locator(".scene").last.locator(".legendtext").first).to_contain_text(HOSTILE[0], timeout=60_000)
