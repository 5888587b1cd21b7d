"""The report, in a real browser."""

import re
from html import escape
from urllib.request import urlopen

import numpy as np
import planted
import pytest
from browser import HOSTILE
from PIL import Image
from playwright.sync_api import expect

from mechdihedral import groups, models, probes, tasks, viz
from mechdihedral.probes.overview import survey as overview
from mechdihedral.viz.scenes.neuron import grid_url


@pytest.fixture(scope="module")
def survey(mlp):
    return probes.survey(mlp)


@pytest.fixture(scope="module")
def report(survey):
    return viz.report(survey)


@pytest.fixture
def no_charts(monkeypatch):
    """The probes' own figures take most of a report's time."""
    monkeypatch.setattr("mechdihedral.viz.reporting.topics._figures", lambda *_: [])


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")


def test_it_opens_with_what_was_found_and_a_picture_of_each_cluster(visit, survey, report):
    (graphs,) = survey.summary.layers
    assert len(report.html) < 5e6
    with visit(report.html) as page:
        opening = page.locator("#summary")
        for sentence in ("gets 100% of the 1,296 inputs right", f"{len(graphs)} clusters", "Substitution holds"):
            expect(opening.locator(".findings")).to_contain_text(sentence)
        for name, graph in graphs.items():
            card = opening.locator(".card", has=page.get_by_role("link", name=name, exact=True))
            expect(card.locator("circle")).to_have_count(graph.cosets)
            expect(card).to_contain_text(f"{name} is ")
            assert ("between two reflections" in card.inner_text()) == (graph.shape == "graph, tie")
        expect(opening.locator(".caution")).to_have_count(0)
        expect(page.locator(".verdict")).to_contain_text("e · e = e. Prediction: e (right)")
        for probe in ("algorithm", "interchange", "steering", "spectrum", "hinges", "trajectory"):
            expect(page.locator(f"h2#{probe}")).to_be_attached()


def test_at_400_pixels_nothing_overflows_or_is_squashed_and_every_heading_is_explained(visit, survey, report):
    with visit(report.html, 400) as page:
        unfold(page)
        expect(page.locator(".joint select[name=colouring]")).to_have_count(len(survey.summary.layers[0]))
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        stretch = "(image) => image.width / image.height / (image.naturalWidth / image.naturalHeight)"
        assert page.evaluate(f"[...document.images].map({stretch})") == pytest.approx(
            [1] * page.locator("img").count(), 0.01
        )
        assert not re.search(r"\^|\d{9}|<[a-z]+>", page.locator("body").inner_text())
        tables = page.locator(".result:has(table)").all()
        assert tables and all(table.locator("dl.key dt").count() for table in tables)


def test_in_a_notebook_a_link_scrolls_the_report(visit, report):
    with visit(report._repr_html_()) as host:
        frame = host.frames[1]
        frame.get_by_role("link", name="Are the clusters all that matters?").click()
        expect(frame.locator("#ablation")).to_be_in_viewport()
        assert frame.url == "about:srcdoc"


def test_it_says_when_there_is_nothing_and_when_it_samples(untrained, monkeypatch, no_charts):
    monkeypatch.setattr(overview, "EXPLORER_LOGITS", 4 * 36 * 26)
    html = viz.report(untrained).html
    assert "No structure" in html and "Substitution shows nothing" in html and "a sample of 5 of the" in html


def test_warnings_and_the_explorer_name_their_layer(visit, no_charts):
    model = models.build(tasks.dihedral(5), models.Architecture(width=8, layers=2))
    with visit(viz.report(model).html) as page:
        warnings = page.locator(".caution", has_text="No structure").all_inner_texts()
        assert [re.search(r"[Ll]ayer (\d)", text)[1] for text in warnings] == ["0", "1"]
        expect(page.locator("#logits")).to_contain_text("layer 1")


def test_outside_d_n_it_speaks_of_no_tie(no_charts):
    task = tasks.parse("S4")
    parts = planted.with_hinge(task.group, "standard", planted.hinge_at(task.group, [0, 1, 2, 3]), 60)
    html = viz.report(planted.on(task, parts)).html
    text = re.sub(r"<script.*?</script>", "", html, flags=re.S)
    opening = text[text.index('id="summary"') : text.index("<nav>")]
    assert "forms a Cayley graph" in opening and not re.search(r"\btied?\b", opening)


def test_a_mixture_has_a_chapter_and_an_explorer_for_each_group(visit, no_charts):
    model = models.build(tasks.mixture("D3", "C4"), models.Architecture(width=8))
    with visit(viz.report(model, force=True).html) as page:
        first, second = page.locator("#g1-explorer"), page.locator("#g2-explorer")
        second.locator("select[name=a]").select_option(label="r³")
        page.reload()
        expect(second.locator(".verdict")).to_contain_text("r³ · e = r³")
        expect(first.locator(".verdict")).to_contain_text("e · e = e")
        expect(page.locator("#summary h2")).to_have_text(["D3: What was found", "C4: What was found"])


def test_labels_stay_text(visit):
    task = tasks.from_group(groups.from_table(groups.Dihedral(3).table, HOSTILE, name="<i>mine</i>$"))
    survey = probes.survey(models.build(task, models.Architecture("transformer", width=16)), force=True)
    assert escape(task.name) in survey.summary._repr_html_()
    with visit(viz.report(survey).html) as page:
        unfold(page)
        expect(page.locator("select[name=a] option")).to_have_text(HOSTILE)
        expect(page.locator("h1")).to_contain_text(task.name)
        expect(page.locator("#attention")).to_be_visible()
        expect(page.locator(".joint .keys").last).to_contain_text(HOSTILE[0])


def test_a_neurons_image_keeps_the_colour_of_each_input_in_a_large_group():
    neuron = probes.neuron(planted.dihedral(40, planted.with_generator(40, 19, 1)), 3)
    with Image.open(urlopen(grid_url(neuron))) as image:
        red, _, blue = np.moveaxis(np.array(image.convert("RGB")).astype(int), -1, 0)
    shown = (red - blue)[::-1].T  # a runs across, and b upward
    is_plain = np.abs(neuron.grid) > 0.1 * np.abs(neuron.grid).max()
    assert np.array_equal(np.sign(shown[is_plain]), np.sign(neuron.grid[is_plain]))
