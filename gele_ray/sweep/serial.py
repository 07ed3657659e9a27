"""The executor that trains in this process, one job after another."""

import os
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import ThreadpoolController

from gele_ray.common.errors import InputError, StorageError, SweepError
from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.models.callers_process import settings_restored
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost.resources import Capacity
from gele_ray.schedule.executor import Backlog, Executor, Monitor
from gele_ray.schedule.schedule import Schedule
from gele_ray.training.feature_files import FeatureFiles, MissingFeatures, compute_here
from gele_ray.training.job import Job
from gele_ray.training.run import execute

REFRESH_SECONDS = 0.5


class SerialExecutor(Executor):
    """Trains jobs one by one, with a Ray worker's thread count so that results are the same."""

    def __init__(self, schedule: Schedule, capacity: Capacity) -> None:
        super().__init__(schedule)
        self.capacity = capacity
        self.at_work: list[tuple[Job, str]] = []
        self.lock = threading.Lock()  # over the cells and the monitor

    def compute_features(
        self, featurizer: Featurizer, missing: list[MissingFeatures]
    ) -> Generator[int]:
        hardware = self._hardware(featurizer.gpu_share)
        with limited_threads(hardware.threads), failure_explained(featurizer, hardware):
            yield from compute_here(missing, hardware)

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        def report(job: Job, event: dict[str, Any]) -> None:
            with self.lock:
                monitor.advanced(job, event["share"], event["texts"])

        backlog, features = Backlog(self.schedule, cells), FeatureFiles()
        with self._refreshing(monitor), limited_threads(self._hardware(0).threads):
            while taken := backlog.take():
                job = replace(taken[0], features=features.of(taken[0]))
                self.at_work = [(job, f"pid {os.getpid()}")]
                hardware = self._hardware(job.model.gpu_share)
                run = execute(job, self.schedule.runs, hardware, partial(report, job))
                with self.lock:
                    self.at_work = []
                    backlog.finish(job, run)
                    monitor.finished(job, run, 0)

    def _hardware(self, gpu_share: float) -> Hardware:
        return self.capacity.share(gpu_share, self.options).hardware

    @contextmanager
    def _refreshing(self, monitor: Monitor) -> Iterator[None]:
        """Refreshes the monitor from a thread, so that a run that reports nothing still shows."""
        ended = threading.Event()

        def refresh() -> None:
            while not ended.wait(REFRESH_SECONDS):
                with self.lock, suppress(OSError):  # the next run will meet it, and say so
                    monitor.refresh(self.at_work, 1, 1)

        (thread := threading.Thread(target=refresh, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


@contextmanager
def failure_explained(featurizer: Featurizer, hardware: Hardware) -> Iterator[None]:
    try:
        yield
    except (InputError, StorageError, BrokenExecutor):
        raise
    except Exception as error:
        raise SweepError(f"{featurizer.activity} failed. {hardware.cause_of(error)}") from error


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """Limits the threads as Ray does in a worker. On exit it restores them, and all else that
    the models have set."""
    variable, torch = os.environ.get("OMP_NUM_THREADS"), sys.modules.get("torch")
    pools = ThreadpoolController()
    try:
        with settings_restored(), pools.limit(limits=threads):
            os.environ["OMP_NUM_THREADS"] = str(threads)
            if torch:
                torch.set_num_threads(threads)
            yield
    finally:
        os.environ.pop("OMP_NUM_THREADS", None)
        os.environ.update({"OMP_NUM_THREADS": variable} if variable is not None else {})
        known = {pool.filepath for pool in pools.lib_controllers}
        for pool in ThreadpoolController().lib_controllers:
            if pool.filepath not in known:  # it was loaded meanwhile, and has read our variable
                pool.set_num_threads(_usual_threads(pool.internal_api))
        if not torch and (torch := sys.modules.get("torch")):
            torch.set_num_threads(_usual_threads("openmp"))


def _usual_threads(library: str) -> int:
    """The threads with which a library would start in this process."""
    from loky import cpu_count  # which knows a container's limit

    given = os.environ.get(f"{library.upper()}_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
    outermost = (given or "").partition(",")[0]
    return int(outermost) if outermost.isdigit() and int(outermost) else int(cpu_count())
