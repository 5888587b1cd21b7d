"""The units of work that go to workers: some seeds of one setting."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import torch
from distributed.protocol import pickle

from mechdihedral import plugins
from mechdihedral.sweeps.grid import PlannedRun
from mechdihedral.sweeps.provenance import provenance
from mechdihedral.sweeps.record import Outcome, failure
from mechdihedral.sweeps.setting import Setting
from mechdihedral.training.cost import cohort_size, estimated_seconds


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """Seeds that train side by side.

    Attributes:
        setting: What they share.
        seeds: The seeds.
        keep_weights: Whether to send their checkpoints back.
    """

    setting: Setting
    seeds: tuple[int, ...]
    keep_weights: bool = False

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
    """

    plugins: tuple[str, ...]
    setting: bytes
    seeds: tuple[int, ...]
    keep_weights: bool


def plan_jobs(runs: Iterable[PlannedRun], keep_weights: bool) -> list[Job]:
    """The runs as jobs, the longest first, so that no long one is left to finish alone."""
    jobs = []
    for setting, seeds in seeds_by_setting(runs).items():
        size = _seeds_at_once(setting)
        for start in range(0, len(seeds), size):
            jobs.append(Job(setting=setting, seeds=tuple(seeds[start : start + size]), keep_weights=keep_weights))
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
            yield Parcel(plugins=paths, setting=pickled, seeds=job.seeds, keep_weights=job.keep_weights)


def do_job(parcel: Parcel) -> list[Outcome]:
    """On a worker: an outcome for each seed. An error is caught here, so that its row names this worker's code."""
    from mechdihedral.sweeps import worker  # the calling process never needs the probes

    for path in parcel.plugins:
        plugins.load(path)
    provenance()  # read the source now, and not after a long run during which it may be edited
    job = Job(setting=pickle.loads(parcel.setting), seeds=parcel.seeds, keep_weights=parcel.keep_weights)
    try:
        return worker.execute(job)
    except Exception as error:
        return [failure(f"{type(error).__name__}: {error}")] * len(job.seeds)


def _seeds_at_once(setting: Setting) -> int:
    """One on a CPU, so that a run's weights do not depend on what else was left to do."""
    if setting.device == "cpu":
        return 1
    return cohort_size(setting.task, setting.architecture, setting.recipe, torch.device("cuda"))
