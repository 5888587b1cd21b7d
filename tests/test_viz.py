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
        expect(page.locator(".scene circle").first).to_be_attached()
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
        expect(page.locator(".scene").last.locator(".keys")).to_contain_text(HOSTILE[0])
