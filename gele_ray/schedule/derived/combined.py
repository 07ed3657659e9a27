"""Combines the stored class scores of other rows into a run like any other."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays
from gele_ray.models.derived import Combination
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.derived.cell import Computed, DerivedCell, DerivedJob
from gele_ray.stats.metrics import Metric, metric_of
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.files import from_parquet
from gele_ray.store.index import SEEDS_PER_SEARCH, BudgetEntry, CellEntry, SpeedEntry
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import PREDICTIONS, WEIGHTS, Run
from gele_ray.task.decision import cross_fitted
from gele_ray.task.tasks import Scores, Targets, Task
from gele_ray.training.scoring import FinalPredictions, SplitLabels

LATENCY_SHARE = 0.9  # of a limit, that several members may fill, as their sum is only an estimate


@dataclass(frozen=True)
class Member:
    cell: Cell
    run: Run
    refit: Run | None  # the same with the validation rows too, once it is trained


@dataclass(kw_only=True)
class CombinedCell(DerivedCell):
    """Its seed n combines each member's seed n, unless that one diverged.

    While a study is paused, its first search combines the members that have come farthest.
    """

    row: Combination
    candidates: Sequence[Cell]
    awaits_more: bool  # some member has no cell until its weights are downloaded
    max_latency: float | None = None
    timed: Mapping[str, Cell] = field(default_factory=dict)  # by row, the cell that has its speed
    combined: list[Cell] = field(default_factory=list)  # those that `finals` were made of
    is_whole: bool = False  # and whether any more could have joined them
    refits: list[Run] = field(default_factory=list)  # the finals, from their members' refits

    @property
    def complete(self) -> bool:
        return bool(self.finals) and self.is_whole

    def advance(self) -> list[DerivedJob]:
        ready = [cell for cell in self.candidates if cell.seeds_done]
        seeds = max((_seeds(cell) for cell in ready if not cell.spec.deterministic), default=0)
        is_whole = all(_seeds(c) == c.spec.budget.seeds or c.dropped for c in self.candidates)
        self.finals, self.refits, self.is_whole = [], [], is_whole and not self.awaits_more
        self.combined = [cell for cell in ready if _seeds(cell) >= seeds]
        if self.max_latency:
            self.combined = self._within(self.max_latency)
        is_worth_a_run = self.is_whole or (len(self.combined) > 1 and not self.key.search)
        if not (self.combined and is_worth_a_run):
            return []
        first = self.key.search * SEEDS_PER_SEARCH + 1
        jobs = list(map(self._final_job, range(first, first + max(seeds, 1))))
        return self._find_finals(jobs) or self._find_refits()

    def used_cells(self) -> list[Cell]:
        return [member.cell for run in self.finals for member in self.used_by(run)]

    def members(self, seed: int) -> list[Member]:
        place = seed % SEEDS_PER_SEARCH - 1
        return [
            Member(cell, run, next(iter(cell.refit_results()[place:]), None))
            for cell in self.combined
            if (run := cell.results[cell.finals[place]]).status == "done"
        ]

    def used_by(self, final: Run) -> list[Member]:
        """The members that have a part in one of its runs."""
        left, used = list(final.details.get("members", ())), []
        for member in self.members(final.seed):
            if member.run.run_id in left:  # two rows may share one run
                left.remove(member.run.run_id)
                used.append(member)
        return used

    def _within(self, limit: float) -> list[Cell]:
        """Returns the members that keep the limit together. The best on validation are taken first.
        If none keeps it, that is the fastest alone."""
        timed = [cell for cell in self.combined if self._latency([cell])]
        ranked = sorted(timed, key=lambda c: -fmean(r.validation_score for r in c.final_results()))
        chosen: list[Cell] = []
        for cell in ranked:
            if (self._latency([*chosen, cell]) or 0) <= limit * (LATENCY_SHARE if chosen else 1):
                chosen.append(cell)
        fastest = sorted(timed, key=lambda cell: self._latency([cell]) or 0)[:1]
        return [cell for cell in timed if cell in chosen] or fastest

    def _latency(self, members: list[Cell]) -> float | None:
        """The seconds for one text: each member's own part, and each encoder's pass once."""
        passes, heads = dict[str, float](), 0.0
        for cell in (self.timed.get(member.spec.key.model, member) for member in members):
            if not (cell.speed and cell.speed.latency):
                return None
            shared = _pass_of(cell)
            passes[shared] = max(passes.get(shared, 0), cell.speed.feature_latency)
            heads += cell.speed.latency - cell.speed.feature_latency
        return heads + sum(passes.values())

    def _final_job(self, seed: int) -> DerivedJob:
        members = [member.run for member in self.members(seed)]
        return self._job(self._identity(members, members), seed, self._combine, members)

    def _combine(self, blank: Run, members: list[Run]) -> Computed:
        if not members:
            return replace(blank, status="diverged", cause="All of its members diverged."), {}
        task, labels = self._labels("validation").task, self._labels("validation").labels
        validation, learnt = list(map(self._on_validation, members)), self._learnt(blank)

        def held_out_scores(held_out: Targets) -> Scores:
            used, fitted = self._fit([s[~held_out] for s in validation], labels[~held_out], task)
            parts = [validation[place][held_out] for place in used]
            return self._scores(parts, fitted | learnt, "validation", held_out)

        used, fitted = self._fit(validation, labels, task)
        if alone := self._alone(used):
            fitted, on_validation = alone, validation[used[0]]
        else:
            on_validation = cross_fitted(len(labels), held_out_scores)
        predicting = [members[place] for place in used]
        run, files = self._predicted(blank, predicting, fitted | learnt, on_validation)
        if all(WEIGHTS in member.files for member in predicting):
            files[WEIGHTS] = to_safetensors(fitted | learnt)
        return run, files

    def entry(self) -> CellEntry:
        entry, seeds = super().entry(), self.candidates[0].spec.budget.seeds
        if not self.finals or not (used := self.used_by(self.finals[0])):
            return entry
        shares = self.finals[0].details["shares"] or [None for _ in used]
        repeats = seeds if all(cell.spec.deterministic for cell in self.combined) else 1
        return replace(
            entry,
            budget=BudgetEntry(0, seeds),
            finals=entry.finals * repeats,
            refits=[run.run_id for run in self.refits] * repeats,
            members={cell.spec.key.model: 0.0 for cell in self.combined}
            | {m.cell.spec.key.model: share for m, share in zip(used, shares, strict=True)},
            speed=self._speed([member.cell for member in used]),
        )

    def _identity(self, fitted_on: list[Run], predicting: list[Run]) -> dict[str, Any]:
        """Of each member, the combination is fitted on one run, and another may predict."""
        ids = [(a.run_id, b.run_id) for a, b in zip(fitted_on, predicting, strict=True)]
        return {"settings": self.row.hashed_settings(without=["rows"]), "members": ids}

    def _find_refits(self) -> list[DerivedJob]:
        """Finds, seed by seed, the run in which each member that can has also trained on
        validation. Returns the job of the first that is missing, once its members are there."""
        for final in self.finals if any(cell.spec.can_refit for cell in self.combined) else ():
            used = self.used_by(final)
            members = [member.run for member in used]
            refits = [m.refit if m.cell.spec.can_refit else m.run for m in used]
            predicting = [run for run in refits if run and run.status == "done"]
            if len(predicting) < len(members):
                break
            identity, needs = self._identity(members, predicting), [final, *members, *predicting]
            job = self._job(identity, final.seed, self._combine_refits, needs)
            if not (run := final if predicting == members else self.runs.find(job.blank.run_id)):
                return [job]
            self.refits.append(run)
        return []

    def _combine_refits(self, blank: Run, needed: list[Run]) -> Computed:
        """The fit is the final run's, as the refitted members know the validation rows by heart."""
        final, *runs = needed
        members, predicting = runs[: len(runs) // 2], runs[len(runs) // 2 :]
        validation, scores = self._labels("validation"), list(map(self._on_validation, members))
        fitted = self._alone(members) or self.row.fit(
            scores, validation.labels, validation.task, self._validation_metric
        )
        fitted |= self._learnt(blank, with_validation=True)
        return self._predicted(blank, predicting, fitted, self._on_validation(final))

    def _learnt(self, blank: Run, with_validation: bool = False) -> Arrays:
        """Returns the part of a run's fit that comes from the training rows."""
        return {}

    def _scores(self, members: list[Scores], fitted: Arrays, split: str, rows: Any) -> Scores:
        """Combines the members' scores of these rows of a split."""
        return self.row.scores(members, fitted, self.corpus.splits["train"].task)

    def _alone(self, used: Sized) -> Arrays | None:
        """A combination of one member is that member, and must not seem to differ from it."""
        return self.row.fit_of_one() if len(used) == 1 else None

    def _predicted(
        self, blank: Run, members: list[Run], fitted: Arrays, on_validation: Scores
    ) -> Computed:
        splits = {name: self._labels(name) for name in self.corpus.splits if name != "train"}
        task = splits["validation"].task

        def scores_on(split: str) -> Iterator[Scores]:
            size = max(SCORES_AT_ONCE // task.classes, 1)
            if split == "validation":
                yield from np.split(on_validation, range(size, len(on_validation), size))
                return
            tables = [self._rows(run, split) for run in members]
            for first in range(0, len(tables[0]), size):
                parts = [class_scores(table.slice(first, size)) for table in tables]
                yield self._scores(parts, fitted, split, slice(first, first + size))

        found = FinalPredictions.of(splits, scores_on, self.metric)
        details = {"members": [run.run_id for run in members], "shares": self.row.shares(fitted)}
        run = replace(blank, scores=found.metrics, details=found.details | details)
        return run, {PREDICTIONS: found.content}

    @property
    def _validation_metric(self) -> Metric:
        return metric_of(self.metric, self._labels("validation").names)

    def _labels(self, split: str) -> SplitLabels:
        return SplitLabels.of(self.corpus.splits[split], self.corpus.splits["train"])

    def _on_validation(self, run: Run) -> Scores:
        return class_scores(self._rows(run, "validation"))

    def _fit(self, members: list[Scores], labels: Targets, task: Task) -> tuple[list[int], Arrays]:
        """Returns the places of the members that have a share, and the fit of those alone."""
        used = list(range(len(members)))
        while True:
            fitted = self.row.fit(
                [members[place] for place in used], labels, task, self._validation_metric
            )
            if (shares := self.row.shares(fitted)) is None or all(shares):
                return used, fitted
            used = [place for place, share in zip(used, shares, strict=True) if share]

    def _rows(self, run: Run, split: str) -> pa.Table:
        return rows_of_split(from_parquet(self.runs.file(run, PREDICTIONS)), split)

    def _speed(self, members: list[Cell]) -> SpeedEntry | None:
        """Its members predict one after another, but those on one encoder share its pass and its
        files. The slowest of those stands for them all, as a head takes little of the time."""
        seconds: dict[str, float] = {}
        pretrained: dict[str, int] = {}
        size, passes = 0, []
        for cell in members:
            if (speed := cell.speed) is None:
                return None
            model, shared = cell.spec.with_params(cell.chosen or {}), _pass_of(cell)
            seconds[shared] = max(seconds.get(shared, 0), 1 / speed.texts_per_second)
            pretrained[model.pinned.key if model.pinned else ""] = model.pretrained_bytes()
            size += speed.bytes - model.pretrained_bytes()
            passes.append(speed.passes)
        rate, size = 1 / sum(seconds.values()), size + sum(pretrained.values())
        return SpeedEntry(self.finals[0].run_id, rate, size, min(passes), self._latency(members))


def _pass_of(member: Cell) -> str:
    """A name that is equal for the members that share an encoder's pass."""
    featurizer = member.spec.with_params(member.chosen or {}).text_featurizer()
    return featurizer.key() if featurizer.gpu_share else member.spec.key.model


def _seeds(member: Cell) -> int:
    """Counts its finished seeds, less those that only this member was given, for confirmation."""
    return min(member.seeds_done, member.spec.budget.seeds)
