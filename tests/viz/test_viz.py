"""Print figures."""

import re
from dataclasses import replace

import numpy as np
import planted
import pytest
from matplotlib.text import Text

from mechdihedral import InputError, probes, viz
from mechdihedral.notes import Note
from mechdihedral.viz.canvas import LABEL_SIZE, SMALL_SIZE, TITLE_SIZE
from mechdihedral.viz.figures.irrep_bars import draw_spectra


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


def test_a_figure_is_saved_only_in_a_format_for_print(graph, tmp_path):
    with pytest.raises(InputError, match=r"\.png"):
        viz.abstract_cayley(graph).save(tmp_path / "graph.safetensors")
    assert b"/Type3" not in viz.abstract_cayley(graph).render("pdf")


def test_figures_share_their_type_sizes_and_show_no_code(mlp):
    analysis = probes.Analysis(mlp)
    name, graph = max(probes.cayley(analysis).items(), key=lambda each: each[1].cosets)
    figures = [
        viz.cayley(graph).still(),
        viz.joint_pca(graph).still(),
        viz.hinges(graph.hinges),
        viz.abstract_cayley(graph),
        viz.neuron(probes.neuron(analysis, graph.neurons[0])),
        viz.phases(probes.phases(analysis)[name]),
        viz.decomposition(probes.decompose(analysis, "r^5", "sr^3")).still(),
        viz.spectrum(probes.spectrum(analysis)),
        viz.ablation(probes.ablation(analysis)),
        viz.algorithm(probes.algorithm(analysis)),
        viz.interchange(probes.interchange(analysis)),
        viz.training(mlp.run),
    ]
    for figure in figures:
        texts = [text for text in figure.figure.findobj(Text) if text.get_text()]
        assert {text.get_fontsize() for text in texts} <= {TITLE_SIZE, LABEL_SIZE, SMALL_SIZE}
        words = " ".join(text.get_text() for text in texts if not text.get_text().startswith("$"))
        assert not re.search(r"\^|(?<!\dD)_|\br2\b", words), words


def test_the_ablation_chart_shows_the_tables_own_numbers(mlp):
    table = probes.ablation(mlp)
    accuracy = viz.ablation(table).figure.axes[0]
    assert [text.get_text() for text in accuracy.texts] == [row["test accuracy"] for row in table.shown()]
    assert np.array_equal(accuracy.lines[0].get_xdata(), table.to_frame()["train_accuracy"])


@pytest.mark.filterwarnings("error")
def test_long_cautions_leave_the_panels_their_room(mlp):
    table = probes.ablation(mlp, clusters=False)
    figures = [viz.ablation(each) for each in (table, replace(table, notes=(Note("Beware. " * 80, "caution"),)))]
    for drawn in figures:
        drawn.data_url()
    plain, cautioned = (drawn.figure.axes[0].get_position().height * drawn.figure.get_figheight() for drawn in figures)
    assert cautioned == pytest.approx(plain, rel=0.2)


def test_fixed_margins_crop_nothing(transformer):
    analysis = probes.Analysis(transformer)
    table = probes.ablation(analysis)
    long_names = replace(table, rows=tuple(replace(row, name="W" * 60) for row in table.rows))
    figures = [viz.ablation(table), viz.ablation(long_names), viz.training(transformer.run)]
    for name in ("algorithm", "attention", "heads", "interchange", "spectrum"):
        figures.append(getattr(viz, name)(getattr(probes, name)(analysis)))
    for drawn in figures:
        inked = drawn.figure.get_tightbbox()
        assert (inked.min >= 0).all() and (inked.max <= drawn.figure.get_size_inches()).all(), drawn.figure.texts


def test_the_abstract_graph_joins_each_coset_to_its_products(graph):
    lines = viz.abstract_cayley(graph).figure.axes[0].collections[:3]
    lengths = [np.linalg.norm(np.diff(each.get_segments(), axis=1), axis=2) for each in lines]
    assert [len(each) for each in lengths] == [3, 3, 3] and all(np.ptp(each) < 1e-9 for each in lengths)
    assert lengths[0][0] < lengths[2][0] < lengths[1][0]  # the spokes, the inner ring and the outer


def test_the_line_of_chance_strikes_out_no_share(mlp):
    found = probes.spectrum(mlp, "hook_embed")
    just_above = {name: replace(each, chance=1.15 * each.share) for name, each in found.items()}
    (panel,) = draw_spectra(found, {"embeddings": replace(found, by_name=just_above)}).figure.axes
    (chances,) = (lines for lines in panel.collections if lines.get_label() == "chance")
    assert panel.texts
    for text in panel.texts:
        column, foot = text.get_position()
        assert foot > chances.get_segments()[column][0, 1]
