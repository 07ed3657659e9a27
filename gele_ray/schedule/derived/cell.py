"""What the cells of imported and combined rows have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus
from gele_ray.models.derived import Derived
from gele_ray.schedule.cell import Cell
from gele_ray.stats.metrics import AnyMetric
from gele_ray.store.folder import FORMAT
from gele_ray.store.index import BudgetEntry, CellEntry, CellKey, SpeedEntry
from gele_ray.store.runs import Run, Runs
from gele_ray.training.job import run_id
from gele_ray.training.run import new_run

Computed = tuple[Run, dict[str, bytes]]  # a run with its scores, and its files
Compute = Callable[[Run, list[Run]], Computed]  # from the blank run, and the runs that it needs


@dataclass(frozen=True)
class DerivedJob:
    """A run that is computed from a file or from other runs, and so takes no worker."""

    blank: Run
    needs: tuple[str, ...]  # the ids of the runs that it reads
    compute: Compute

    def execute(self, runs: Runs) -> Run:
        needed = list(filter(None, map(runs.find, self.needs)))
        return runs.find(self.blank.run_id) or runs.commit(*self.compute(self.blank, needed))


@dataclass(kw_only=True)
class DerivedCell(ABC):
    key: CellKey
    row: Derived
    corpus: Corpus  # of its fold
    metric: AnyMetric
    runs: Runs
    finals: list[Run] = field(default_factory=list)  # one for each seed
    speed: SpeedEntry | None = None  # if it was timed by itself

    @abstractmethod
    def advance(self) -> list[DerivedJob]:
        """Finds its stored runs, and returns the jobs of those that it can have besides."""

    @property
    def complete(self) -> bool:
        return bool(self.finals)

    def used_cells(self) -> list[Cell]:
        """Returns the trained cells that have a part in its runs."""
        return []

    def _job(
        self, identity: dict[str, Any], seed: int, compute: Compute, needs: Sequence[Run] = ()
    ) -> DerivedJob:
        """`identity` is all about the row that decides the result."""
        splits, row = self.corpus.splits, self.row
        identity = identity | {"family": row.family, "revision": row.revision}
        wanted = run_id(identity, "final", seed, self.metric, splits)
        about = {"family": row.family, "settings": row.settings(), "metric": str(self.metric)}
        blank = new_run(splits, run_id=wanted, stage="final", status="done", seed=seed, **about)
        return DerivedJob(blank, tuple(run.run_id for run in needs), compute)

    def _find_finals(self, jobs: list[DerivedJob]) -> list[DerivedJob]:
        """Takes the jobs' runs as its finals if all are stored. Returns the jobs that lack one."""
        found = [self.runs.find(job.blank.run_id) for job in jobs]
        self.finals = list(filter(None, found)) if all(found) else []
        return [job for job, run in zip(jobs, found, strict=True) if run is None]

    def entry(self) -> CellEntry:
        return CellEntry(
            **self.key._asdict(),
            format=FORMAT,
            outcome="finished" if self.complete else "paused",
            search_key=digest([run.run_id for run in self.finals]),
            budget=BudgetEntry(0, len(self.finals)),
            enumerated=False,
            trials=[],
            chosen={},
            finals=[run.run_id for run in self.finals],
            failures=[],
            speed=self.speed,
        )
