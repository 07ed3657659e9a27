"""The Tune trainable that stands for a job: it reports what the job's worker sends."""

from typing import Any

import ray
from ray import tune

from gele_ray.cluster.workers.job_queue import Event


class Proxy(tune.Trainable):
    """Each result holds the run's latest check. `is_check` says whether that one is new."""

    def setup(self, config: dict[str, Any], queue: Any = None) -> None:
        self.queue = queue
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.latest: Event = {"training_iteration": 0}
        return True

    def step(self) -> Event:
        try:
            event: Event = ray.get(self.queue.next_event.remote(self.trial_id))
        except ray.exceptions.RayActorError:
            event = {"done": True, "lost": True}
        before, check = self.latest, event.pop("check", self.latest)
        # A worker that takes over repeats the checks since the last checkpoint.
        if is_check := check["training_iteration"] > before["training_iteration"]:
            self.latest = check
        # Tune would count the wait for a worker too.
        seconds = max(self.latest.get("train_seconds", 0) - before.get("train_seconds", 0), 0)
        return {**self.latest, **event, "time_this_iter_s": seconds, "is_check": is_check}
