"""Running jobs on dask.distributed, through the loss of workers."""

import time
from collections.abc import Callable, Collection, Generator, Iterable
from itertools import islice
from typing import TypeVar

from distributed import Client, Future, KilledWorker, LocalCluster

from mechdihedral._util.progress import say
from mechdihedral.errors import InputError

IN_FLIGHT = 2048  # jobs submitted at a time
POLL_SECONDS = 0.05
CHECK_SECONDS = 1.0  # between two counts of the workers
FETCH_SECONDS = 10.0
PATIENCE_SECONDS = 300.0
QUEUE_PATIENCE_SECONDS = 12 * 3600.0  # dask cannot tell a job that waits from one that died before it connected
GRACE_SECONDS = 10.0  # an ordinary restart takes less, and is not worth a message
REMINDER_SECONDS = 600.0

RESUME = "Finished runs are stored; repeat the command to go on."
GONE = f"The scheduler went away, or cancelled the work. {RESUME}"

Job = TypeVar("Job")
Answer = TypeVar("Answer")


def run_jobs(
    client: Client, work: Callable[[Job], Answer], jobs: Iterable[Job], patience: float | None
) -> Generator[tuple[int, Answer | BaseException], None, None]:
    """Do each job on a worker, the earlier ones first.

    Dask gives a lost worker's jobs to another. When that keeps happening it blames every job that was sent there,
    even those that were only waiting. So each of those is tried again at the end, with no other job under way.

    Args:
        client: The cluster's client.
        work: What a worker does with a job.
        jobs: The jobs.
        patience: Seconds to wait while there is no worker. The default is longer while the cluster has jobs in a queue.

    Yields:
        As each job ends, its place in `jobs`, and its answer or its error.

    Raises:
        InputError: The scheduler is gone, or no worker came in time.
    """
    waiting = enumerate(jobs)
    suspects: list[tuple[int, Job]] = []
    running: dict[Future, tuple[int, Job]] = {}
    fetch_seconds = FETCH_SECONDS
    is_second_try = False
    try:
        while (starting := list(islice(waiting, IN_FLIGHT - len(running)))) or running or suspects:
            if not starting and not running:
                starting = [suspects.pop(0)]
                is_second_try = True
            for place, job in starting:
                running[client.submit(work, job, pure=False, priority=-place)] = (place, job)
            for future in _await_some(client, running, patience):
                try:
                    answer = _fetch(future, fetch_seconds)
                except TimeoutError:  # it has just been lost, or is large
                    fetch_seconds *= 2
                    break
                place, job = running.pop(future)
                future.release()
                if isinstance(answer, KilledWorker) and not is_second_try:
                    suspects.append((place, job))
                else:
                    yield place, answer
    finally:
        for future in running:
            future.release()


def _await_some(client: Client, futures: Collection[Future], patience: float | None) -> list[Future]:
    """The first to end. Dask's own ways to wait would sit out a cluster with no workers in silence."""
    had_workers = time.monotonic()
    reminders = 0
    while not (ended := _poll(client, futures)):
        if _has_workers(client):
            if reminders:
                say("A worker has joined, and the sweep goes on.")
            had_workers = time.monotonic()
            reminders = 0
            continue
        # A system such as Slurm may take hours to give the workers that a cluster has asked it for.
        queued = not isinstance(client.cluster, LocalCluster | None) and client.cluster.requested
        limit = patience or (QUEUE_PATIENCE_SECONDS if queued else PATIENCE_SECONDS)
        waited = time.monotonic() - had_workers
        if waited > limit:
            hint = " Its queued jobs may have died before they connected; see their logs." if queued else ""
            raise InputError(f"The sweep has had no workers for {waited:.0f} s.{hint} {RESUME}")
        if waited > GRACE_SECONDS + reminders * REMINDER_SECONDS:
            awaited = "those in the job queue" if queued else "one"
            say(f"The sweep has no workers. Waiting up to {limit:g} s for {awaited} (--patience).")
            reminders += 1
    return ended


def _poll(client: Client, futures: Collection[Future]) -> list[Future]:
    """The first to end, or none after `CHECK_SECONDS`."""
    cluster = client.cluster
    if isinstance(cluster, LocalCluster) and len(cluster.workers) < len(cluster.worker_spec):
        cluster.scale(len(cluster.worker_spec))  # dask drops a worker that is slow to restart, until asked to scale
    deadline = time.monotonic() + CHECK_SECONDS
    ended: list[Future] = []
    while not ended and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        # An answer that was lost with its worker counts as done, though dask is computing it again.
        ended = [each for each in futures if each.done() and each.status != "lost"]
    return ended


def _has_workers(client: Client) -> bool:
    if client.status != "running":
        raise InputError(GONE)
    try:
        return bool(client.nthreads())
    except OSError as error:
        raise InputError(GONE) from error


def _fetch(future: "Future[Answer]", seconds: float) -> Answer | BaseException:
    if future.cancelled():
        raise InputError(GONE)
    try:
        return future.exception(seconds) or future.result(seconds)
    except KilledWorker as error:  # the answer was lost, and the second attempt failed
        return error
