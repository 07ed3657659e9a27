"""The Tune trainable that posts a job to the queue and relays the worker's events."""

from dataclasses import dataclass, field
from typing import Any

import ray
from ray import tune

from gele_ray.cluster.workers.job_queue import Event


@dataclass(frozen=True)
class TrialJob:
    queue: Any = field(repr=False)
    trial: str
    job: bytes | None = field(repr=False)


class Proxy(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.work: TrialJob = config["job"]
        if self.work.job is not None:
            self.work.queue.post.remote(self.work.trial, self.work.job)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> Event:
        try:
            event: Event = ray.get(self.work.queue.next_event.remote(self.work.trial))
        except ray.exceptions.RayActorError:
            return {"done": True, "lost": True}
        return event
