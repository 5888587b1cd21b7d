"""The figure of a sweep shows the folder's own numbers, and never pools two settings."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from matplotlib.text import Text

import mechdihedral as md
from mechdihedral import InputError, viz
from mechdihedral.sweeps import Sweep, open_sweep
from mechdihedral.sweeps.record import Outcome, Record, failure
from mechdihedral.sweeps.setting import setting
from mechdihedral.viz.canvas import LABEL_SIZE, SMALL_SIZE, TITLE_SIZE
from mechdihedral.viz.labels import in_words, number_label


def record(group, seed, *, irreps=("sign",), status="ok", structured=True, accuracy=1.0, **options):
    run = {"status": status, "structured": structured, "test_accuracy": accuracy, "clusters": len(irreps)}
    clusters = [{"irrep": name, "layer": 0, "r2": 0.9, "r2_null": 0.2, "agreement": 0.5} for name in irreps]
    outcome = failure("out of memory") if status == "failed" else Outcome(run=run, clusters=clusters)
    return Record.of(setting(group, options), seed, outcome)


def sweep_of(records):
    return Sweep.of(records, Path("study"))


def texts(drawn):
    drawn.figure.draw_without_rendering()
    return [each for each in drawn.figure.findobj(Text) if each.get_text() and each.get_visible()]


def words(drawn):
    return " ".join(each.get_text().replace("\n", " ") for each in texts(drawn))


def test_the_axes_are_what_was_varied_and_not_what_follows_from_it():
    grid = product(["D6", "D40"], ["mlp", "transformer"], [1e-4, 1e-3])
    records = [record(group, 0, arch=arch, penalty=penalty) for group, arch, penalty in grid]
    assert sweep_of(records).axes == ("group", "arch", "penalty")
    assert sweep_of([replace(each, asked=None) for each in records]).axes == ("group", "arch", "penalty")  # format 1
    assert sweep_of(records[:1]).axes == ()


def test_the_bars_are_each_settings_share_of_its_probed_runs():
    records = [
        record("D6", 0, irreps=("2D_1", "rp"), width=32),
        record("D6", 1, irreps=("2D_1",), width=32, status="unsolved", accuracy=0.5),
        record("D6", 2, width=32, status="failed"),
        record("D6", 0, irreps=("2D_2",), width=64),
        record("D6", 1, irreps=("rp",), width=64, status="unsolved", structured=False),  # forced clusters
    ]
    drawn = viz.sweep(sweep_of(records), "irreps")
    (panel,) = drawn.figure.axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["sign", "rp", "srp", "2D_1", "2D_2"]
    assert [bar.get_height() for bar in panel.patches] == [0, 0.5, 0, 1, 0, 0, 0, 0, 0, 0.5]
    assert "5 runs (2 under 100%, 1 failed and left out)" in words(drawn) and "width 32 (2 runs)" in words(drawn)


def test_a_line_joins_the_means_of_one_series():
    grid = product(["D6", "S3"], [1e-2, 1e-4], [0, 1])
    records = [
        record(group, seed, penalty=penalty, accuracy=(group == "S3") / 2 + seed / 10 + penalty)
        for group, penalty, seed in grid
    ]
    drawn = viz.sweep(sweep_of(records), "scores", score=["test_accuracy", "agreement"], against="penalty")
    accuracy, agreement = drawn.figure.axes
    joined = [line.get_xydata().ravel().tolist() for line in accuracy.lines if line.get_marker() in ("o", "s")]
    assert joined == [pytest.approx([1e-4, 0.5501, 1e-2, 0.56]), pytest.approx([1e-4, 0.0501, 1e-2, 0.06])]
    assert [text.get_text() for text in agreement.get_legend().texts] == ["S3", "D6"]
    assert accuracy.get_xscale() == "log" and "10⁻⁴" in words(drawn)


def test_many_settings_are_drawn_in_print_type_without_internal_names():
    grid = product(["mlp", "transformer"], [1e-4, 3e-4], [8, 16])
    records = [record("D6", 0, arch=arch, penalty=penalty, d_model=size) for arch, penalty, size in grid]
    drawn = viz.sweep(sweep_of(records), score="fits_accuracy")
    assert {each.get_fontsize() for each in texts(drawn)} == {TITLE_SIZE, LABEL_SIZE, SMALL_SIZE}
    assert not re.search(r"[a-z]_[a-z]|\^|\de-0|\bmlp\b|study", words(drawn))
    assert "not measured" in words(drawn) and "transformer, penalty 3×10⁻⁴, embedding width 16" in words(drawn)


def test_one_group_can_be_drawn_alone():
    drawn = viz.sweep(sweep_of([record("D6", 0), record("S3", 0)]), "irreps", group="S3")
    assert len(drawn.figure.axes) == 1 and "1 run, all at 100%; S3, MLP" in words(drawn)


def test_a_mixture_has_a_panel_for_each_group():
    run = {"status": "ok", "view1_clusters": 1, "view2_clusters": 2}
    found = [("D3", "sign"), ("C4", "sign"), ("C4", "2D_1")]
    clusters = [{"view": view, "irrep": irrep, "layer": 0} for view, irrep in found]
    records = [Record.of(setting("D3+C4"), 0, Outcome(run=run, clusters=clusters))]
    dihedral, cyclic, scores = viz.sweep(sweep_of(records), score="clusters").figure.axes
    assert [[bar.get_height() for bar in panel.patches] for panel in (dihedral, cyclic)] == [[1, 0], [1, 1]]
    assert cyclic.get_title("left") == "Irreps of C4 in D3+C4 (1 run)" and list(scores.lines[0].get_ydata()) == [1.5]


def test_a_sweep_in_which_every_run_failed():
    drawn = viz.sweep(sweep_of([record("D6", 0, status="failed")]))
    assert "1 run (1 failed and left out)" in words(drawn) and "out of memory" in words(drawn)


def test_the_command_draws_a_format_1_folder_and_keeps_the_users_file(cli, format1, contents, tmp_path):
    before = contents(format1)
    assert cli("plot", format1, "irreps", "-o", tmp_path / "irreps.pdf")[0] == 0 and contents(format1) == before
    assert cli("plot", format1)[:2] == (0, f"Wrote {format1 / 'sweep.png'}\n")
    (format1 / "sweep.png").write_text("mine")
    assert "will not be replaced" in cli("plot", format1, "irreps")[2]
    assert (format1 / "sweep.png").read_text() == "mine"
    assert "not held out" in words(viz.sweep(open_sweep(format1), "irreps"))  # release 0.1.0 selected its runs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{folder} cayley", "Unknown figure of a sweep 'cayley'"),
        ("{folder} --score test_acuracy", "Did you mean 'test_accuracy'"),
        ("{folder} --against penalty", "'penalty' did not vary"),
        ("{folder} irreps --against seed", "has no scores"),
        ("{folder} --group D7", "Unknown group 'D7'"),
        ("{folder} --layer 1", "has a layer 1"),
        ("{folder} -o page.html", "end the name with .png"),
        ("{folder}/runs", "not a sweep folder"),
        ("{folder}/nowhere", "There is no folder"),
        ("{folder}/runs.csv ablation", "name the figure and its file"),
    ],
)
def test_mistakes(cli, format1, arguments, message):
    status, _, error = cli("plot", *arguments.format(folder=format1).split())
    assert status == 1 and message in error


def test_an_empty_sweep_is_refused():
    with pytest.raises(InputError, match="no runs"):
        md.viz.sweep(sweep_of([]))


def test_labels():
    numbers = [number_label(value) for value in (0, 0.05, 3e-4, 1e-5, 1024, 9.999e-4)]
    assert numbers == ["0", "0.05", "3×10⁻⁴", "10⁻⁵", "1024", "10⁻³"]
    assert in_words("mlp, d_model 32: s_cluster of sr^2") == "MLP, embedding width 32: coset clustering of sr²"
