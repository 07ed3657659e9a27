"""The interface between a schedule and whatever trains its jobs, and the order they start in."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import count
from typing import Protocol

from gele_ray.common.terminal import ProgressBar
from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Featurizer
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost.flops import CORE_FLOPS, QUICK_RUN_FLOPS, run_flops
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.runs import Run
from gele_ray.store.sweeps import SweepProgress
from gele_ray.training.feature_files import MissingFeatures, missing_among
from gele_ray.training.job import Job, StoppingRule

START_SECONDS = 2  # of a process that computes features


class Monitor(Protocol):
    """What an executor reports to. It is entered while training goes on."""

    def __enter__(self) -> None: ...

    def __exit__(self, error_type: type | None, *_: object) -> None: ...

    def advanced(self, job: Job, share: float, texts: int) -> None:
        """Records that the job has trained on `texts` more texts, and is `share` done."""

    def finished(self, job: Job, run: Run, texts: int) -> None: ...

    def refresh(self, at_work: list[tuple[Job, str]], workers: int, wanted: int) -> SweepProgress:
        """Updates the progress from each running job and its worker. Called twice a second."""


class Executor(ABC):
    """Once the time is up, it ends its workers and raises `TimeIsUp`."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.options = schedule, schedule.scope.options
        self.spare: list[Cell] = []  # of a later stage: work for workers that would stand idle
        self.limit = schedule.scope.limit

    def run(self, cells: list[Cell], monitor: Monitor) -> None:
        """Computes the cells' features, and trains their jobs until none is waiting."""
        missing: dict[Featurizer, list[MissingFeatures]] = {}
        for part in missing_features(cells, self.schedule.unfinished):
            missing.setdefault(part.featurizer, []).append(part)
        for featurizer, parts in missing.items():
            total = sum(len(part.rows) for part in parts)
            with (
                ProgressBar(featurizer.progress_title(total), total) as bar,
                closing(self.compute_features(featurizer, parts)) as steps,
            ):
                for done in steps:
                    bar.update(done)
                    self.limit.check()
        while any(cell.waiting for cell in cells):  # one pool's results may promote another's cells
            with monitor:
                self.train(cells, monitor)

    @abstractmethod
    def compute_features(
        self, featurizer: Featurizer, missing: list[MissingFeatures]
    ) -> Generator[int]:
        """Adds these features to the cache. Yields how many texts are done, at least every second
        if there is a time limit."""

    @abstractmethod
    def train(self, cells: list[Cell], monitor: Monitor) -> None:
        """Trains the cells' jobs, and those that their results lead to."""


class Backlog:
    """The ready jobs of some cells, as a priority queue. A shared job is handed out once."""

    def __init__(self, schedule: Schedule, cells: list[Cell]) -> None:
        self.schedule, self.cells, self.ranks = schedule, list[Cell](), dict[Cell, int]()
        self.ready: list[tuple[int, bool, float, int, Job]] = []
        self.unfinished: dict[tuple[str, StoppingRule], Cell] = {}
        self.arrivals = count()
        self.admit(cells)

    def admit(self, cells: list[Cell]) -> None:
        """Adds cells. Where the sweep goes row by row, they come after those that it has."""
        in_turn = self.schedule.scope.row_by_row
        self.ranks |= {cell: n if in_turn else 0 for n, cell in enumerate(cells, len(self.cells))}
        self.cells += cells
        self._add(cells)

    @property
    def width(self) -> int:
        return sum(cell.width for cell in self.cells)

    def take(self) -> tuple[Job, Cell] | None:
        if not self.ready:
            return None
        job = heapq.heappop(self.ready)[-1]
        return job, self.unfinished[job.run_id, job.stop]

    def finish(self, job: Job, run: Run) -> None:
        del self.unfinished[job.run_id, job.stop]
        self._add(cell for cell in self.schedule.finish(job, run) if cell in self.ranks)

    def _add(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            for job in cell.waiting.values():
                if (job.run_id, job.stop) in self.unfinished:
                    continue
                self.unfinished[job.run_id, job.stop] = cell
                # After the quick cells, most work left goes first: none is then alone at the end.
                flops = run_flops(job)
                slow = flops > QUICK_RUN_FLOPS
                order = slow, -flops * cell.runs_left if slow else flops, next(self.arrivals)
                heapq.heappush(self.ready, (self.ranks[cell], *order, job))


def missing_features(cells: list[Cell], later: Iterable[Cell] = ()) -> list[MissingFeatures]:
    wanted: dict[Featurizer, dict[str, Split]] = {}
    for cell in cells:
        texts = cell.spec.final_job({}, 1).texts.values()
        for featurizer in cell.spec.featurizers():
            wanted.setdefault(featurizer, {}).update({split.fingerprint: split for split in texts})
    coming = (featurizer for cell in later for featurizer in cell.spec.featurizers())
    return missing_among({f: splits.values() for f, splits in wanted.items()}, coming)


def is_quicker_here(featurizer: Featurizer, missing: list[MissingFeatures]) -> bool:
    """Whether other processes would spend longer on starting and on loading the tokenizer, which
    this one needs anyway to time predictions."""
    seconds = sum(part.flops for part in missing) / CORE_FLOPS
    return not featurizer.gpu_share and seconds <= START_SECONDS + 2 * featurizer.load_seconds
