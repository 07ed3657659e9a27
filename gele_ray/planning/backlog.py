"""The jobs of several cells, in the order in which they should start."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from gele_ray.planning.cost import QUICK_RUN_FLOPS, run_flops
from gele_ray.planning.plan import Plan
from gele_ray.search.cell import Cell
from gele_ray.store.runs import Run
from gele_ray.training.job import Job


class Backlog:
    """A priority queue of ready jobs. A job that two cells share is handed out once."""

    def __init__(self, cells: list[Cell], plan: Plan) -> None:
        self.cells, self.plan = cells, plan
        self.ranks = {cell: rank if plan.row_by_row else 0 for rank, cell in enumerate(cells)}
        self.ready: list[tuple[int, bool, float, int, Job]] = []
        self.wanted_by: defaultdict[tuple[object, ...], list[Cell]] = defaultdict(list)
        self.arrivals = count()
        for cell in cells:
            self._add(cell, cell.waiting.values())

    @property
    def finished(self) -> bool:
        return not self.wanted_by

    @property
    def width(self) -> int:
        return sum(cell.width for cell in self.cells)

    def take(self) -> tuple[Job, Cell] | None:
        if not self.ready:
            return None
        job = heapq.heappop(self.ready)[-1]
        return job, self.wanted_by[_key(job)][0]

    def finish(self, job: Job, run: Run) -> None:
        for cell in self.wanted_by.pop(_key(job)):
            self._add(cell, cell.finish(job, run))
        for cell in self.plan.promote():
            if cell in self.ranks:
                self._add(cell, cell.waiting.values())

    def _add(self, cell: Cell, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if _key(job) not in self.wanted_by:
                # After the quick cells, most work left goes first: none is then alone at the end.
                flops = run_flops(job)
                slow = flops > QUICK_RUN_FLOPS
                order = slow, -flops * cell.runs_left if slow else flops, next(self.arrivals)
                heapq.heappush(self.ready, (self.ranks[cell], *order, job))
            self.wanted_by[_key(job)].append(cell)


def _key(job: Job) -> tuple[object, ...]:
    return job.run_id, job.stop.floor
