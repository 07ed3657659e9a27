"""The loop inside a Ray Train worker: it takes jobs from the queue and trains them."""

import gc
import os
import sys
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle

from gele_ray.cluster.cache_transfer import CacheTransfer
from gele_ray.cluster.internals import set_worker_title
from gele_ray.cluster.shared_folder import check_from_here
from gele_ray.cluster.workers.job_queue import IDLE, Event, PostedJob, WorkerState
from gele_ray.common.errors import InputError, StorageError
from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import printable, say
from gele_ray.store.runs import Run, Runs
from gele_ray.store.sweeps import SweepFiles
from gele_ray.study.plugins import SCORE
from gele_ray.training.job import Job
from gele_ray.training.run import blank_run, execute

# Both count from the run's last checkpoint.
MAX_DEATHS = 3
MAX_LOSSES = 20  # with those where the whole node went, which is seldom the run's doing
RELAY_SECONDS = 0.5


class Relay:
    """Passes a run's events on to its trial. Of several in quick succession it skips those that
    only show progress, as each costs the driver some milliseconds."""

    def __init__(self, queue: Any, worker: WorkerState, trial: str) -> None:
        self.queue, self.worker, self.trial = queue, worker, trial
        self.texts, self.sent_at = 0, time.monotonic()

    def show(self, doing: str) -> None:
        """Says what this worker does, for the dashboard."""
        self.worker.doing = printable(doing)
        set_worker_title(f"ray::Worker {self.worker.doing}")

    def check(self, job: Job, event: Event) -> bool:
        """Passes a check on. Returns whether the study's scheduler stops the run there."""
        check = dict(event)
        number = check["training_iteration"] = check.pop("checks")
        progress = {name: check.pop(name) for name in ("share", "texts")}
        epoch, score = f"epoch {check['epoch']}", f"validation {100 * check[SCORE]:.2f}"
        say(f"{job.title}: {epoch}, step {check['step']}, loss {check['loss']:.4f}, {score}")
        self.show(f"{job.title}: {epoch}, {score}")
        self.send({**progress, "check": check})
        if not job.stop.scheduled_in:
            return False
        return bool(ray.get(self.queue.stops_at.remote(self.trial, number)))

    def send(self, event: Event) -> None:
        self.texts += event.get("texts", 0)
        is_due = time.monotonic() - self.sent_at >= RELAY_SECONDS
        if is_due or event.keys() & {"check", "done", "saved"}:
            event = {**event, "texts": self.texts}
            # Waited for: an async actor may take a caller's next call before this one.
            ray.get(self.queue.report.remote(self.trial, event, self.worker))
            self.texts, self.sent_at = 0, time.monotonic()


@dataclass(frozen=True)
class Worker:
    queue: Any
    slot: int
    sweep: SweepFiles
    hardware: Hardware
    transfer: CacheTransfer

    def serve(self) -> None:
        """Trains jobs until the queue dismisses this worker or dies."""
        training = ThreadPoolExecutor(1).submit(self._train_jobs)
        wait([training, self.queue.wait_for_end.remote().future()], return_when=FIRST_COMPLETED)
        if training.done():
            with suppress(ray.exceptions.RayActorError):
                training.result()

    def doing(self) -> str:
        """Its run and that run's latest score. Train's controller asks."""
        try:
            return str(ray.get(self.queue.doing.remote(self.slot)))
        except ray.exceptions.RayActorError:
            return IDLE

    def _train_jobs(self) -> None:
        name = f"pid {os.getpid()} on {ray.util.get_node_ip_address()}"
        context = ray.get_runtime_context()
        state = WorkerState(self.slot, name, context.get_node_id(), context.current_actor)
        while work := ray.get(self.queue.take.remote(state)):
            trial, posted = work
            relay = Relay(self.queue, state, trial)
            try:
                run = self._train(posted, relay)
                outcome = {"path": run.path, "status": run.status}
            except Exception as error:  # not the run's fault, and it could not be recorded
                plain = isinstance(error, InputError | StorageError)
                kind = "refusal" if isinstance(error, InputError) else "fault"
                outcome = {kind: str(error) if plain else f"{type(error).__name__}: {error}"}
            relay.send({**outcome, "done": True})
            relay.show(IDLE)
            _release_memory(self.hardware)

    def _train(self, posted: PostedJob, relay: Relay) -> Run:
        check_from_here(self.sweep)
        job: Job = cloudpickle.loads(posted.job)
        runs = Runs(self.sweep.folder)
        if cause := why_give_up(posted.lost_on):
            return runs.find(job.run_id) or runs.commit(blank_run(job, "failed", cause), {})

        def report(event: Event) -> bool:
            try:
                if SCORE in event:
                    return relay.check(job, event)
                relay.send(event)
            except ray.exceptions.RayActorError:  # the sweep has ended; the run is not at fault
                raise StorageError("The queue has ended.") from None
            return False

        say(f"{job.title}: training run {job.run_id}")
        relay.show(job.title)
        self.transfer.fetch_tables(job.cached_tables())
        self.transfer.fetch_pretrained(job.model.pinned)
        run = execute(job, runs, self.hardware, report)
        say(f"{job.title}: {run.status}. {run.details.get('trace') or run.cause or ''}")
        return run


def why_give_up(lost_on: list[str]) -> str | None:
    if len(lost_on) >= MAX_LOSSES:
        return f"Its node was lost {MAX_LOSSES} times before it could save a checkpoint."
    if len(lost_on) >= MAX_DEATHS:
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        if sum(node in alive for node in lost_on) >= MAX_DEATHS:
            return f"Its worker died {MAX_DEATHS} times. Running out of memory is the usual cause."
    return None


def _release_memory(hardware: Hardware) -> None:
    torch = sys.modules.get("torch")
    if hardware.gpu and torch and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()  # after a CUDA fault this raises, and Train starts a new worker
