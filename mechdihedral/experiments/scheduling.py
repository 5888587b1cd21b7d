"""Running a sweep on dask.distributed."""

import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import dask
import torch
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, as_completed
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mechdihedral.errors import InputError
from mechdihedral.experiments.grid import Setting, expand
from mechdihedral.experiments.store import Store, Sweep
from mechdihedral.files import PathLike
from mechdihedral.models import find_device
from mechdihedral.training.cost import cohort_size, estimated_seconds

IN_FLIGHT = 2048  # jobs submitted at a time
REPORT_EVERY = 60  # seconds between refreshes of the tables, and between lines of progress in a log
LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's default hands memory back to the system after every training step.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**30,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # Ctrl-C reaches every process; the workers leave it to this one, which closes them.
    "distributed.worker.preload": ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
}

Job = tuple[Setting, list[int]]


def _work(setting: Setting, seeds: list[int], keep_weights: bool) -> list[dict[str, Any]]:
    from mechdihedral.experiments.worker import execute  # only workers need TransformerLens

    return execute(setting, seeds, keep_weights)


@contextmanager
def _connect(scheduler: str | Client | None, workers: int) -> Iterator[Client]:
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with ExitStack() as stack:
        if scheduler is None:
            environment = dict(os.environ)  # dask sets its workers' variables in this process
            stack.callback(os.environ.update, environment)
            stack.callback(os.environ.clear)
            stack.enter_context(dask.config.set(LOCAL_SETTINGS))
            cluster = LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )  # fmt: skip
            scheduler = stack.enter_context(cluster)
        try:
            client = Client(scheduler, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No dask scheduler answers at {scheduler}; check the address, or leave it out."
            ) from error
        yield stack.enter_context(client)


def _jobs(runs: list[tuple[Setting, int]]) -> list[Job]:
    """One seed a job on a CPU, so that its weights do not depend on what else was left to do. Longest first."""
    seeds: dict[Setting, list[int]] = defaultdict(list)
    for setting, seed in runs:
        seeds[setting].append(seed)
    jobs = []
    for each, pending in seeds.items():
        size = (
            1 if each.device == "cpu" else cohort_size(each.task, each.architecture, each.recipe, torch.device("cuda"))
        )
        jobs += [(each, pending[start : start + size]) for start in range(0, len(pending), size)]
    return sorted(jobs, key=lambda job: -_cost(job))


def _cost(job: Job) -> float:
    return len(job[1]) * estimated_seconds(job[0].task, job[0].architecture, job[0].recipe)


def _finished(client: Client, jobs: list[Job], keep_weights: bool) -> Iterator[tuple[Job, list[dict[str, Any]]]]:
    """Dask gives a lost worker's jobs to another; one that keeps killing its workers comes back as a failure."""
    waiting, submitted, queue = enumerate(jobs), {}, as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for rank, job in islice(waiting, count):
            future = client.submit(_work, *job, keep_weights, pure=False, priority=-rank)
            submitted[future] = job
            queue.add(future)

    try:
        submit(IN_FLIGHT)
        for future in queue:
            job = submitted.pop(future)
            if future.cancelled():
                raise InputError("The scheduler went away. Finished runs are stored; repeat the command to go on.")
            error = future.exception()
            failure = {"run": {"status": "failed", "error": f"{type(error).__name__}: {error}"}, "clusters": []}
            yield job, [failure] * len(job[1]) if error else future.result()
            future.release()
            submit(1)
    finally:
        for future in submitted:
            future.release()


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )


def complete(
    store: Store,
    runs: list[tuple[Setting, int]],
    *,
    scheduler: str | Client | None = None,
    workers: int | None = None,
    keep_weights: bool = False,
    progress: bool = True,
) -> None:
    """Do those of `runs` that the store lacks, storing each as it arrives."""
    if workers is not None and not 1 <= workers <= 4 * CPU_COUNT:
        raise InputError(f"workers must be from 1 to {4 * CPU_COUNT} on this machine, not {workers}.")
    store.check_writable()
    unique = {setting.run_key(seed): (setting, seed) for setting, seed in runs}
    jobs = _jobs([run for key, run in unique.items() if not store.has(key, keep_weights)])
    devices = {setting.device for setting, _ in jobs}
    for device in devices if scheduler is None else ():
        find_device(device)
    workers = min(workers or (CPU_COUNT if devices == {"cpu"} else 1), max(len(jobs), 1))
    count, total = sum(len(seeds) for _, seeds in jobs), sum(map(_cost, jobs))
    if progress:
        rough = (
            f"{_duration(total / workers + 10)} on {workers} cores"
            if scheduler is None
            else f"{_duration(total)} of one core"
        )
        print(f"{len(unique) - count} runs stored, {count} to do" + f": roughly {rough}." * bool(jobs), file=sys.stderr)
    try:
        if jobs:
            with _connect(scheduler, workers) as client:
                _collect(store, _finished(client, jobs, keep_weights), count, total, progress)
    finally:
        store.write_tables()


def _collect(store: Store, finished: Iterator[tuple[Job, list]], count: int, total: float, progress: bool) -> None:
    console, start, done, spent = Console(stderr=True), time.monotonic(), 0, 0.0
    live, reported = progress and (console.is_terminal or console.is_jupyter), start
    columns: Any = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), "{task.fields[left]}")
    with Progress(*columns, console=console, disable=not live, refresh_per_second=1) as bar:
        row = bar.add_task("runs", total=count, left="")
        for job, outcomes in finished:
            for seed, outcome in zip(job[1], outcomes, strict=True):
                store.add(job[0], seed, outcome)
            done, spent, now = done + len(outcomes), spent + _cost(job), time.monotonic()
            left = f"about {_duration((now - start) * max(total / spent - 1, 0))} left"
            bar.update(row, completed=done, left=left)
            if now - reported > REPORT_EVERY:
                store.write_tables()
                reported = time.monotonic()
                if progress and not live:
                    print(f"{done} of {count} runs, {left}", file=sys.stderr)


def sweep(
    groups: Any,
    out: PathLike,
    *,
    seeds: Any = 0,
    scheduler: str | Client | None = None,
    client: Client | None = None,
    workers: int | None = None,
    keep_weights: bool = False,
    device: str = "cpu",
    progress: bool = True,
    **axes: Any,
) -> Sweep:
    """Train and probe every combination of `groups`, `seeds` and `axes`, skipping what `out` already holds.

    An axis is `arch`, `recipe`, `length` or an option of `train`, with a value or a list of them. Without a
    `scheduler` address or a `client`, it starts `workers` local processes; a script must then call it under
    `if __name__ == "__main__":`.
    """
    runs, store = expand({"groups": groups, **axes}, seeds, device), Store(out)
    complete(store, runs, scheduler=client or scheduler, workers=workers, keep_weights=keep_weights, progress=progress)
    return store.select(setting.run_key(seed) for setting, seed in runs)
