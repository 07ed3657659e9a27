"""Plain processes of this machine. They start faster than Ray, and a time limit can end them."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from queue import Empty
from typing import Any, TypeVar

import loky

from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.common.time_limit import TimeLimit
from gele_ray.features.cache import compute_shard, save_shard
from gele_ray.features.featurizer import Featurizer
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost.resources import Capacity
from gele_ray.schedule.executor import Backlog, Executor, Monitor, is_quicker_here, missing_features
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.store.index import SpeedEntry
from gele_ray.store.runs import Run, Runs
from gele_ray.sweep.serial import REFRESH_SECONDS, failure_explained
from gele_ray.sweep.speed import timer, untimed
from gele_ray.training.feature_files import FeatureFiles, MissingFeatures, compute_here
from gele_ray.training.job import Job
from gele_ray.training.pruning import stored_result
from gele_ray.training.run import execute

Result = TypeVar("Result")

_events: Any = None  # in a worker: the queue on which its runs report to the driver


class ProcessExecutor(Executor):
    """Works with a Ray worker's thread count, so that results are the same. If a process dies, it
    raises `BrokenExecutor`: retrying is Ray's job."""

    def __init__(self, schedule: Schedule, capacity: Capacity) -> None:
        super().__init__(schedule)
        self.capacity, share = capacity, capacity.share(0, self.options)
        self.workers = 1 if self.options.executor == "serial" else capacity.workers(share)
        self.timed: set[Cell] = set()
        self.events = loky.backend.get_context().Queue()
        environment = {
            "OMP_NUM_THREADS": str(share.hardware.threads),
            "TOKENIZERS_PARALLELISM": "false",
            "LOKY_MAX_MEMORY_LEAK_SIZE": str(sys.maxsize),  # it takes a loaded encoder for a leak
        }
        self.pool = loky.ProcessPoolExecutor(
            self.workers, initializer=_serve, initargs=(os.getpid(), self.events), env=environment
        )

    def close(self) -> None:
        self.pool.shutdown(kill_workers=True)

    def compute_features(
        self, featurizer: Featurizer, missing: list[MissingFeatures]
    ) -> Generator[int]:
        hardware, running = self._hardware(featurizer.gpu_share), set[Future[int]]()

        def wait_until_fewer_than(count: int) -> Iterator[int]:
            while len(running) >= count:
                done = wait(running, REFRESH_SECONDS, FIRST_COMPLETED).done
                running.difference_update(done)
                yield sum(future.result() for future in done)

        with failure_explained(featurizer, hardware):
            if is_quicker_here(featurizer, missing):
                yield from compute_here(missing, CALLERS_CPU)
                return
            for shard in self._shards(missing):
                yield from wait_until_fewer_than(2 * self.workers)
                running.add(self.pool.submit(shard))
            yield from wait_until_fewer_than(1)

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        """A worker that has no job encodes the texts of the spare cells, which then join in."""
        backlog, features, runs = Backlog(self.schedule, cells), FeatureFiles(), self.schedule.runs
        spare, self.spare = self.spare, []
        shards = self._shards(missing_features(spare))
        running: dict[Future[Run], Job] = {}
        timing: dict[Future[SpeedEntry], Cell] = {}
        encoding: set[Future[int]] = set()
        while backlog.unfinished or timing or encoding:
            self.limit.check()
            while len(running) + len(timing) + len(encoding) < self.workers:
                if taken := backlog.take():
                    job = replace(taken[0], features=features.of(taken[0]))
                    hardware = self._hardware(job.model.gpu_share)
                    running[self.pool.submit(_train, job, runs.folder, hardware)] = job
                elif spare and running and (shard := next(shards, None)):
                    encoding.add(self.pool.submit(shard))
                elif spare and running and not encoding:
                    backlog.admit(spare)
                    spare, features = [], FeatureFiles()  # which has yet to see the new shards
                else:
                    break
            at_work = [(job, "a process of this machine") for job in running.values()]
            monitor.refresh(at_work, self.workers, self.workers)
            futures: list[Future[Any]] = [*running, *timing, *encoding]
            done = wait(futures, REFRESH_SECONDS, FIRST_COMPLETED).done
            self._relay_events({job.run_id: job for job in running.values()}, monitor)
            for future in done:
                if future in running:
                    job, run = running.pop(future), future.result()
                    run = stored_result(runs, job) or run
                    backlog.finish(job, run)
                    monitor.finished(job, run, 0)
                    timing |= self._start_timing(backlog.cells)
                elif future.exception():  # its own stage, or the driver, meets that and says so
                    timing.pop(future, None)
                    spare = [] if future in encoding else spare
                elif future in timing:
                    timing.pop(future).speed = future.result()
                encoding.discard(future)

    def _shards(self, missing: list[MissingFeatures]) -> Iterator[Callable[[], int]]:
        for part in missing:
            hardware = self._hardware(part.featurizer.gpu_share)
            for keys, texts in part.shards():
                yield partial(_cache_shard, part.featurizer, keys, texts, hardware)

    def _start_timing(self, cells: list[Cell]) -> dict[Future[SpeedEntry], Cell]:
        """Times the rows on an encoder here, where it is loaded. The driver times the others."""
        started = {}
        for cell, run in untimed(cells):
            if cell.spec.model.source() and cell not in self.timed:
                self.timed.add(cell)
                started[self.pool.submit(timer(cell, run, self.schedule.runs.folder))] = cell
        return started

    def _relay_events(self, running: dict[str, Job], monitor: Monitor) -> None:
        with suppress(Empty):
            while True:
                run_id, share, texts = self.events.get_nowait()
                if run_id in running:
                    monitor.advanced(running[run_id], share, texts)

    def _hardware(self, gpu_share: float) -> Hardware:
        return self.capacity.share(gpu_share, self.options).hardware


def within(limit: TimeLimit, function: Callable[[], Result]) -> Result:
    """Calls the function in a process of its own, which is ended if the time is up first."""
    limit.check()
    pool = loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(), None))
    try:
        future: Future[Result] = pool.submit(function)
        while not wait([future], REFRESH_SECONDS).done:
            limit.check()
        return future.result()
    finally:
        pool.shutdown(kill_workers=True)


def _serve(driver: int, events: Any) -> None:
    """Sets a process up. It leaves Ctrl-C to the driver, and ends when the driver does."""
    global _events
    _events = events

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    # Its own lock is a semaphore, of which Python would warn once this process is ended.
    import_module("tqdm").tqdm.set_lock(threading.RLock())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a user's model prints is no result
    threading.Thread(target=watch, daemon=True).start()


def _cache_shard(featurizer: Featurizer, keys: Any, texts: list[str], hardware: Hardware) -> int:
    _loaded = featurizer.load(hardware)  # first, or the forecast would take that for encoding
    save_shard(featurizer, keys, compute_shard(featurizer, texts, hardware))
    return len(texts)


def _train(job: Job, folder: Folder, hardware: Hardware) -> Run:
    def report(event: dict[str, Any]) -> None:
        _events.put((job.run_id, event["share"], event["texts"]))

    return execute(job, Runs(folder), hardware, report)
