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
from queue import Empty
from typing import Any, TypeVar

import loky

from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.common.time_limit import TimeLimit
from gele_ray.features.cache import compute_shard, save_shard
from gele_ray.features.featurizer import Featurizer
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost.resources import Capacity
from gele_ray.schedule.executor import Backlog, Executor, Monitor, is_quicker_here
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Run, Runs
from gele_ray.sweep.serial import REFRESH_SECONDS, failure_explained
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
            if featurizer.gpu_share:  # one process converts an encoder, for all
                sample = next(missing[0].shards())[1][:1]
                running.add(self.pool.submit(_load, featurizer, sample, hardware))
                yield from wait_until_fewer_than(1)
            for keys, texts in (shard for part in missing for shard in part.shards()):
                yield from wait_until_fewer_than(2 * self.workers)
                running.add(self.pool.submit(_cache_shard, featurizer, keys, texts, hardware))
            yield from wait_until_fewer_than(1)

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        backlog, features, runs = Backlog(self.schedule, cells), FeatureFiles(), self.schedule.runs
        running: dict[Future[Run], Job] = {}
        while backlog.unfinished:
            self.limit.check()
            while len(running) < self.workers and (taken := backlog.take()):
                job = replace(taken[0], features=features.of(taken[0]))
                hardware = self._hardware(job.model.gpu_share)
                running[self.pool.submit(_train, job, runs.folder, hardware)] = job
            at_work = [(job, "a process of this machine") for job in running.values()]
            monitor.refresh(at_work, self.workers, self.workers)
            done = wait(running, REFRESH_SECONDS, FIRST_COMPLETED).done
            self._relay_events({job.run_id: job for job in running.values()}, monitor)
            for future in done:
                job, run = running.pop(future), future.result()
                run = stored_result(runs, job) or run
                backlog.finish(job, run)
                monitor.finished(job, run, 0)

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

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a user's model prints is no result
    threading.Thread(target=watch, daemon=True).start()


def _load(featurizer: Featurizer, sample: list[str], hardware: Hardware) -> int:
    featurizer.compute(sample, hardware)
    return 0


def _cache_shard(featurizer: Featurizer, keys: Any, texts: list[str], hardware: Hardware) -> int:
    save_shard(featurizer, keys, compute_shard(featurizer, texts, hardware))
    return len(texts)


def _train(job: Job, folder: Folder, hardware: Hardware) -> Run:
    def report(event: dict[str, Any]) -> None:
        _events.put((job.run_id, event["share"], event["texts"]))

    return execute(job, Runs(folder), hardware, report)
