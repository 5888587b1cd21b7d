"""A dask client: the caller's, one for an address, or one for a local cluster that closes after use."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from distributed import Client, LocalCluster

from mechdihedral.errors import InputError

CONNECT_SECONDS = 10

LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's default hands memory back to the system after every training step.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**30,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # Ctrl-C reaches every process; the workers leave it to this one, which closes them.
    "distributed.worker.preload": ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    # By default a worker that takes 15 s to restart is given up, and a busy machine needs longer.
    "distributed.deploy.lost-worker-timeout": "10 minutes",
    # Every death costs a restart, and a job that fails this way gets another try on its own anyway.
    "distributed.scheduler.allowed-failures": 1,
    # These monitors take time from training, and complain of its long steps.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
}


@contextmanager
def connect(scheduler: str | Client | None, workers: int) -> Iterator[Client]:
    """A client for the length of the block. Whatever this starts, it closes.

    Args:
        scheduler: A client, a scheduler's address, or None to start a cluster on this machine.
        workers: The number of processes in such a cluster.

    Raises:
        InputError: Nothing answers at the address.
    """
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with ExitStack() as stack:
        target = scheduler or stack.enter_context(_local_cluster(workers))
        try:
            client = Client(target, set_as_default=False, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"No dask scheduler answers at {target}; check the address, or leave it out.") from error
        yield stack.enter_context(client)


@contextmanager
def _local_cluster(workers: int) -> Iterator[LocalCluster]:
    """Single-threaded worker processes, which listen on loopback alone and serve no dashboard."""
    with (
        _environment_restored(),
        dask.config.set(LOCAL_SETTINGS),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask sets its workers' variables in this process, where they would outlive the sweep."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
