"""Combines the stored class scores of other rows into a run like any other."""

from dataclasses import dataclass, replace
from typing import Any

from gele_ray.derived.cell import DerivedCell
from gele_ray.models.derived import Combination
from gele_ray.store.files import from_parquet
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import PREDICTIONS, Run
from gele_ray.task.decision import cross_fitted
from gele_ray.task.tasks import Scores, Targets
from gele_ray.training.scoring import FinalPredictions, SplitLabels


@dataclass(kw_only=True)
class CombinedCell(DerivedCell):
    """Its seed n combines each member's seed n, unless that one diverged."""

    row: Combination

    def members(self, seed: int) -> list[Run]:
        runs = (cell.final_results()[seed - 1] for cell in self.waits_for)
        return [run for run in runs if run.status == "done"]

    def identities(self) -> list[dict[str, Any]]:
        is_fixed = all(cell.spec.deterministic for cell in self.waits_for)
        seeds = 1 if is_fixed else self.waits_for[0].spec.budget.seeds
        settings = self.row.hashed_settings(without=["rows"])
        return [
            {"settings": settings, "members": [run.run_id for run in self.members(seed + 1)]}
            for seed in range(seeds)
        ]

    def compute(self, blank: Run) -> tuple[Run, dict[str, bytes]]:
        if not (members := self.members(blank.seed)):
            return replace(blank, status="diverged", cause="All of its members diverged."), {}
        tables = [from_parquet(self.runs.file(run, PREDICTIONS)) for run in members]
        train, *others = self.corpus.splits.items()
        splits = {name: SplitLabels.of(split, train[1]) for name, split in others}
        task, labels = splits["validation"].task, splits["validation"].labels

        def of_members(split: str) -> list[Scores]:
            return [class_scores(rows_of_split(table, split)) for table in tables]

        def held_out_scores(held_out: Targets) -> Scores:
            fitted = self.row.fit([s[~held_out] for s in validation], labels[~held_out], task)
            return self.row.scores([s[held_out] for s in validation], fitted, task)

        validation = of_members("validation")
        fitted = self.row.fit(validation, labels, task)
        scores = {name: self.row.scores(of_members(name), fitted, task) for name in splits}
        scores["validation"] = cross_fitted(len(labels), held_out_scores)
        found = FinalPredictions.of(splits, lambda split: [scores[split]], self.metric)
        run = replace(blank, scores=found.metrics, details=found.details)
        return run, {PREDICTIONS: found.content}
