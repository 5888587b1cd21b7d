"""The commands, the report and a sweep's columns, on models of running products."""

import json

import pytest
from automata import automaton, exact

import mechdihedral as md

TASK = md.tasks.running("D6", length=8)


@pytest.fixture(scope="module")
def trapped(tmp_path_factory):
    return md.save(exact(TASK, trap=("r", 7)), tmp_path_factory.mktemp("running") / "trapped.safetensors")


def test_probe_gives_the_tracking_and_a_counterexample(cli, trapped):
    code, out, _ = cli("probe", trapped)
    assert code == 0 and "100% of the positions" in " ".join(out.split())
    assert "Cayley graphs of the state" in out and "The word repeats r." in out
    found = json.loads(cli("probe", trapped, "-p", "tracking", "-p", "counterexample", "--length", 6, "--json")[1])
    assert found["tracking"]["accuracy"] == [1] * 6 and "to length 6" in found["counterexample"]["tried"]


def test_a_probe_of_a_table_asks_for_step_and_then_works(cli, trapped, tmp_path):
    page = tmp_path / "figure7.html"
    for command in (
        ["probe", trapped, "-p", "cayley"],
        ["ablate", trapped],
        ["explain", trapped, "r", "s", "-o", page],
    ):
        code, _, error = cli(*command)
        assert code == 1 and "--step" in error
        code, out, _ = cli(*command, "--step", "--force")
        assert code == 0 and "One step of D6" in out
    assert page.exists()


def test_each_figure_is_saved(cli, trapped, tmp_path):
    for name in ("tracking", "state", "counterexample"):
        assert cli("plot", trapped, name, "-o", tmp_path / f"{name}.svg")[0] == 0
        assert (tmp_path / f"{name}.svg").exists()


def test_a_report_has_the_words_and_a_recurrent_models_step(trapped):
    html = md.viz.report(md.load(trapped)).html
    for words in ("How far it keeps track", "a word of length 7 wrong", "One step: What was", "real states"):
        assert words in html
    transformer = md.models.build(TASK, md.models.Architecture("transformer", width=8, d_model=8))
    html = md.viz.report(transformer).html
    assert "does not track the whole product" in html and "One step" not in html


def test_a_sweeps_columns():
    run, clusters = md.probes.columns(automaton(TASK, [TASK.group.subgroup("r^2")]))
    assert run["error_subgroup"] == ["e", "r^2", "r^4"] and run["counterexample_length"] == 1
    assert run["test_accuracy"] == pytest.approx(1 / 3, abs=0.02) and not clusters


def test_a_runs_snapshots_give_its_stages_and_its_steps_trajectory(cli, tmp_path):
    model = md.train(md.tasks.running("C3", length=4), width=16, steps=30, snapshots=3, progress=False)
    file = md.save(model, tmp_path / "run.safetensors")
    steps = sorted(model.run.snapshots)
    assert [stage.step for stage in md.probes.tracking(model, length=4).stages] == steps
    assert [stage["step"] for stage in json.loads(cli("trajectory", file, "--json")[1])["stages"]] == steps
    assert [row["step"] for row in json.loads(cli("trajectory", file, "--step", "--json")[1])["losses"]] == steps
    assert [row["step"] for row in md.probes.trajectory(model.step()).losses] == steps
    assert md.probes.training(model).steps == md.probes.training(model.step()).steps == model.run.steps


def test_ablate_at_a_position_spoils_the_later_answers_and_no_earlier_one(cli, trapped):
    found = json.loads(cli("ablate", trapped, "--remove", "all", "--keep", "all", "--position", 2, "--json")[1])
    baseline, without, only = found["rows"]
    assert baseline["accuracy"] == only["accuracy"] and baseline["after"] > 0.99
    assert without["before"] == 1 and max(without["accuracy"][2:]) < 0.2
    assert "From position 7 on" in cli("ablate", trapped, "--remove", "0-3", "--mode", "resample")[1]
    for options, message in [("--remove 0 --position 8", "0 to 7"), ("--patch 0", "--step"), ("--keep 2D_1", "step")]:
        code, _, error = cli("ablate", trapped, *options.split())
        assert code == 1 and message in error
