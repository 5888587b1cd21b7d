"""A dask client: the caller's, one for an address, or one for a local cluster that closes after use."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from distributed import Client, LocalCluster

from mechdihedral.errors import InputError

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


@contextmanager
def connect(scheduler: str | Client | None, workers: int) -> Iterator[Client]:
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
