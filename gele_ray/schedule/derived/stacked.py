"""A `Stack`'s cell: a combined row whose fit also has trees, from out-of-fold scores on train."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from gele_ray.common.hashing import digest
from gele_ray.models.classifier import Arrays
from gele_ray.models.columns import Columns
from gele_ray.models.trees.model import Stack
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.derived.cell import Compute, Computed, DerivedJob
from gele_ray.schedule.derived.combined import CombinedCell
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.index import SpeedEntry
from gele_ray.store.runs import Run
from gele_ray.task.tasks import Scores
from gele_ray.training.out_of_fold import OUT_OF_FOLD, stacked_trees

TIMED_ROWS, TIMED_ALONE = 512, 5


@dataclass(kw_only=True)
class StackedCell(CombinedCell):
    row: Stack
    trees: dict[str, Arrays] = field(default_factory=dict)  # which its seeds mostly share
    columns: dict[str, Columns] = field(default_factory=dict)  # by split

    def _job(
        self, identity: dict[str, Any], seed: int, compute: Compute, needs: Sequence[Run] = ()
    ) -> DerivedJob:
        stacked = [run.run_id for run in self._stacked(seed)]
        return super()._job(identity | {"stacked": stacked}, seed, compute, needs)

    def _stacked(self, seed: int) -> list[Run]:
        return [member.run for member in self.members(seed) if OUT_OF_FOLD in member.run.files]

    def _learnt(self, blank: Run, with_validation: bool = False) -> Arrays:
        runs, splits = self._stacked(blank.seed), self.corpus.splits
        if (key := digest([run.run_id for run in runs], with_validation)) not in self.trees:
            members = [from_safetensors(self.runs.file(run, OUT_OF_FOLD)) for run in runs]
            also = splits["validation"], [self._on_validation(run) for run in runs]
            given = also if with_validation else None
            self.trees[key] = stacked_trees(self.row, splits["train"], members, given)
        return self.trees[key]

    def _scores(self, members: list[Scores], fitted: Arrays, split: str, rows: Any) -> Scores:
        train = self.corpus.splits["train"]
        if split not in self.columns:
            texts = self.corpus.splits[split].examples()["text"].to_pylist()
            self.columns[split] = Columns.of(train.inputs, texts)
        return self.row.scores_with(self.columns[split][rows], members, fitted, train.task)

    def _predicted(
        self, blank: Run, members: list[Run], fitted: Arrays, on_validation: Scores
    ) -> Computed:
        """Also notes the number of trees, their size, and their time for one text."""
        run, files = super()._predicted(blank, members, fitted, on_validation)
        splits, trees = self.corpus.splits, self.row.trees(fitted)
        texts = splits["validation"].examples()["text"][:TIMED_ROWS].to_pylist()

        def seconds(rows: slice) -> float:
            began = time.thread_time()
            trees.logits(Columns.of(splits["train"].inputs, texts[rows]), on_validation[rows])
            return time.thread_time() - began

        details = {
            "trees": len(trees.arrays.get("roots", ())),
            "tree_bytes": sum(array.nbytes for array in trees.arrays.values()),
            "tree_seconds": seconds(slice(len(texts))) / len(texts),
            "tree_latency": median(seconds(slice(1)) for _ in range(TIMED_ALONE)),
        }
        return replace(run, details=run.details | details), files

    def _speed(self, members: list[Cell]) -> SpeedEntry | None:
        if (speed := super()._speed(members)) is None:
            return None
        details = self.finals[0].details
        rate = 1 / (1 / speed.texts_per_second + details["tree_seconds"])
        size, latency = speed.bytes + details["tree_bytes"], speed.latency
        latency = latency and latency + details["tree_latency"]
        return replace(speed, texts_per_second=rate, bytes=size, latency=latency)
