"""Workers that die, come late or never come. The jobs are stand-ins, so that a worker starts in a moment."""

import os
import signal
import subprocess
import sys
import threading
import time
from unittest.mock import Mock

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster

import mechdihedral as md
from mechdihedral import InputError
from mechdihedral._util import files
from mechdihedral.sweeps import open_sweep, scheduling
from mechdihedral.sweeps.cluster import connect
from mechdihedral.sweeps.scheduling import run_jobs

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
THREADS = {"processes": False, "protocol": "tcp://", **LOOPBACK}
PATIENCE = 120

# The real command, with a job that loads no TransformerLens.
COMMAND_WITH_STAND_IN = """
def do_job(job):
    import time
    from mechdihedral.sweeps.record import Outcome
    time.sleep(0.05)
    return [Outcome(run={"status": "ok"})]

if __name__ == "__main__":
    from mechdihedral import cli
    from mechdihedral.sweeps import complete
    complete.do_job = do_job
    cli.main()
"""


@pytest.fixture(autouse=True)
def quick_watch(monkeypatch):
    monkeypatch.setattr(scheduling, "CHECK_SECONDS", 0.05)
    monkeypatch.setattr(scheduling, "GRACE_SECONDS", 0.1)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_job_that_kills_its_worker_fails_alone():
    def work(job):
        if job == "deadly":
            time.sleep(0.2)  # until the others are queued behind it
            os._exit(1)
        return job

    # The worker also takes longer to come back than the user's settings allow.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}), connect(None, workers=1) as client:
        answers = dict(run_jobs(client, work, ["deadly", "second", "third"], PATIENCE))
    assert isinstance(answers.pop(0), KilledWorker)
    assert answers == {1: "second", 2: "third"}


def test_a_worker_that_dask_gave_up_on_is_replaced(tmp_path):
    marker = tmp_path / "died"

    def work(job):
        if job == 1 and not marker.exists():
            marker.touch()
            os._exit(1)
        return -job

    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        LocalCluster(n_workers=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert dict(run_jobs(client, work, range(4), PATIENCE)) == {0: 0, 1: -1, 2: -2, 3: -3}
    assert marker.exists()


def test_a_sweep_with_no_workers_says_so_and_ends(tmp_path, capsys):
    with LocalCluster(n_workers=0, **THREADS) as cluster, pytest.raises(InputError, match="no workers.*repeat"):
        md.sweep("D4", tmp_path, scheduler=cluster.scheduler_address, patience=1, progress=False)
    assert "The sweep has no workers" in capsys.readouterr().err


def test_a_sweep_goes_on_when_a_worker_comes(trained, tmp_path, monkeypatch):
    said = []
    with LocalCluster(n_workers=0, **THREADS) as cluster:

        def start_a_worker(message):
            said.append(message)
            cluster.scale(1)

        monkeypatch.setattr(scheduling, "say", start_a_worker)
        result = md.sweep("D4", tmp_path, scheduler=cluster.scheduler_address, patience=PATIENCE)
    assert "no workers" in said[0]
    assert result.counts["ok"] == 1


def wait_on_a_queue(requested, patience):
    """Runs a job on a stand-in for a cluster whose workers never come."""
    future = Mock(done=lambda: False)
    client = Mock(cluster=Mock(requested=requested), status="running", nthreads=dict, submit=Mock(return_value=future))
    return list(run_jobs(client, print, ["job"], patience))


def test_a_queued_job_is_awaited_longer_by_default(monkeypatch):
    queue = {"job 1"}
    said = []

    def empty_the_queue(message):
        said.append(message)
        queue.clear()

    monkeypatch.setattr(scheduling, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(scheduling, "say", empty_the_queue)
    with pytest.raises(InputError, match=r"no workers for \d+ s. Finished"):
        wait_on_a_queue(queue, patience=None)
    assert "job queue" in said[0]


@pytest.mark.parametrize(("patience", "default"), [(0.01, 3600), (None, 0.01)])
def test_a_queued_job_that_never_connects_is_not_awaited_for_ever(patience, default, monkeypatch):
    monkeypatch.setattr(scheduling, "QUEUE_PATIENCE_SECONDS", default)
    with pytest.raises(InputError, match="died before they connected"):
        wait_on_a_queue({"job 1"}, patience)


def test_a_sweep_ends_when_its_scheduler_goes_away(tmp_path, monkeypatch):
    with LocalCluster(n_workers=0, **THREADS) as cluster:
        closing = threading.Thread(target=cluster.close)
        monkeypatch.setattr(scheduling, "say", lambda message: closing.start())
        with pytest.raises(InputError, match="scheduler went away"):
            md.sweep("D4", tmp_path, scheduler=cluster.scheduler_address, patience=PATIENCE)
        closing.join()


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupted_command_loses_nothing_and_leaves_no_process(cli, tmp_path, contents, how):
    script = files.write(tmp_path / "command.py", COMMAND_WITH_STAND_IN)
    folder = tmp_path / "sweep"
    arguments = ["sweep", "D10", "-o", folder]
    process = psutil.Popen(
        [sys.executable, script, *arguments, "--seeds", "0-999", "--workers", "1"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        wait_for(lambda: len(contents(folder, "runs/*.json")) >= 2)
        children = process.children(recursive=True)
        before = contents(folder, "runs/*.json")
        sockets = [each for member in (process, *children) for each in member.net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        if how == "SIGINT":
            os.killpg(process.pid, signal.SIGINT)  # Ctrl-C reaches the whole group
        else:
            process.kill()
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
        wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children))
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert before.items() <= contents(folder, "runs/*.json").items()
    seeds = open_sweep(folder).runs["seed"].tolist()
    _, _, said = cli(*arguments, "--seeds", ",".join(map(str, seeds)))
    assert "0 to do" in said
    assert pd.read_csv(folder / "runs.csv")["seed"].tolist() == seeds
