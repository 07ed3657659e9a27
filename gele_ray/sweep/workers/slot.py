"""A slot: one long-lived Ray Train run with a single worker."""

from pathlib import Path
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2._internal.execution.failure_handling import FailureDecision, FailurePolicy
from ray.train.v2.api.config import FailureConfig

# Not TorchTrainer: even for one worker, that opens a port on every interface, outside the token.
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from gele_ray.sweep.cluster.resources import Share
from gele_ray.sweep.workers.worker import Worker


class Slot(DataParallelTrainer):
    def __init__(self, worker: Worker, share: Share, scratch: Path) -> None:
        resources = {"CPU": share.cpus, **({"GPU": share.gpus} if share.gpus else {})}
        super().__init__(
            lambda: worker.serve(),
            scaling_config=ScalingConfig(
                num_workers=1, use_gpu=share.gpus > 0, resources_per_worker=resources
            ),
            run_config=RunConfig(name=f"slot-{worker.slot}", storage_path=str(scratch)),
        )
        self.policy = AskTheMailbox(worker.mailbox, worker.slot)

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        return super()._initialize_and_run_controller(**{**parts, "failure_policy": self.policy})


class AskTheMailbox(FailurePolicy):
    """Train notices a dead worker or node first. Told at once, the mailbox hands the job to another
    worker, even if this slot never gets a node again. It also ends slots that are not needed, as
    Train has no way to call off a run that waits for a node."""

    def __init__(self, mailbox: Any, slot: int) -> None:
        super().__init__(FailureConfig())
        self.mailbox, self.slot = mailbox, slot

    def make_decision(self, training_failed_error: Exception) -> FailureDecision:
        cause = getattr(training_failed_error, "controller_failure", None)
        waited = isinstance(cause, WorkerGroupStartupTimeoutError)
        try:
            answer = ray.get(self.mailbox.lose.remote(self.slot, waited))
        except ray.exceptions.RayActorError:
            return FailureDecision.RAISE
        return FailureDecision.RETRY if answer == "retry" else FailureDecision.RAISE
