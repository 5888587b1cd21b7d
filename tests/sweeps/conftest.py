import shutil
from pathlib import Path

import pytest
from distributed import Client

from mechdihedral.sweeps import worker
from mechdihedral.sweeps.provenance import provenance
from mechdihedral.sweeps.record import Outcome

DATA = Path(__file__).parent.parent / "data"


@pytest.fixture(scope="module")
def client():
    """A worker as a thread of this process, for the tests that are not about processes."""
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=False, n_workers=1, threads_per_worker=1, set_as_default=False, **local) as client:
        yield client


@pytest.fixture
def trained(monkeypatch):
    """Puts a stand-in in the place of training, and lists the seeds given to it. No two of its runs are alike."""
    seeds = []

    def execute(job):
        outcomes = []
        for seed in job.seeds:
            seeds.append(seed)
            run = {"status": "ok", "steps_run": 1, "train_loss": len(seeds), "test_loss": 1, **provenance()}
            checkpoint = f"weights {len(seeds)}".encode() if job.keep_weights else None
            clusters = [{"irrep": "sign", "layer": 0}]
            outcomes.append(Outcome(run=run, clusters=clusters, fingerprint=str(len(seeds)), checkpoint=checkpoint))
        return outcomes

    monkeypatch.setattr(worker, "execute", execute)
    return seeds


@pytest.fixture
def format1(tmp_path):
    """A copy of a folder that release 0.1.0 wrote: seeds 0 and 1 of D6, at width 32 and d_model 8."""
    return shutil.copytree(DATA / "format1-sweep", tmp_path / "sweep")


@pytest.fixture
def contents():
    """Gives the bytes of every file in a folder whose path matches a pattern."""

    def read(folder, pattern="**/*"):
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}

    return read
