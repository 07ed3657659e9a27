"""Warm workers: each slot is one long-lived, single-worker Ray Train run."""

import threading
import time
from functools import partial
from pathlib import Path
from typing import Any, Self

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig

# Not TorchTrainer: even for one worker, that opens a port on every interface, outside the token.
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from gele_ray.errors import SweepError
from gele_ray.store.folder import Folder
from gele_ray.sweep.cluster import on_driver_node
from gele_ray.sweep.courier import Courier
from gele_ray.sweep.mailbox import Mailbox
from gele_ray.sweep.resources import Share
from gele_ray.sweep.worker import serve

RESTARTS_PER_SLOT = 50
CLOSING_SECONDS = 20


class Pool:
    def __init__(self, share: Share, slots: int, folder: Folder, scratch: Path) -> None:
        self.share, self.slots, self.folder, self.scratch = share, slots, folder, scratch
        self.faults: list[Exception] = []

    def __enter__(self) -> Self:
        options = {"num_cpus": 0, "resources": on_driver_node(), "max_concurrency": 10_000}
        self.mailbox: Any = ray.remote(Mailbox).options(**options).remote()
        self.threads = [
            threading.Thread(target=self._fit, args=[self._trainer(slot)], daemon=True)
            for slot in range(self.slots)
        ]
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self.mailbox.close.remote()
        # After an error, workers in mid-run are not waited for: they end with the driver's job.
        deadline = time.monotonic() + (0 if error_type else CLOSING_SECONDS)
        for thread in self.threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def check(self) -> None:
        if self.faults:
            raise SweepError(f"Ray Train gave up on a worker: {self.faults[0]}")

    def _trainer(self, slot: int) -> DataParallelTrainer:
        share = self.share
        loop = partial(serve, self.mailbox, slot, self.folder, share.hardware, Courier.from_here())
        resources = {"CPU": share.cpus, **({"GPU": share.gpus} if share.gpus else {})}
        return DataParallelTrainer(
            lambda: loop(),
            scaling_config=ScalingConfig(
                num_workers=1, use_gpu=share.gpus > 0, resources_per_worker=resources
            ),
            run_config=RunConfig(
                name=f"slot-{slot}",
                storage_path=str(self.scratch),
                failure_config=FailureConfig(max_failures=RESTARTS_PER_SLOT),
            ),
        )

    def _fit(self, trainer: DataParallelTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            self.faults.append(error)
