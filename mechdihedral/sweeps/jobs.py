"""The units of work that go to workers: some seeds of one setting."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import torch
from distributed.protocol import pickle

from mechdihedral import plugins
from mechdihedral.sweeps.grid import PlannedRun
from mechdihedral.sweeps.provenance import provenance
from mechdihedral.sweeps.record import Outcome, failure
from mechdihedral.sweeps.setting import Setting
from mechdihedral.training.cost import cohort_size, estimated_seconds

UNFINISHED = "unfinished"  # in a sweep folder


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """Seeds that train side by side.

    Attributes:
        setting: What they share.
        seeds: The seeds.
        keep_weights: Whether to send their checkpoints back.
        folder: The sweep's, as the calling process sees it.
    """

    setting: Setting
    seeds: tuple[int, ...]
    keep_weights: bool = False
    folder: Path | None = None

    @property
    def checkpoint_dir(self) -> Path | None:
        """Where the job is saved as it goes."""
        if self.folder is None:
            return None
        return self.folder / UNFINISHED / self.setting.run_key(self.seeds[0])

    @property
    def seconds(self) -> float:
        """Roughly how long it takes on one core."""
        return len(self.seeds) * estimated_seconds(self.setting.task, self.setting.architecture, self.setting.recipe)


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """A job on its way. It stays packed until the worker has loaded the files that may define its classes.

    Attributes:
        plugins: Those files' paths.
        setting: The job's setting, pickled as dask pickles anything that it sends.
        seeds: The job's.
        keep_weights: The job's.
        folder: The job's, as text, which a worker on another system can unpickle.
    """

    plugins: tuple[str, ...]
    setting: bytes
    seeds: tuple[int, ...]
    keep_weights: bool
    folder: str | None = None


def plan_jobs(runs: Iterable[PlannedRun], keep_weights: bool, folder: Path | None = None) -> list[Job]:
    """The runs as jobs, the longest first, so that no long one is left to finish alone."""
    jobs = []
    for setting, seeds in seeds_by_setting(runs).items():
        size = _seeds_at_once(setting)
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


def pack(jobs: Iterable[Job]) -> Iterator[Parcel]:
    """The jobs, ready to be sent. A setting may hold a large table, so its jobs share one pickle."""
    paths = tuple(str(path) for path in plugins.loaded())
    for setting, own in groupby(jobs, key=lambda job: job.setting):
        pickled = pickle.dumps(setting)
        for job in own:
            folder = None if job.folder is None else str(job.folder)
            yield Parcel(plugins=paths, setting=pickled, seeds=job.seeds, keep_weights=job.keep_weights, folder=folder)


def do_job(parcel: Parcel) -> list[Outcome]:
    """On a worker: an outcome for each seed. An error is caught here, so that its row names this worker's code."""
    from mechdihedral.sweeps import worker  # the calling process never needs the probes

    for path in parcel.plugins:
        plugins.load(path)
    provenance()  # read the source now, and not after a long run during which it may be edited
    # A worker on another machine may not share the sweep's folder, and then saves nothing as it goes.
    folder = Path(parcel.folder) if parcel.folder and Path(parcel.folder, "runs").is_dir() else None
    job = Job(setting=pickle.loads(parcel.setting), seeds=parcel.seeds, keep_weights=parcel.keep_weights, folder=folder)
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


def _seeds_at_once(setting: Setting) -> int:
    """One on a CPU, so that a run's weights do not depend on what else was left to do."""
    if setting.device == "cpu":
        return 1
    return cohort_size(setting.task, setting.architecture, setting.recipe, torch.device("cuda"))
