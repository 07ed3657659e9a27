"""Starts each executor when a stage first needs it."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout

from gele_ray.common.terminal import LogStream
from gele_ray.planning.executor import Executor
from gele_ray.planning.forecast import Place
from gele_ray.planning.plan import Plan
from gele_ray.planning.resources import Capacity
from gele_ray.sweep.heartbeat import Heartbeat
from gele_ray.sweep.serial import SerialExecutor


class Executors(ExitStack):
    """Only one is at work at a time: the one before it ends, and frees its memory."""

    def __init__(self, plan: Plan, capacity: Callable[[], Capacity], heartbeat: Heartbeat) -> None:
        super().__init__()
        self.plan, self.capacity, self.heartbeat = plan, capacity, heartbeat
        self.current: tuple[Place, Executor] | None = None

    def at(self, place: Place) -> Executor:
        # Once Ray runs, its start is paid for.
        if self.current is None or self.current[0] not in (place, "ray"):
            self.close()
            self.current = place, self._started(place)
        return self.current[1]

    def _started(self, place: Place) -> Executor:
        if place == "this process":
            self.enter_context(redirect_stdout(sys.stderr))  # what a model prints is no result
            return SerialExecutor(self.plan, self.capacity())
        # Imported here, so that a command waits for no library that it does not need.
        if place == "processes":
            from gele_ray.sweep.processes import ProcessExecutor

            return self.enter_context(ProcessExecutor(self.plan, self.capacity()))
        from gele_ray.cluster import embedded
        from gele_ray.cluster.executor import RayExecutor

        if not self.plan.options.cluster_address:
            self.enter_context(redirect_stdout(LogStream()))
            dashboard = self.enter_context(embedded.started(self.capacity()))
            if self.heartbeat.page:
                self.heartbeat.page.dashboard = dashboard
        return RayExecutor(self.plan, self.capacity, self.heartbeat.files)
