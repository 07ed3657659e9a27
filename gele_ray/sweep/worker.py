"""The loop inside a Ray Train worker: take a job, train it, stay warm for the next."""

import gc
import sys
from typing import Any

import ray
from ray import cloudpickle

from gele_ray.hardware import Hardware
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Run, Runs
from gele_ray.sweep.courier import Courier
from gele_ray.sweep.mailbox import Event
from gele_ray.training.job import Job
from gele_ray.training.run import blank_run, execute

MAX_DEATHS = 3


def serve(mailbox: Any, slot: int, folder: Folder, hardware: Hardware, courier: Courier) -> None:
    life = ray.get(mailbox.join.remote(slot))
    while work := ray.get(mailbox.take.remote(slot, life)):
        ticket, packed, deaths = work
        ray.get(mailbox.begin.remote(ticket))

        def report(event: Event, ticket: str = ticket) -> None:
            mailbox.report.remote(ticket, event)

        try:
            job: Job = cloudpickle.loads(packed)
            print(f"Training {job.title} (run {job.run_id})", flush=True)
            if deaths >= MAX_DEATHS:
                run = _give_up(job, Runs(folder))
            else:
                courier.fetch(job.cached_files())
                run = execute(job, Runs(folder), hardware, report)
            outcome = {"path": run.path, "status": run.status}
        except Exception as error:  # not the run's fault, and it could not be recorded
            outcome = {"fault": f"{type(error).__name__}: {error}"}
        ray.get(mailbox.report.remote(ticket, {**outcome, "done": True}))
        _release_memory(hardware)


def _give_up(job: Job, runs: Runs) -> Run:
    cause = f"Its worker died {MAX_DEATHS} times. Running out of memory is the usual cause."
    return runs.commit(blank_run(job, "failed", cause), {})


def _release_memory(hardware: Hardware) -> None:
    torch = sys.modules.get("torch")
    if hardware.gpu and torch and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()  # after a CUDA fault this raises, and Train starts a new worker
