"""Shows how training is going, and keeps the study's folder fresh meanwhile."""

import time

from gele_ray.store.runs import Run
from gele_ray.sweep.cost import run_flops
from gele_ray.sweep.plan import Plan
from gele_ray.sweep.record import record_study
from gele_ray.terminal import Meter, say
from gele_ray.training.job import Job

REFRESH_SECONDS = 0.5
RECORD_SECONDS = 20


class Progress:
    def __init__(self, plan: Plan, meter: Meter) -> None:
        self.plan, self.meter = plan, meter
        self.flops_each = [
            run_flops(cell.spec.with_params({}), cell.spec.corpus.splits["train"])
            for cell in plan.cells
        ]
        self.trained = self.failed = 0
        self.finished_flops = 0.0
        self.running_flops: dict[str, float] = {}
        self.refreshed = self.recorded = time.monotonic()
        self.unrecorded = False

    def advanced(self, job: Job, share: float) -> None:
        if not self.trained and not self.running_flops:
            self.meter.restart_clock()  # the workers' start-up says nothing about their pace
        self.running_flops[job.run_id] = share * run_flops(job.model, job.splits["train"])

    def finished(self, job: Job, run: Run) -> None:
        self.running_flops.pop(job.run_id, None)
        self.finished_flops += run_flops(job.model, job.splits["train"])
        self.trained += 1
        self.failed += run.status == "failed"
        self.unrecorded = True
        if run.status != "done":
            say(f"{job.title} {run.status}: {run.cause}")

    def refresh(self) -> None:
        now = time.monotonic()
        if now - self.refreshed < REFRESH_SECONDS:
            return
        self.refreshed = now
        left = [cell.runs_left for cell in self.plan.cells]
        flops_left = sum(runs * each for runs, each in zip(left, self.flops_each, strict=True))
        self.meter.total = self.finished_flops + flops_left
        status = f"{self.trained:,} of {self.trained + sum(left):,} runs"
        status += f", {self.failed:,} failed" if self.failed else ""
        self.meter.show(self.finished_flops + sum(self.running_flops.values()), status)
        if self.unrecorded and now - self.recorded >= RECORD_SECONDS:
            record_study(self.plan)
            self.recorded, self.unrecorded = time.monotonic(), False
