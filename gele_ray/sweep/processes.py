"""The executor for short fits on this machine: plain processes, which start faster than Ray."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from typing import Any, Self

import loky

from gele_ray.common.errors import InputError, StorageError, SweepError
from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar
from gele_ray.features.cache import compute_shard, save_shard
from gele_ray.features.featurizer import Featurizer
from gele_ray.planning.backlog import Backlog
from gele_ray.planning.executor import Executor, Monitor
from gele_ray.planning.missing_features import MissingFeatures, by_featurizer, compute_here_if_quick
from gele_ray.planning.plan import Plan
from gele_ray.planning.resources import Capacity
from gele_ray.search.cell import Cell
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Run, Runs
from gele_ray.sweep.serial import REFRESH_SECONDS
from gele_ray.sweep.threads import limited_threads
from gele_ray.training.feature_files import FeatureFiles
from gele_ray.training.job import Job
from gele_ray.training.pruning import stored_result
from gele_ray.training.run import execute


class ProcessExecutor(Executor):
    """Works with a Ray worker's thread count, so that results are the same. If a process dies, it
    raises `BrokenExecutor`: retrying is Ray's job."""

    def __init__(self, plan: Plan, capacity: Capacity) -> None:
        share = capacity.share(0, plan.options)
        self.plan, self.hardware, self.workers = plan, share.hardware, capacity.workers(share)

    def __enter__(self) -> Self:
        environment = {
            "OMP_NUM_THREADS": str(self.hardware.threads),
            "TOKENIZERS_PARALLELISM": "false",
            "LOKY_MAX_MEMORY_LEAK_SIZE": str(sys.maxsize),  # it takes a loaded encoder for a leak
        }
        self.pool = loky.ProcessPoolExecutor(
            self.workers, initializer=_serve, initargs=(os.getpid(),), env=environment
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(kill_workers=True)

    def compute_features(self, missing: list[MissingFeatures]) -> None:
        for featurizer, parts in by_featurizer(missing).items():
            try:
                if not compute_here_if_quick(featurizer, parts):
                    self._compute(featurizer, parts)
            except (InputError, StorageError, BrokenExecutor):
                raise
            except Exception as error:
                cause = self.hardware.cause_of(error)
                raise SweepError(f"{featurizer.activity} failed. {cause}") from error

    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        backlog, features = Backlog(cells, self.plan), FeatureFiles()
        running: dict[Future[Run], Job] = {}
        while not backlog.finished:
            while len(running) < self.workers and (taken := backlog.take()):
                job = replace(taken[0], features=features.of(taken[0]))
                running[self.pool.submit(_train, job, self.plan.runs.folder, self.hardware)] = job
            at_work = [(job, "a process of this machine") for job in running.values()]
            monitor.refresh(at_work, self.workers, self.workers)
            for future in wait(running, REFRESH_SECONDS, FIRST_COMPLETED).done:
                job, run = running.pop(future), future.result()
                run = stored_result(self.plan.runs, job) or run
                backlog.finish(job, run)
                monitor.finished(job, run, job.rows.count(job.splits))

    def _compute(self, featurizer: Featurizer, parts: list[MissingFeatures]) -> None:
        total, running = sum(len(part.rows) for part in parts), set[Future[int]]()
        with ProgressBar(featurizer.progress_title(total), total) as bar:

            def wait_until_fewer_than(count: int) -> None:
                while len(running) >= count:
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        running.remove(future)
                        bar.update(future.result())

            if featurizer.gpu_share:  # converted here, or each process would import torch for it
                with limited_threads(self.hardware.threads):
                    featurizer.compute(next(parts[0].shards())[1][:1], self.hardware)
            for keys, texts in (shard for part in parts for shard in part.shards()):
                wait_until_fewer_than(2 * self.workers)
                running.add(self.pool.submit(_cache_shard, featurizer, keys, texts, self.hardware))
            wait_until_fewer_than(1)


def _serve(driver: int) -> None:
    """Sets a process up. It leaves Ctrl-C to the driver, and ends when the driver does."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a user's model prints is no result
    threading.Thread(target=watch, daemon=True).start()


def _cache_shard(featurizer: Featurizer, keys: Any, texts: list[str], hardware: Hardware) -> int:
    save_shard(featurizer, keys, compute_shard(featurizer, texts, hardware))
    return len(texts)


def _train(job: Job, folder: Folder, hardware: Hardware) -> Run:
    return execute(job, Runs(folder), hardware, lambda event: None)
