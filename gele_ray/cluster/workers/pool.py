"""A pool of long-lived workers. Each slot is a Ray Train run that places and restarts a worker."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig

from gele_ray.cluster import internals
from gele_ray.cluster.cache_transfer import CacheTransfer
from gele_ray.cluster.workers.job_queue import JobQueue, WorkerState
from gele_ray.cluster.workers.worker import Worker
from gele_ray.common.errors import SweepError
from gele_ray.schedule.cost.resources import Capacity, Share
from gele_ray.store.sweeps import SweepFiles

SCALE_DOWN_SECONDS = 20  # an idle slot is kept this long, as a new one takes as long to start
LEAVING_SECONDS, CLOSING_SECONDS = 2, 40  # for a worker to leave by itself, and for its slot
NOTICE_SECONDS = 2  # until all of Ray knows of a death
MAX_RESTARTS = 5  # of one slot's worker
MAX_BROKEN_SLOTS = 3  # with no run finished in between


class QueueLostError(SweepError):
    """The job queue or a trial actor has died. A new pool can continue the work."""

    def __init__(self) -> None:
        super().__init__("The hand-over to the workers was lost.")


class Pool:
    def __init__(
        self,
        study: str,
        share: Share,
        capacity: Callable[[], Capacity],
        sweep: SweepFiles,
        scratch: Path,
    ) -> None:
        self.study = study
        self.share, self.capacity, self.sweep, self.scratch = share, capacity, sweep, scratch
        self.wanted = 0
        self.workers: list[WorkerState] = []
        self.broken: list[Exception] = []
        self._threads: list[threading.Thread] = []
        self._slots = count()
        self._widths: deque[tuple[float, int]] = deque()  # when, and the work there was then

    def __enter__(self) -> Self:
        place = {"num_cpus": 0, "resources": internals.ON_THE_HEAD, "max_concurrency": 10_000}
        self.queue: Any = ray.remote(JobQueue).options(**place).remote()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        """Closes the pool and joins its threads: a Ray call after shutdown ends the process."""
        self.close()
        self._join(LEAVING_SECONDS)
        for worker in self.workers:
            if worker.trial:  # a call into C that holds the interpreter's lock hears nothing
                ray.kill(worker.actor)
        self._join(CLOSING_SECONDS)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def close(self) -> None:
        """Ends the queue, and with it every worker and trial."""
        ray.kill(self.queue)

    def fit_to(self, width: int) -> None:
        """Opens or closes slots, given how many workers there is work for."""
        if len(self.broken) >= MAX_BROKEN_SLOTS:
            raise SweepError(f"Ray Train cannot keep a worker running: {self.broken[-1]}")
        self._widths.append((now := time.monotonic(), width))
        while self._widths[0][0] < now - SCALE_DOWN_SECONDS:
            self._widths.popleft()
        room = max(self.capacity().workers(self.share), 1)  # with no node left, one waits
        self.wanted = min(max(then for _, then in self._widths), room)
        try:
            self.workers = ray.get(self.queue.resize.remote(self.wanted))
        except ray.exceptions.RayActorError:
            raise QueueLostError from None
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        while len(self._threads) < self.wanted:
            self._threads.append(threading.Thread(target=self._run_a_slot, daemon=True))
            self._threads[-1].start()

    def _run_a_slot(self) -> None:
        slot, share = next(self._slots), self.share
        worker = Worker(self.queue, slot, self.sweep, share.hardware, CacheTransfer.from_here())
        resources = {"CPU": share.cpus, **({"GPU": share.gpus} if share.gpus else {})}
        scaling = ScalingConfig(
            num_workers=1, use_gpu=share.gpus > 0, resources_per_worker=resources
        )
        # Train cannot call off a run that waits for a node, so such a run ends by itself.
        limits: dict[str, Any] = {"max_failures": MAX_RESTARTS, "controller_failure_limit": 0}
        failures = FailureConfig(**limits)
        name = f"{self.study}, worker {slot}"
        run = RunConfig(name=name, storage_path=str(self.scratch), failure_config=failures)
        with suppress(Exception):  # the queue or Ray has ended, and the pool with it
            try:
                internals.light_trainer(
                    lambda: worker.serve(), worker.doing, scaling_config=scaling, run_config=run
                ).fit()
            except Exception as error:
                if isinstance(error, ray.exceptions.RayActorError):  # its controller was killed
                    time.sleep(NOTICE_SECONDS)
                    internals.free_orphaned_shares()
                if not internals.waited_for_a_node(error):
                    self.broken.append(error)
            ray.get(self.queue.close_slot.remote(slot))
