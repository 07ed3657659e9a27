"""What the cells of imported and combined rows have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus
from gele_ray.models.derived import Derived
from gele_ray.store.folder import FORMAT
from gele_ray.store.index import SEEDS_PER_SEARCH, BudgetEntry, CellEntry, CellKey
from gele_ray.store.runs import Run, Runs
from gele_ray.training.job import run_id
from gele_ray.training.run import new_run

Compute = Callable[[Run], tuple[Run, dict[str, bytes]]]


@dataclass(kw_only=True)
class DerivedCell(ABC):
    key: CellKey
    row: Derived
    corpus: Corpus  # of its fold
    metric: str
    runs: Runs
    finals: list[Run] = field(default_factory=list)  # one for each seed

    @abstractmethod
    def identities(self) -> list[dict[str, Any]]:
        """For each run that it can have by now, all about the row that decides the result."""

    @abstractmethod
    def compute(self, blank: Run) -> tuple[Run, dict[str, bytes]]:
        """Returns the run with its scores, and its files."""

    @property
    def complete(self) -> bool:
        return bool(self.finals)

    def settle(self, store: bool) -> None:
        """Finds its runs. With `store`, it computes those that are missing."""
        found = []
        for seed, identity in enumerate(self.identities(), self.key.search * SEEDS_PER_SEARCH + 1):
            if (run := self._run(identity, seed, self.compute if store else None)) is None:
                return
            found.append(run)
        self.finals = found

    def _run(self, identity: dict[str, Any], seed: int, compute: Compute | None) -> Run | None:
        """Returns the stored run, or else the one that `compute` makes."""
        splits, row = self.corpus.splits, self.row
        identity |= {"family": row.family, "revision": row.revision}
        wanted = run_id(identity, "final", seed, self.metric, splits)
        if (run := self.runs.find(wanted)) or compute is None:
            return run
        about = {"family": row.family, "settings": row.settings(), "metric": self.metric}
        blank = new_run(splits, run_id=wanted, stage="final", status="done", seed=seed, **about)
        return self.runs.commit(*compute(blank))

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
        )
