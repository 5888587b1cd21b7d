import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import mechdihedral as md
from mechdihedral import InputError, experiments, groups, probes, sweeps
from mechdihedral.paper import reproduction, scaling
from mechdihedral.paper.experiment import Scope
from mechdihedral.paper.statistics import Sample
from mechdihedral.sweeps import grid, store, worker

DATA = Path(__file__).parent / "data"
SMALL = {"width": 64, "steps": 300, "progress": False}


@pytest.fixture(scope="module")
def client():
    """Workers as threads of this process, for the tests that are not about processes."""
    with Client(
        processes=False, protocol="tcp://", host="127.0.0.1", threads_per_worker=1, dashboard_address=None
    ) as client:
        yield client


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stored(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/*.json")}


@given(st.sets(st.integers(0, 500), min_size=1))
def test_seeds_as_text(seeds):
    assert grid.parse_seeds(", ".join(map(str, seeds))) == sorted(seeds) == grid.parse_seeds(seeds)
    assert grid.parse_seeds(f"{min(seeds)}-{max(seeds)}") == list(range(min(seeds), max(seeds) + 1))


def test_the_key_follows_the_whole_configuration_and_not_its_spelling():
    base = grid.setting("D18")
    assert grid.setting("d_18", layers=1, width=512).key == base.key
    assert grid.setting("D18", penalty=0).key == grid.setting("D18", penalty=0.0).key
    changed = [grid.setting("D18", **{name: 2}) for name in ("layers", "width", "d_model", "batch_size", "rounds")]
    tables = [grid.setting(groups.by_name(name).table) for name in ("C4", "C2xC2")]
    assert len({each.key for each in (base, *changed, *tables, replace(base, device="cuda"))}) == 9


def test_sweeps_of_release_0_1_can_be_extended():
    """If a default must change, CHANGELOG.md gives the option that restores the key."""
    released = {
        "220358762f24c344": grid.setting("D18"),
        "db5bdc2c8420a210": grid.setting("D18", "transformer"),
        "0d6889b775bf645c": grid.setting("D18", recipe="paper"),
        "75395b92b3271fdb": grid.setting("D9", rounds=6),
    }
    assert [each.key for each in released.values()] == list(released)


def test_a_toml_grid(tmp_path):
    np.save(tmp_path / "mine.npy", groups.Cyclic(5).table)
    text = '\ufeffgroups = ["D4", "mine.npy"]\r\nseeds = "0-2"\r\nwidth = [8, 16]\r\narch = "rnn"\r\n'
    (tmp_path / "grid.toml").write_bytes(text.encode())
    axes = sweeps.read_grid(tmp_path / "grid.toml")
    runs = grid.expand({name: value for name, value in axes.items() if name != "seeds"}, axes["seeds"])
    assert len(runs) == 12 and {each.task.name for each, _ in runs} == {"D4", "mine"}
    for text, message in (("widht = 3", "Did you mean 'width'"), ("width = ", "not valid TOML")):
        (tmp_path / "grid.toml").write_text(text)
        with pytest.raises(InputError, match=message):
            sweeps.read_grid(tmp_path / "grid.toml")


def test_repeating_skips_and_more_seeds_extend(client, tmp_path):
    first = md.sweep("D10", tmp_path, seeds="0-1", client=client, keep_weights=True, **SMALL)
    before = stored(tmp_path)
    md.sweep("D10", tmp_path, seeds=range(3), client=client, **SMALL)
    assert len(stored(tmp_path)) == 3 and before.items() <= stored(tmp_path).items()
    runs, clusters = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("runs", "clusters"))
    assert runs["seed"].tolist() == [0, 1, 2] and set(runs["mechdihedral"]) == {md.__version__}
    assert runs["clusters"].tolist() == clusters.groupby("seed").size().tolist()
    kept = md.load(tmp_path / "weights" / f"{first.runs['key'][1]}.safetensors")
    alone = md.train("D10", seed=1, **SMALL)
    assert str(probes.cayley(kept)) == str(probes.cayley(alone))
    assert np.allclose(clusters.query("seed == 1")["r2"], probes.cayley(alone).to_frame()["r2"])


def test_runs_that_fall_short_are_counted_and_errors_are_retried(client, tmp_path, monkeypatch):
    options = {"client": client, "activation": "quadratic", "learning_rate": [1e-9, 1e30], **SMALL}
    with monkeypatch.context() as patch:
        patch.setattr(worker, "execute", lambda *_: 1 / 0)
        failed = md.sweep("D4", tmp_path, **options)
    assert failed.counts["failed"] == 2 and "ZeroDivisionError" in str(failed)
    counts = md.sweep("D4", tmp_path, **options).counts
    assert counts == {"ok": 0, "unconverged": 0, "unsolved": 1, "diverged": 1, "failed": 0}


def test_text_is_not_a_formula_in_a_spreadsheet(tmp_path):
    store.write_csv(pd.DataFrame({"name": ["=1+1", "@x", "D4"], "value": [-1.5, 0, None]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().split() == ["name,value", "'=1+1,-1.5", "'@x,0.0", "D4,"]


def test_a_format_1_folder_opens_whole_and_bad_ones_are_refused(tmp_path):
    """The folder was written by the first release. Never regenerate it."""
    folder = shutil.copytree(DATA / "format1-sweep", tmp_path / "sweep")
    sweep = experiments.open_sweep(folder)
    for name in ("runs", "clusters"):
        store.write_csv(getattr(sweep, name), tmp_path / "again.csv")
        known = pd.read_csv(folder / f"{name}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again.csv")[known.columns], known)
    assert [md.load(path).run.seed for path in sorted(folder.glob("weights/*"))] == sweep.runs["seed"].tolist()
    record = next(folder.glob("runs/*.json"))
    for text, message in ((json.dumps(json.loads(record.read_text()) | {"format": 2}), "upgrade"), ("{", "damaged")):
        record.write_text(text)
        with pytest.raises(InputError, match=message):
            experiments.open_sweep(folder)
    shutil.rmtree(folder / "runs")
    with pytest.raises(InputError, match="would lose them"):
        md.sweep("D4", folder)


def test_a_worker_is_killed_midway(tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster, set_as_default=False) as watcher:
        victim, seen = next(iter(watcher.run(os.getpid).values())), []

        def kill():
            wait_for(lambda: len(stored(tmp_path)) >= 2)
            os.kill(victim, signal.SIGKILL)
            seen.append(len(stored(tmp_path)))

        killer = threading.Thread(target=kill)
        killer.start()
        result = md.sweep("D10", tmp_path, seeds="0-23", scheduler=cluster.scheduler_address, **SMALL)
        killer.join()
    assert seen[0] < 24 and result.counts["failed"] == 0
    assert pd.read_csv(tmp_path / "runs.csv")["seed"].tolist() == list(range(24))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_loses_nothing_and_leaves_no_process(tmp_path, how):
    command = [
        sys.executable,
        "-m",
        "mechdihedral",
        "sweep",
        "D10",
        "--width",
        "64",
        "--seeds",
        "0-999",
        "-o",
        tmp_path,
    ]
    process = psutil.Popen(
        [*command, "--workers", "1"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        wait_for(lambda: len(stored(tmp_path)) >= 2)
        children, before = process.children(recursive=True), stored(tmp_path)
        sockets = [each for member in (process, *children) for each in member.net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)  # Ctrl-C reaches the whole group
        assert "Traceback" not in process.communicate(timeout=60)[1]
        wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children), 30)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert before.items() <= stored(tmp_path).items()
    seeds = experiments.open_sweep(tmp_path).runs["seed"].tolist()
    resumed = subprocess.run([*command, "--seeds", ",".join(map(str, seeds))], capture_output=True, text=True)
    assert "0 to do" in resumed.stderr and pd.read_csv(tmp_path / "runs.csv")["seed"].tolist() == seeds


@pytest.mark.parametrize(("law", "favours_log"), [(lambda n: 1 + 2 * np.log2(n), True), (lambda n: n**0.5, False)])
def test_the_scaling_fit_tells_a_logarithm_from_a_power(law, favours_log):
    n = np.repeat(2.0 ** np.arange(1, 10), 3)
    fit = scaling.fit_laws(n, law(n) + np.random.default_rng(0).normal(0, 0.1, len(n)))
    assert (fit["evidence"] > 0) == favours_log
    assert fit["slope" if favours_log else "exponent"] == pytest.approx(2 if favours_log else 0.5, abs=0.03)


def test_intervals():
    sample = Sample(experiments.open_sweep(DATA / "format1-sweep"))
    rate = sample.rate("", None, pd.Series([True] * 8 + [False] * 2 + [None]))
    assert (rate.ours, rate.low, rate.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    mean = sample.mean("", None, pd.DataFrame({"key": list("aabc"), "x": [0, 2, 2, 3]}), "x")
    assert (mean.ours, mean.high) == pytest.approx((2, 2 + 4.3027 / 3**0.5), abs=1e-4)


def test_experiments_share_runs_and_put_the_paper_beside_ours(client, tmp_path):
    options = {"scheduler": client, "seeds": 3, "progress": False}
    (result,) = md.reproduce("Figure 5", tmp_path, **options).values()
    before = stored(tmp_path)
    assert len(before) == 3 and result.rows[0].seeds == 3
    results = md.reproduce(["figure4", "table1", "table7", "section5"], tmp_path, transformer_seeds=1, **options)
    assert len(stored(tmp_path)) == 4 and before.items() <= stored(tmp_path).items()
    score = results["table1"].rows[0]
    assert (score.paper, score.recipe) == (0.993, "fast") and 0.98 < score.low < score.ours < score.high
    assert all((tmp_path / f"{name}{end}").exists() for name in results for end in (".png", ".csv", "-data.csv"))


@pytest.mark.parametrize("name", reproduction.EXPERIMENTS)
@pytest.mark.parametrize("status", ["ok", "failed"])
def test_every_experiment_analyses_its_runs_even_if_all_fail(name, status, one_outcome, tmp_path):
    experiment, folder, samples = reproduction.EXPERIMENTS[name], store.Store(tmp_path), {}
    experiment.needs(Scope(recipe="paper"))
    for label, (setting, _) in experiment.needs(Scope()).items():
        failure = {"run": {"status": "failed", "error": "none"}, "clusters": []}
        folder.add(setting, 0, one_outcome if status == "ok" else failure)
        samples[label] = Sample(folder.select([setting.run_key(0)]))
    outcome = experiment.analyse(samples, name)
    figures = [row for row in outcome.comparisons if row.ours is not None and "reach 100%" not in row.quantity]
    assert bool(figures) == (status == "ok")
    assert all(bool(row.left_out) == (status == "failed") for row in outcome.comparisons)


@pytest.fixture(scope="module")
def one_outcome():
    return worker.execute(grid.setting("D18"), [0], keep_weights=False)[0]
