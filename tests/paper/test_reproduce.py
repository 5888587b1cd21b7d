"""The paper's experiments, from their runs to their files."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import mechdihedral as md
from mechdihedral import InputError
from mechdihedral.paper import experiments
from mechdihedral.paper.experiment import Scope
from mechdihedral.paper.experiments import hyperparameters, scaling
from mechdihedral.paper.names import NAMES
from mechdihedral.paper.reproduction import analyse
from mechdihedral.sweeps import worker
from mechdihedral.sweeps.jobs import Job
from mechdihedral.sweeps.record import Outcome, Record, failure
from mechdihedral.sweeps.setting import setting
from mechdihedral.sweeps.store import Store

DATA = Path(__file__).parent.parent / "data"
FILES = ("figure5.csv", "figure5-data.csv", "figure5.png")


@pytest.fixture(scope="module")
def outcomes():
    """Three real MLPs on D18."""
    return worker.execute(Job(setting=setting("D18"), seeds=(0, 1, 2)))


@pytest.fixture
def trained(outcomes, monkeypatch):
    """Gives those MLPs' outcomes for every setting, and lists the seeds asked for."""
    seeds = []

    def execute(job):
        seeds.extend(job.seeds)
        return [outcomes[seed] for seed in job.seeds]

    monkeypatch.setattr(worker, "execute", execute)
    return seeds


def test_experiments_share_runs_and_put_the_paper_beside_ours(client, trained, tmp_path):
    options = {"scheduler": client, "seeds": 3, "transformer_seeds": 1}
    md.reproduce("Table 1", tmp_path, **options)
    results = md.reproduce(["figure4", "table1"], tmp_path, **options)
    assert sorted(trained) == [0, 0, 1, 2]
    score = results["table1"].rows[0]
    assert (score.paper, score.recipe) == (0.993, "fast")
    assert 0.98 < score.ours <= score.high <= 1
    assert pd.read_csv(tmp_path / "table1.csv")["ours"][0] == pytest.approx(score.ours)
    assert all((tmp_path / f"{name}{end}").exists() for name in results for end in (".png", ".csv", "-data.csv"))


@pytest.mark.parametrize("name", FILES)
def test_a_file_of_the_users_is_refused_before_any_work(client, trained, tmp_path, contents, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} was not written by mechdihedral"):
        md.reproduce("figure5", tmp_path, scheduler=client)
    assert contents(tmp_path) == {name: b"mine"}
    assert not trained


def test_a_folder_of_release_0_1_extends_and_its_runs_are_not_pooled(client, trained, tmp_path, contents, capsys):
    folder = shutil.copytree(DATA / "format1-reproduction", tmp_path / "reproduction")
    before = contents(folder, "figure5*")
    (result,) = md.reproduce("figure5", folder, seeds=1, scheduler=client, progress=False).values()
    assert "holds 1 of these seeds" in capsys.readouterr().err
    assert trained == [0]
    assert {row.seeds + row.left_out + row.inapplicable for row in result.rows} == {1}
    assert sorted(contents(folder, "earlier/*").values()) == sorted(before.values())


def test_runs_selected_by_their_fits_say_so(cli, client, trained, tmp_path):
    flags = ("--seeds", 1, "--set", "goal=fits", "--scheduler", client.scheduler.address)
    _, out, _ = cli("reproduce", "table4", "-o", tmp_path, *flags)
    assert "good fits are not evidence" in out
    assert set(pd.read_csv(tmp_path / "table4.csv")["recipe"]) == {"fast goal=fits"}


def test_a_run_without_structure_is_not_a_count_of_zero(outcomes, tmp_path, monkeypatch):
    monkeypatch.setattr(scaling, "RESAMPLES", 20)
    scope = Scope(seeds=1, max_n=16, transformer_max_n=2)
    needs = experiments.figure6.needs(scope)
    store = Store(tmp_path)
    for need in needs:
        blank = {"structured": False, "clusters": 0, "shares": []} if need.setting.task.name == "D2" else {}
        record = Record.of(need.setting, 0, replace(outcomes[0], run=outcomes[0].run | blank))
        store.records[record.key] = record
    result, _ = analyse(experiments.figure6, needs, store, scope)
    slope = result.rows[0]
    assert (slope.ours, slope.seeds, slope.inapplicable) == pytest.approx((0, 3, 1))


def test_other_groups_graphs_are_counted_by_their_shape(tmp_path):
    (need,) = [need for need in experiments.groups.needs(Scope(seeds=3)) if need.label == "S4"]
    standard = {"irrep": "standard", "layer": 0, "neurons": 9, "hinges": "one", "cosets": 24}
    swaps = (["(1 2)", "(2 3)", "(3 4)"], ["(1 3)", "(3 4)", "(2 4)"])
    clusters = [[standard | {"generators": each}] for each in swaps] + [[standard | {"hinges": "several"}]]
    store = Store(tmp_path)
    for seed, own in enumerate(clusters):
        record = Record.of(need.setting, seed, Outcome(run={"status": "ok"}, clusters=own))
        store.records[record.key] = record
    result, _ = analyse(experiments.groups, [need], store, Scope())
    graphs = {row.quantity: row.ours for row in result.rows if "standard" in row.quantity}
    assert graphs == {
        "S4, standard: runs with 24 vertices, generators of order 2, 2, 2": pytest.approx(2 / 3),
        "S4, standard: runs with several hinges": pytest.approx(1 / 3),
    }


def test_too_many_runs_are_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 100,000"):
        md.reproduce("figure9", tmp_path, seeds=100_000)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("status", ["ok", "failed"])
def test_every_experiment_accounts_for_its_runs_even_if_all_fail(name, status, outcomes, tmp_path, monkeypatch):
    monkeypatch.setattr(scaling, "RESAMPLES", 20)
    monkeypatch.setattr(hyperparameters, "RATES", (1, 3))
    monkeypatch.setattr(hyperparameters, "PENALTIES", (1, 10))
    experiment = getattr(experiments, name)
    scope = Scope(seeds=1)
    assert len(experiment.needs(replace(scope, recipe="paper"))) == len(experiment.needs(scope))
    needs = experiment.needs(scope)
    store = Store(tmp_path)
    # Every setting gets the same run, so it must not name elements that other groups lack.
    outcome = replace(outcomes[0], clusters=[cluster | {"generators": []} for cluster in outcomes[0].clusters])
    for need in needs:
        record = Record.of(need.setting, 0, outcome if status == "ok" else failure("none"))
        store.records[record.key] = record
    result, _ = analyse(experiment, needs, store, scope)
    assert any(row.ours is not None for row in result.rows) == (status == "ok")
    for row in result.rows:
        assert bool(row.left_out) == (status == "failed")
        assert (row.ours is None) == (row.seeds == 0)
        assert row.inapplicable >= 0
