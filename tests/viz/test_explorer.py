"""Figure 7 on screen and in print, and the explorer."""

import json

import numpy as np
import planted
import pytest
import torch
from browser import HOSTILE, in_view
from playwright.sync_api import expect

from mechdihedral import InputError, groups, hooks, models, probes, tasks, viz
from mechdihedral.probes.logits.contributions import contributions
from mechdihedral.viz.names import raised
from mechdihedral.viz.page import render
from mechdihedral.viz.reporting import explorer


def drawn(page):
    expect(page.locator('[data-row="total"] i').first).to_be_attached()
    rows = page.locator(".logit-row").evaluate_all("rows => rows.map(({dataset}) => [dataset.row, dataset.values])")
    return {name: json.loads(values) for name, values in rows}


def marked(page, row, tag):
    return page.locator(f'[data-row="{row}"] .tokens {tag}:visible')


def names_of(parts, members):
    return [raised(parts.elements[each]) for each in members]


def explorer_page(model, by=None, **options):
    """The report's explorer alone, over every input."""
    parts = contributions(probes.Analysis(model, **options), torch.arange(model.task.size), by=by)
    values = {"title": "", "model": "", "notes": [], "explorer": explorer.explorer_data(parts)}
    return render("decomposition.html", 600, **values).html


def choose(page, **menus):
    for name, label in menus.items():
        page.select_option(f"select[name={name}]", label=raised(label))


@pytest.fixture(scope="module")
def parts():
    clusters = [planted.with_generator(15, frequency, 1) for frequency in (5, 3, 2)]
    return probes.decompose(planted.dihedral(15, *clusters, activation="quadratic"), "r^4", "sr^2")


def test_the_answer_the_votes_and_the_shrinking_candidates_are_marked(visit, parts):
    with visit(viz.decomposition(parts)._repr_html_() * 2) as notebook:
        page = notebook.frames[2]
        assert list(drawn(page)) == ["2D_5", "2D_3", "2D_2", "rest", "total"]
        counts = [30, *map(len, parts.candidates.values())]
        assert counts[0] > counts[1] > counts[2] == counts[3] == 1
        for (name, members), before, after in zip(parts.votes.items(), counts, counts[1:], strict=False):
            expect(marked(page, name, "u")).to_have_text(names_of(parts, members))
            expect(marked(page, name, "em")).to_have_text(names_of(parts, parts.candidates[name]))
            expect(page.locator(f'[data-row="{name}"] .left')).to_have_text(f"{before} → {after} left")
        expect(marked(page, "total", "b")).to_have_text(["sr¹³"])
        expect(page.locator("h1")).to_have_text("D15: r⁴ · sr² = sr¹³")
        expect(page.get_by_text(parts.model)).to_be_visible()


def test_in_its_own_steps_an_approximate_coset_is_one_run_a_half_and_a_class_can_be_pointed_at(visit, parts):
    order = parts.parts.votes["2D_2"].order(0)
    for half in np.isin(order, parts.votes["2D_2"]).reshape(2, 15):
        assert np.abs(np.diff(half, prepend=False, append=False)).sum() == 2
    assert set(np.diff(order[:15]) % 15) == {8}  # r^8 advances frequency 2 by the least amount
    with visit(viz.decomposition(parts, order="steps").html) as page:
        expect(marked(page, "2D_2", "i")).to_have_text(names_of(parts, order))
        in_view(marked(page, "2D_3", "b")).hover()
        expect(page.locator(".readout")).to_have_text(f"sr¹³: {parts.rows['2D_3'][parts.answer]:.2f}")
        expect(page.locator("strong:visible")).to_have_count(0)
        choose(page, order="by index")
        expect(marked(page, "2D_2", "i")).to_have_text(names_of(parts, range(30)))


@pytest.mark.parametrize(("n", "width"), [(18, 400), (59, 400), (59, 1280)])
def test_each_half_keeps_one_line_at_any_width(visit, n, width):
    parts = probes.decompose(planted.dihedral(n, *(planted.with_generator(n, f, 1, 4) for f in (2, 5))), 1, 2)
    with visit(viz.decomposition(parts).html, width) as page:
        drawn(page)
        tops = marked(page, "2D_5", "i").evaluate_all("cells => cells.map((cell) => cell.getBoundingClientRect().top)")
        assert len(set(tops[:n])) == len(set(tops[n:])) == 1 and tops[0] < tops[n]
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".rows").bounding_box()["height"] < 400


def test_a_vote_that_misses_the_answer_says_so(visit, untrained):
    parts = probes.decompose(untrained, 1, 2, force=True)
    figure = viz.decomposition(parts)
    with visit(figure.html) as page:
        drawn(page)
        missing = page.locator(".logit-row", has_text="Its vote misses the answer.")
        assert tuple(row.get_attribute("data-row") for row in missing.all()) == parts.misses != ()
    texts = [text.get_text() for panel in figure.still().figure.axes for text in panel.texts]
    assert sum(text.endswith("misses") for text in texts) == len(parts.misses)


def test_the_explorer_follows_decompose_and_patch(visit, mlp):
    with visit(explorer_page(mlp)) as page:
        for a, b in (("r^4", "sr^11"), ("r^11", "r^16")):
            choose(page, a=a, b=b)
            parts = probes.decompose(mlp, a, b)
            for name, expected in (parts.rows | {"total": parts.logits}).items():
                assert np.allclose(drawn(page)[name], expected, atol=1e-4)
            for name, members in parts.votes.items():
                expect(marked(page, name, "u")).to_have_text(names_of(parts, members))
            expect(page.locator(".verdict")).to_contain_text(
                f"Prediction: {names_of(parts, [parts.answer])[0]} (right)"
            )
            expect(page.get_by_text("misses the answer")).to_have_count(0)

        name, cluster = list(probes.clusters(mlp).items())[-1]
        choose(page, patch=name, a2="s", b2="r^2")
        source = mlp.run_with_cache(mlp.task.encode("s", "r^2"))[1]["post", 0]
        members = torch.tensor(np.isin(range(512), cluster.neurons))
        edit = (hooks.names.post(0), lambda post, hook: torch.where(members, source, post))
        patched = mlp.run_with_hooks(mlp.task.encode(a, b), fwd_hooks=[edit])[0, -1].detach()
        assert np.allclose(drawn(page)["total"], patched, atol=1e-3) and not np.allclose(
            patched, parts.logits, atol=0.1
        )

        choose(page, patch="nothing")
        kept, *others = parts.rows
        for name in others:
            page.uncheck(f'[data-row="{name}"] input')
        assert np.allclose(drawn(page)["total"], parts.rows[kept], atol=1e-4)


def test_the_input_and_the_unticked_rows_have_a_link_and_survive_back(visit, mlp, tmp_path):
    other = tmp_path / "other.html"
    other.write_text("elsewhere")
    with visit(explorer_page(mlp)) as page:
        choose(page, a="r^5", b="sr^3")
        name = next(iter(drawn(page)))
        page.uncheck(f'[data-row="{name}"] input')
        total = drawn(page)["total"]
        link = page.locator("a.link").evaluate("link => link.href")
        assert link == page.url and "#a=5&b=21" in link
        for come_back in (page.go_back, lambda: page.goto(link)):
            page.goto(other.as_uri())
            come_back()
            expect(page.locator(".verdict")).to_contain_text("r⁵ · sr³ = sr¹⁶")
            expect(page.locator("select[name=b]")).to_have_value("21")
            expect(page.locator(f'[data-row="{name}"] input')).not_to_be_checked()
            assert drawn(page)["total"] == total


def test_back_returns_from_a_link_and_a_tap_shows_a_value_until_the_page_scrolls(visit, parts):
    html = viz.decomposition(parts).html.replace("</h1>", '</h1><a id="jump" href="#explorer">on</a>', 1)
    with visit(html, 400, has_touch=True) as page:
        start = page.url
        page.tap("#jump")
        page.go_back()
        assert page.url == start
        page.evaluate("document.body.style.minHeight = '3000px'")
        in_view(marked(page, "2D_3", "b")).tap()
        expect(page.locator(".readout")).to_be_visible()
        expect(page.locator(".readout")).to_have_text(f"sr¹³: {parts.rows['2D_3'][parts.answer]:.2f}")
        page.evaluate("scrollBy(0, 100)")
        expect(page.locator(".readout")).to_be_hidden()


def test_on_a_phone_a_row_in_steps_labels_no_two_elements_alike(visit, mlp):
    with visit(viz.decomposition(probes.decompose(mlp, 1, 2), order="steps").html, 400) as page:
        labels = marked(page, next(iter(drawn(page))), "i").all_inner_texts()
        assert len(set(labels)) == 36 and {"3", "s3"} < set(labels)


def test_the_split_by_irrep_says_so_and_offers_no_patch(visit, mlp):
    parts = probes.decompose(mlp, "r^4", "sr^11", by="irrep")
    with visit(explorer_page(mlp, by="irrep")) as page:
        choose(page, a="r^4", b="sr^11")
        for name, expected in (parts.rows | {"total": parts.logits}).items():
            assert np.allclose(drawn(page)[name], expected, atol=1e-3)
        expect(page.locator(".split")).to_have_text("The split is by irrep.")
        expect(page.locator("select[name=patch]")).to_have_count(0)
    assert "by irrep" in viz.decomposition(parts).still().figure.get_suptitle()


def test_a_large_table_is_packed_coarsely_and_says_how_closely(visit, mlp, monkeypatch):
    monkeypatch.setattr(explorer, "SMALL_TABLE", 0)
    monkeypatch.setattr(explorer, "COARSE_LEVELS", 100)
    with visit(explorer_page(mlp)) as page:
        choose(page, a="r^4", b="sr^11")
        error = np.abs(drawn(page)["total"] - probes.decompose(mlp, "r^4", "sr^11").logits).max()
        stated = float(page.locator(".scales").inner_text().split("within ")[1].rstrip("."))
        assert 1e-3 < error <= stated < 0.5


def test_patching_is_not_offered_where_a_layer_norm_ties_the_rows(visit):
    model = models.build(tasks.dihedral(3), models.Architecture("transformer", width=8, normalization="LN"))
    with visit(explorer_page(model, force=True)) as page:
        expect(page.locator("select[name=a]")).to_be_visible()
        expect(page.locator("select[name=patch]")).to_have_count(0)


def test_a_random_table_has_no_reflections_and_no_steps(visit):
    with visit(explorer_page(models.build(tasks.random_table(12)))) as page:
        expect(marked(page, "total", "i")).to_have_text([str(number) for number in range(12)])
        expect(page.locator("select[name=order]")).to_have_count(0)
        assert "reflections" not in page.locator(".key").inner_text()


def test_labels_stay_text(visit):
    task = tasks.from_group(groups.from_table(groups.Dihedral(3).table, HOSTILE))
    model = models.build(task, models.Architecture(width=8))
    with visit(explorer_page(model, force=True)) as page:
        expect(marked(page, "total", "i")).to_have_text(HOSTILE)
        expect(page.locator("select[name=a] option")).to_have_text(HOSTILE)
    assert viz.decomposition(probes.decompose(model, 2, 2, force=True)).still().render("svg", dpi=30)


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_it_prints_without_a_browser(parts, tmp_path, suffix, start):
    assert viz.decomposition(parts).save(tmp_path / f"figure7.{suffix}").read_bytes().startswith(start)


def test_the_still_shows_the_rows_and_the_counts(parts):
    panels = viz.decomposition(parts).still().figure.axes
    for panel, (name, values) in zip(panels, (parts.rows | {"total": parts.logits}).items(), strict=False):
        assert np.array_equal(panel.images[0].get_array()[0], values)
        if name in parts.votes:
            assert [text.get_text() for text in panel.texts] == [name, f"{len(parts.candidates[name])} left"]
    with pytest.raises(InputError, match="index, steps"):
        viz.decomposition(parts, order="size")
