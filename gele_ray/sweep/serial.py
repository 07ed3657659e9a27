"""The executor that trains in this process, one job after another."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gele_ray.common.errors import InputError, StorageError, SweepError
from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar
from gele_ray.planning.backlog import Backlog
from gele_ray.planning.executor import Executor, Monitor
from gele_ray.planning.missing_features import MissingFeatures, by_featurizer, compute_here
from gele_ray.planning.plan import Plan
from gele_ray.planning.resources import Capacity
from gele_ray.search.cell import Cell
from gele_ray.sweep.threads import limited_threads
from gele_ray.training.feature_files import FeatureFiles
from gele_ray.training.job import Job
from gele_ray.training.run import execute

REFRESH_SECONDS = 0.5


class SerialExecutor(Executor):
    """Trains jobs one by one, with a Ray worker's thread count so that results are the same."""

    def __init__(self, plan: Plan, capacity: Capacity) -> None:
        self.plan, self.capacity = plan, capacity
        self.at_work: list[tuple[Job, str]] = []
        self.lock = threading.Lock()  # over the cells and the monitor

    def compute_features(self, missing: list[MissingFeatures]) -> None:
        for featurizer, parts in by_featurizer(missing).items():
            hardware, total = self._hardware(featurizer.gpu_share), sum(len(p.rows) for p in parts)
            with (
                ProgressBar(featurizer.progress_title(total), total) as bar,
                limited_threads(hardware.threads),
            ):
                try:
                    for done in (done for part in parts for done in compute_here(part, hardware)):
                        bar.update(done)
                except (InputError, StorageError):
                    raise
                except Exception as error:
                    cause = hardware.cause_of(error)
                    raise SweepError(f"{featurizer.activity} failed. {cause}") from error

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        def report(job: Job, event: dict[str, Any]) -> None:
            with self.lock:
                monitor.advanced(job, event["share"], event["texts"])

        backlog, features = Backlog(cells, self.plan), FeatureFiles()
        with self._refreshing(monitor), limited_threads(self._hardware(0).threads):
            while taken := backlog.take():
                job = replace(taken[0], features=features.of(taken[0]))
                self.at_work = [(job, f"pid {os.getpid()}")]
                hardware = self._hardware(job.model.gpu_share)
                run = execute(job, self.plan.runs, hardware, partial(report, job))
                with self.lock:
                    self.at_work = []
                    backlog.finish(job, run)
                    monitor.finished(job, run, 0)

    def _hardware(self, gpu_share: float) -> Hardware:
        return self.capacity.share(gpu_share, self.plan.options).hardware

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
