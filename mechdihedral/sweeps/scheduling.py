"""Running a sweep on dask.distributed."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from dask.system import CPU_COUNT
from distributed import Client, as_completed

from mechdihedral.errors import InputError
from mechdihedral.files import PathLike
from mechdihedral.models import find_device
from mechdihedral.progress import bar
from mechdihedral.sweeps.cluster import connect
from mechdihedral.sweeps.grid import Setting, expand
from mechdihedral.sweeps.store import Store, Sweep
from mechdihedral.training.cost import cohort_size, estimated_seconds

IN_FLIGHT = 2048  # jobs submitted at a time
TABLES_EVERY = 60  # seconds

Job = tuple[Setting, list[int]]


def _work(setting: Setting, seeds: list[int], keep_weights: bool) -> list[dict[str, Any]]:
    from mechdihedral.sweeps.worker import execute  # only workers need TransformerLens

    return execute(setting, seeds, keep_weights)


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
            f"{_duration(total / workers + 10)} on {workers} core{'s' * (workers > 1)}"
            if scheduler is None
            else f"{_duration(total)} of one core"
        )
        print(f"{len(unique) - count} runs stored, {count} to do" + f": roughly {rough}." * bool(jobs), file=sys.stderr)
    try:
        if jobs:
            with connect(scheduler, workers) as client:
                _collect(store, _finished(client, jobs, keep_weights), count, total, progress)
    finally:
        store.write_tables()


def _collect(store: Store, finished: Iterator[tuple[Job, list]], count: int, total: float, progress: bool) -> None:
    done, written = 0, time.monotonic()
    with bar(total * 1.000001, f"0 of {count} runs", shown=progress) as work:  # the margin absorbs rounding
        for job, outcomes in finished:
            for seed, outcome in zip(job[1], outcomes, strict=True):
                store.add(job[0], seed, outcome)
            done += len(outcomes)
            work.set_description_str(f"{done} of {count} runs", refresh=False)
            work.update(_cost(job))
            if time.monotonic() - written > TABLES_EVERY:
                store.write_tables()
                written = time.monotonic()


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
