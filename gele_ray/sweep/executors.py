"""Finds the machines, and starts each executor when a stage first needs it."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import get_args

from gele_ray.common.errors import InputError, SweepError
from gele_ray.common.terminal import LogStream, say
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost import resources
from gele_ray.schedule.cost.flops import RAY_SECONDS
from gele_ray.schedule.cost.forecast import Place
from gele_ray.schedule.cost.resources import Capacity
from gele_ray.schedule.executor import Executor, Monitor
from gele_ray.schedule.schedule import Schedule
from gele_ray.schedule.scope import Scope
from gele_ray.sweep.heartbeat import Heartbeat
from gele_ray.sweep.processes import ProcessExecutor
from gele_ray.sweep.serial import SerialExecutor


@dataclass(frozen=True)
class Machines:
    capacity: Callable[[], Capacity]  # as it now is: a cluster's changes
    dashboard: str | None = None


@contextmanager
def found_machines(scope: Scope) -> Iterator[Machines | None]:
    """Connects to the cluster, if there is one. A dry run that cannot reach it gets None."""
    options = scope.options
    machines: Machines | None = Machines(partial(resources.this_machine, options.max_workers))
    with ExitStack() as stack:
        if options.cluster_address:
            from gele_ray.cluster import existing

            try:
                dashboard = stack.enter_context(existing.connected(options.cluster_address))
                machines = Machines(partial(existing.capacity, options.max_workers), dashboard)
            except InputError as error:
                if not options.dry_run:
                    raise
                say(f"The forecast is for one core. {error}")
                machines = None
        if machines:
            capacity = machines.capacity()
            for row in scope.rows.values():  # refuses a share that no node could hold
                capacity.share(row.model.gpu_share, options)
        yield machines


class Executors(ExitStack):
    """Only one is at work at a time: the one before it ends, and frees its memory."""

    def __init__(self, schedule: Schedule, machines: Machines, heartbeat: Heartbeat) -> None:
        super().__init__()
        self.schedule, self.capacity, self.heartbeat = schedule, machines.capacity, heartbeat
        self.current: tuple[Place, Executor] | None = None

    def run(self, place: Place, cells: list[Cell], spare: list[Cell], monitor: Monitor) -> None:
        try:
            (executor := self._at(place)).spare = spare
            executor.run(cells, monitor)
        except BrokenExecutor:
            if self.schedule.scope.options.executor == "serial":
                raise SweepError(
                    "The worker's process died. Running out of memory is the usual cause. "
                    "Finished work is stored."
                ) from None
            say("A worker's process died. Going on with Ray, which restarts workers.")
            self._at("ray").run(cells, monitor)

    def _at(self, place: Place) -> Executor:
        # Once processes or Ray run, their start is paid for.
        by_cost = get_args(Place)
        if self.current is None or by_cost.index(self.current[0]) < by_cost.index(place):
            self.close()
            self.current = place, self._started(place)
        return self.current[1]

    def _started(self, place: Place) -> Executor:
        if place == "this process":
            self.enter_context(redirect_stdout(sys.stderr))  # what a model prints is no result
            return SerialExecutor(self.schedule, self.capacity())
        if place == "processes":
            return self.enter_context(closing(ProcessExecutor(self.schedule, self.capacity())))
        # Imported here, so that a command waits for no library that it does not need.
        from gele_ray.cluster import embedded
        from gele_ray.cluster.executor import RayExecutor

        if not self.schedule.scope.options.cluster_address:
            self.schedule.scope.limit.check(RAY_SECONDS)  # its start cannot be cut short
            self.enter_context(redirect_stdout(LogStream()))
            dashboard = self.enter_context(embedded.started(self.capacity()))
            if self.heartbeat.page:
                self.heartbeat.page.dashboard = dashboard
        executor = RayExecutor(self.schedule, self.capacity, self.heartbeat.files)
        return self.enter_context(closing(executor))
