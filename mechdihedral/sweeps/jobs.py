"""The units of work that go to workers: some seeds of one setting."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from distributed.protocol import pickle

from mechdihedral import plugins
from mechdihedral.sweeps.estimates import estimated_seconds
from mechdihedral.sweeps.grid import PlannedRun
from mechdihedral.sweeps.provenance import provenance
from mechdihedral.sweeps.record import Outcome, failure
from mechdihedral.sweeps.setting import Setting

UNFINISHED = "unfinished"  # in a sweep folder

Parcel = tuple[list[str], bytes]  # the paths of the plugins, and a job that is pickled as dask pickles anything


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """Seeds that train side by side.

    Attributes:
        setting: What they share.
        seeds: The seeds.
        keep_weights: Whether to send their checkpoints back.
        folder: The sweep's, as the calling process sees it. It is text, which a worker on another system can unpickle.
    """

    setting: Setting
    seeds: tuple[int, ...]
    keep_weights: bool = False
    folder: str | None = None

    @property
    def checkpoint_dir(self) -> Path | None:
        """Where the job is saved as it goes: nowhere, on a machine that does not share the sweep's folder."""
        if self.folder is None or not Path(self.folder, "runs").is_dir():
            return None
        return Path(self.folder, UNFINISHED, self.setting.run_key(self.seeds[0]))

    @property
    def seconds(self) -> float:
        """Roughly how long it takes on one core."""
        return len(self.seeds) * estimated_seconds(self.setting.blueprint)


def plan_jobs(runs: Iterable[PlannedRun], keep_weights: bool, folder: str | None = None) -> list[Job]:
    """The runs as jobs, the longest first, so that no long one is left to finish alone."""
    jobs = []
    for setting, seeds in seeds_by_setting(runs).items():
        # One on a CPU, so that a run's weights do not depend on what else was left to do.
        size = 1 if setting.device == "cpu" else setting.blueprint.cohort_size
        for start in range(0, len(seeds), size):
            together = tuple(seeds[start : start + size])
            jobs.append(Job(setting=setting, seeds=together, keep_weights=keep_weights, folder=folder))
    return sorted(jobs, key=lambda job: -job.seconds)


def seeds_by_setting(runs: Iterable[PlannedRun]) -> dict[Setting, list[int]]:
    """Each setting among the runs, with its seeds."""
    seeds = defaultdict(list)
    for setting, seed in runs:
        seeds[setting].append(seed)
    return seeds


def pack(job: Job) -> Parcel:
    """A job on its way. It stays packed until the worker has loaded the files that may define its classes."""
    return [str(path) for path in plugins.loaded()], pickle.dumps(job)


def do_job(parcel: Parcel) -> list[Outcome]:
    """On a worker: an outcome for each seed. An error is caught here, so that its row names this worker's code."""
    from mechdihedral.sweeps import worker  # the calling process never needs the probes

    paths, packed = parcel
    for path in paths:
        plugins.load(path)
    provenance()  # read the source now, and not after a long run during which it may be edited
    job: Job = pickle.loads(packed)
    try:
        return worker.execute(job)
    except Exception as error:
        return [failure(f"{type(error).__name__}: {error}")] * len(job.seeds)


def clear_checkpoints(job: Job) -> None:
    """Delete what a job saved as it went, once its runs are stored."""
    if job.checkpoint_dir is not None and job.checkpoint_dir.is_dir():
        shutil.rmtree(job.checkpoint_dir, ignore_errors=True)
        with suppress(OSError):  # other jobs are still unfinished
            job.checkpoint_dir.parent.rmdir()
