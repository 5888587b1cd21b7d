"""Training on all of a table, which is the remedy where a tiny one does not generalise."""

import json
import re

import pytest

import mechdihedral as md
from mechdihedral import InputError, probes, viz

TEST_SCORE = re.compile(r"\bnan\b|test[ _](accuracy|loss|margin)|test \d", re.IGNORECASE)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    model = md.train("Q8", train_fraction=1, snapshots=3)
    return md.load(md.save(model, tmp_path_factory.mktemp("whole") / "run.safetensors"))


def test_a_run_that_misses_only_test_rows_is_told_what_to_try():
    options = {"train_fraction": 0.2, "penalty": 0.0, "width": 64}
    assert re.search("another seed.*train_fraction=1", md.train("D6", steps=100, **options).run.warnings[0])
    assert "seed" not in md.train("D6", steps=0, **options).run.warnings[0]


def test_every_row_is_trained_on(whole):
    assert whole.run.train_mask.all() and whole.run.solved and not whole.run.warnings
    assert whole.run.to_dict()["test_accuracy"] is None


@pytest.mark.parametrize("probe", [probes.training, probes.performance, probes.ablation, probes.trajectory])
def test_no_result_has_a_test_score(whole, probe):
    result = probe(whole)
    assert not TEST_SCORE.search(str(result))
    assert not TEST_SCORE.search(" ".join(result.to_frame().columns))


def test_the_training_curves_have_no_test_line(whole):
    assert {line.get_label() for panel in viz.training(whole.run).figure.axes for line in panel.lines} == {"train"}


def test_a_mixture_and_each_of_its_views_hold_nothing_out():
    model = md.train("D3+C5", train_fraction=1, steps=2, width=16)
    assert all("no test rows" in str(view.run) for view in (model, *model.views().values()))


def test_a_failure_on_a_tiny_table_names_a_remedy_that_works(cli, tmp_path):
    _, out, _ = cli("train", "C7", "-o", tmp_path / "split.safetensors")
    assert "has not reached 100%" in out
    flag = re.search(r"\((--train-fraction) (1)\)", out).groups()
    _, out, _ = cli("train", "C7", *flag, "--json", "-o", tmp_path / "whole.safetensors")
    assert json.loads(out)["solved"]


@pytest.mark.parametrize(
    ("group", "options"),
    [("C7", {"steps": 1}), ("D18", {"train_fraction": 0.2, "penalty": 0.0, "steps": 100})],
    ids=["unfinished", "large"],
)
def test_other_failures_do_not_blame_the_table(group, options):
    said = str(md.train(group, **options).run)
    assert "has not reached 100%" in said and "train_fraction" not in said


@pytest.mark.parametrize("fraction", [0, 1.01, 90])
def test_a_fraction_must_be_some_or_all(fraction):
    with pytest.raises(InputError, match="above 0 and at most 1"):
        md.train("C7", train_fraction=fraction)


def test_the_goal_test_needs_test_rows():
    with pytest.raises(InputError, match="needs test rows"):
        md.train("C7", recipe="grokking", train_fraction=1)
