"""Combines the stored class scores of other rows into a run like any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from gele_ray.derived.cell import DerivedCell
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays
from gele_ray.models.derived import Combination
from gele_ray.search.cell import Cell
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.files import from_parquet
from gele_ray.store.index import SEEDS_PER_SEARCH, BudgetEntry, CellEntry, SpeedEntry
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import PREDICTIONS, WEIGHTS, Run
from gele_ray.task.decision import cross_fitted
from gele_ray.task.tasks import Scores, Targets, Task
from gele_ray.training.scoring import FinalPredictions, SplitLabels


@dataclass(frozen=True)
class Member:
    cell: Cell
    validated: Run  # it has not seen validation, so the combination is fitted on its scores
    predicting: Run  # the same, or its refit


@dataclass(kw_only=True)
class CombinedCell(DerivedCell):
    """Its seed n combines each member's seed n, unless that one diverged.

    While a study is paused, its first search combines the members that have come farthest.
    """

    row: Combination
    candidates: Sequence[Cell]
    awaits_more: bool  # some member has no cell until its weights are downloaded
    combined: list[Cell] = field(default_factory=list)  # those that `finals` were made of
    is_whole: bool = False  # and whether any more could have joined them

    @property
    def complete(self) -> bool:
        return bool(self.finals) and self.is_whole

    def settle(self, store: bool) -> None:
        ready = [cell for cell in self.candidates if cell.seeds_done]
        seeds = max((_seeds(cell) for cell in ready if not cell.spec.deterministic), default=0)
        is_whole = all(_seeds(c) == c.spec.budget.seeds or c.dropped for c in self.candidates)
        self.finals, self.is_whole = [], is_whole and not self.awaits_more
        self.combined = [cell for cell in ready if _seeds(cell) >= seeds]
        if self.combined and (self.is_whole or (len(self.combined) > 1 and not self.key.search)):
            super().settle(store)

    def members(self, seed: int) -> list[Member]:
        found, place = [], seed % SEEDS_PER_SEARCH - 1
        for cell in self.combined:
            predicting = (self.row.refits_members and cell.refits) or cell.finals
            runs = cell.results[cell.finals[place]], cell.results[predicting[place]]
            if all(run.status == "done" for run in runs):
                found.append(Member(cell, *runs))
        return found

    def identities(self) -> list[dict[str, Any]]:
        seeds = [_seeds(cell) for cell in self.combined if not cell.spec.deterministic]
        settings = self.row.hashed_settings(without=["rows"])
        return [
            {
                "settings": settings,
                "members": [(m.validated.run_id, m.predicting.run_id) for m in self.members(seed)],
            }
            for seed in range(1, min(seeds, default=1) + 1)
        ]

    def compute(self, blank: Run) -> tuple[Run, dict[str, bytes]]:
        if not (members := self.members(blank.seed)):
            return replace(blank, status="diverged", cause="All of its members diverged."), {}
        train, *others = self.corpus.splits.items()
        splits = {name: SplitLabels.of(split, train[1]) for name, split in others}
        task, labels = splits["validation"].task, splits["validation"].labels
        validation = [class_scores(self._rows(m.validated, "validation")) for m in members]

        def held_out_scores(held_out: Targets) -> Scores:
            used, fitted = self._fit([s[~held_out] for s in validation], labels[~held_out], task)
            return self.row.scores([validation[place][held_out] for place in used], fitted, task)

        def scores_on(split: str) -> Iterator[Scores]:
            if split == "validation":
                yield on_validation
                return
            tables = [self._rows(run, split) for run in predicting]
            size = max(SCORES_AT_ONCE // task.classes, 1)
            for first in range(0, len(tables[0]), size):
                parts = [class_scores(table.slice(first, size)) for table in tables]
                yield self.row.scores(parts, fitted, task)

        on_validation = cross_fitted(len(labels), held_out_scores)
        used, fitted = self._fit(validation, labels, task)
        predicting = [members[place].predicting for place in used]
        found = FinalPredictions.of(splits, scores_on, self.metric)
        files = {PREDICTIONS: found.content}
        if all(WEIGHTS in run.files for run in predicting):
            files[WEIGHTS] = to_safetensors(fitted)
        details = {"members": [run.run_id for run in predicting], "shares": self.row.shares(fitted)}
        return replace(blank, scores=found.metrics, details=found.details | details), files

    def entry(self) -> CellEntry:
        entry, seeds = super().entry(), self.candidates[0].spec.budget.seeds
        if not self.finals or not (used := self.finals[0].details.get("members")):
            return entry
        shares = self.finals[0].details["shares"]
        share_of = dict(zip(used, shares or [None for _ in used], strict=True))
        members = self.members(self.finals[0].seed)
        is_fixed = all(cell.spec.deterministic for cell in self.combined)
        return replace(
            entry,
            budget=BudgetEntry(0, seeds),
            finals=[entry.finals[0] for _ in range(seeds)] if is_fixed else entry.finals,
            members={cell.spec.key.model: 0.0 for cell in self.combined}
            | {m.cell.spec.key.model: share_of.get(m.predicting.run_id, 0.0) for m in members},
            speed=self._speed([m.cell.speed for m in members if m.predicting.run_id in used]),
        )

    def _fit(self, members: list[Scores], labels: Targets, task: Task) -> tuple[list[int], Arrays]:
        """Returns the places of the members that have a share, and the fit of those alone."""
        used = list(range(len(members)))
        while True:
            fitted = self.row.fit([members[place] for place in used], labels, task, self.metric)
            if (shares := self.row.shares(fitted)) is None or all(shares):
                return used, fitted
            used = [place for place, share in zip(used, shares, strict=True) if share]

    def _rows(self, run: Run, split: str) -> pa.Table:
        return rows_of_split(from_parquet(self.runs.file(run, PREDICTIONS)), split)

    def _speed(self, speeds: list[SpeedEntry | None]) -> SpeedEntry | None:
        """Its members predict one after another, and an export holds each whole."""
        if len(known := list(filter(None, speeds))) < len(speeds):
            return None
        rate = 1 / sum(1 / speed.texts_per_second for speed in known)
        size, passes = sum(speed.bytes for speed in known), min(speed.passes for speed in known)
        return SpeedEntry(self.finals[0].run_id, rate, size, passes)


def _seeds(member: Cell) -> int:
    """Counts its finished seeds, less those that only this member was given, for confirmation."""
    return min(member.seeds_done, member.spec.budget.seeds)
