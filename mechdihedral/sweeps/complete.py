"""Doing the runs that a folder lacks."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing

from dask.system import CPU_COUNT
from distributed import Client, KilledWorker

from mechdihedral._util.checks import whole_number
from mechdihedral._util.progress import bar, say
from mechdihedral.errors import InputError
from mechdihedral.models import find_device
from mechdihedral.notes import Note
from mechdihedral.sweeps.cluster import connect
from mechdihedral.sweeps.defaults import earlier_default_notes
from mechdihedral.sweeps.estimates import in_words
from mechdihedral.sweeps.grid import PlannedRun
from mechdihedral.sweeps.jobs import Job, clear_checkpoints, do_job, pack, plan_jobs, seeds_by_setting
from mechdihedral.sweeps.record import Outcome, failure
from mechdihedral.sweeps.result import at_most
from mechdihedral.sweeps.scheduling import run_jobs
from mechdihedral.sweeps.store import Store

TABLES_EVERY_SECONDS = 60
WORKERS_PER_CORE = 4  # at most; more is surely a slip, and each takes hundreds of megabytes
BAR_MARGIN = 1.000001  # keeps rounding from taking the bar past its end


def complete(
    store: Store,
    runs: Iterable[PlannedRun],
    *,
    scheduler: str | Client | None = None,
    workers: int | None = None,
    patience: float | None = None,
    keep_weights: bool = False,
    progress: bool = True,
) -> list[Note]:
    """Do those of `runs` that the store lacks, storing each as it arrives, and rebuild its tables.

    The options are those of `sweep`.

    Returns:
        Cautions about runs whose weights could not be kept.

    Raises:
        InputError: An option is not valid, the folder holds the user's tables, or the cluster was lost.
    """
    if workers is not None:
        workers = whole_number("On this machine, workers", workers, 1, WORKERS_PER_CORE * CPU_COUNT)
    if patience is not None and not (isinstance(patience, int | float) and patience > 0):
        raise InputError(f"patience must be a number of seconds above 0, not {patience!r}.")
    wanted = {setting.run_key(seed): (setting, seed) for setting, seed in runs}
    new = [run for key, run in wanted.items() if not store.is_finished(key)]
    for_weights = [run for key, run in wanted.items() if keep_weights and store.lacks_weights(key)]
    jobs = plan_jobs([*new, *for_weights], keep_weights, str(store.folder.absolute()))
    if scheduler is None:
        for device in {job.setting.device for job in jobs}:
            find_device(device)
    store.prepare()

    for note in earlier_default_notes(store.records.values(), seeds_by_setting(new)):
        say(note)  # even without a progress bar, since the user may want to stop the sweep
    on_cpu = all(job.setting.device == "cpu" for job in jobs)
    local_workers = min(workers or (CPU_COUNT if on_cpu else 1), len(jobs))
    if progress:
        plan = f"{len(wanted) - len(new)} runs stored, {len(new)} to do"
        if for_weights:
            plan += f", {len(for_weights)} to train again for their weights"
        if jobs:
            seconds = sum(job.seconds for job in jobs)
            plan += f": roughly {in_words(seconds, local_workers if scheduler is None else None)}"
        say(f"{plan}.")
    try:
        if jobs:
            with (
                connect(scheduler, local_workers) as client,
                closing(run_jobs(client, do_job, map(pack, jobs), patience)) as finished,
            ):
                _collect(store, finished, jobs, progress)
    finally:
        store.write_tables()

    reason = "training it again did not give the stored run, which stays as it is"
    unkept = [key for key in wanted if keep_weights and store.lacks_weights(key)]
    return at_most([Note(f"No weights were kept for {key}: {reason}.", "caution") for key in unkept])


def _collect(
    store: Store, finished: Iterable[tuple[int, list[Outcome] | BaseException]], jobs: Sequence[Job], progress: bool
) -> None:
    """Store each outcome as it arrives, and now and then bring the tables up to date."""
    total = sum(len(job.seeds) for job in jobs)
    done = 0
    tables_written = time.monotonic()
    with bar(sum(job.seconds for job in jobs) * BAR_MARGIN, f"0 of {total} runs", shown=progress) as work:
        for place, answer in finished:
            job = jobs[place]
            for seed, outcome in zip(job.seeds, _outcomes(job, answer), strict=True):
                store.add(job.setting, seed, outcome)
            if all(store.is_finished(job.setting.run_key(seed)) for seed in job.seeds):
                clear_checkpoints(job)
            done += len(job.seeds)
            work.set_description_str(f"{done} of {total} runs", refresh=False)
            work.update(job.seconds)
            if time.monotonic() - tables_written > TABLES_EVERY_SECONDS:
                _try_tables(store)
                tables_written = time.monotonic()


def _outcomes(job: Job, answer: list[Outcome] | BaseException) -> list[Outcome]:
    if isinstance(answer, list):
        return answer
    if isinstance(answer, KilledWorker):
        reason = "KilledWorker: this run ended its worker's process, even on its own. It may need more memory."
    else:
        reason = f"{type(answer).__name__}: {answer}"
    return [failure(reason)] * len(job.seeds)


def _try_tables(store: Store) -> None:
    """A table that was edited meanwhile, or that a spreadsheet holds open, must not stop the training."""
    try:
        store.write_tables()
    except (InputError, OSError) as error:
        say(f"The runs are being stored, but the tables are not up to date: {error}")
