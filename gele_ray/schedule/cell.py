"""A cell is one model on one dataset: a search, then final runs. Stored runs are reused."""

import math
from collections import ChainMap
from dataclasses import replace
from itertools import repeat, takewhile

from gele_ray.schedule.cell_spec import CellSpec, promoted_count, runs_by_rung
from gele_ray.search.samplers import seeded
from gele_ray.search.suggestions import Suggestions
from gele_ray.stats.metrics import metric_of
from gele_ray.store.folder import FORMAT
from gele_ray.store.index import (
    CellEntry,
    DropEntry,
    FailureEntry,
    Params,
    SpeedEntry,
    TrialEntry,
)
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.training.job import Job, TrainingRows
from gele_ray.training.pruning import curve_of, floor_under, stored_result


class Cell:
    """A cell's progress. `waiting` holds the jobs that are ready; `finish` takes their results."""

    def __init__(self, spec: CellSpec, runs: Runs, recorded: list[Params] | None = None) -> None:
        self.spec, self.runs, sampler = spec, runs, spec.budget.sampler
        self.suggestions = Suggestions(
            spec.space,
            spec.with_params({}).settings(),
            spec.budget.trials,
            spec.budget.batch,
            same=lambda params: spec.search_job(params).run_id,
            recorded=recorded or [],
            seed=spec.key.search,
            in_batches=spec.budget.prune,
            sampler=sampler and seeded(sampler.value, spec.key.search, sampler.key),
        )
        self.trials: dict[str, Params] = {}  # by run id, in order
        self.rungs: list[dict[str, Params]] = []  # the search's runs; the first holds the trials
        self.chosen: Params | None = None
        self.finals: list[str] = []
        self.refits: list[Job] = []  # for each final run, the same with the validation rows too
        self.wants_refits = False
        self.results: dict[str, Run] = {}
        self.failures: list[Run] = []
        self.waiting: dict[str, Job] = {}
        self.dropped: DropEntry | None = None
        self.speed: SpeedEntry | None = None
        self._latest: tuple[str, ...] = ()  # the last batch of runs, on which the next one rests
        self._told = 0
        self._passed_rung = -1
        self._advance()

    @property
    def seeds_done(self) -> int:
        """Counts the seeds, from the first on, that have their final run."""
        return len(list(takewhile(self.results.__contains__, self.finals)))

    @property
    def complete(self) -> bool:
        return self.seeds_done == self.spec.seeds

    @property
    def is_held(self) -> bool:
        """Whether it stands at the end of a rung, until it is promoted or dropped."""
        is_idle = not (self.waiting or self.failures or self.dropped)
        return self.spec.competes and is_idle and self._passed_rung < len(self.rungs)

    @property
    def rows_left(self) -> list[int]:
        """The training rows of each run that may be left. Later trials may be stored already."""
        if self.failures or self.dropped:
            return [job.rows.count(job.splits) for job in self.waiting.values()]
        spec, splits = self.spec, self.spec.corpus.splits
        counts = runs_by_rung(self.suggestions.budget, len(spec.rungs), spec.competes)
        search = [
            spec.rows_at(n).count(splits) for n, count in enumerate(counts) for _ in range(count)
        ]
        planned = [*search, *repeat(spec.final_rows, self.final_runs)]
        refitted = len(self.results.keys() & {job.run_id for job in self.refits})
        refits = (1 if spec.deterministic else spec.seeds) - refitted if self.wants_refits else 0
        with_validation = splits["train"].rows + splits["validation"].rows
        return [*planned[len(self.results) - refitted :], *repeat(with_validation, refits)]

    @property
    def runs_left(self) -> int:
        return len(self.rows_left)

    @property
    def final_runs(self) -> int:
        """The number of distinct final runs. A deterministic model needs one for all its seeds."""
        return len(set(self.finals)) or (1 if self.spec.deterministic else self.spec.seeds)

    @property
    def width(self) -> int:
        """How many workers it can keep busy: now, or once the current batch of trials ends."""
        searching = self.waiting and self.chosen is None
        next_batch = min(self.spec.budget.batch, self.runs_left) if searching else 0
        return max(len(self.waiting), next_batch)

    def score_at(self, rung: int) -> float | None:
        """The best validation score of a rung, counted from 1, once all its runs have ended."""
        if rung > len(self.rungs) or not self.results.keys() >= self.rungs[rung - 1].keys():
            return None
        return max(self.results[run_id].validation_score for run_id in self.rungs[rung - 1])

    def promote(self) -> None:
        self._passed_rung = len(self.rungs)
        self._advance()

    def drop(self, score: float) -> None:
        self.dropped = DropEntry(len(self.rungs), score if math.isfinite(score) else None)

    def refit(self) -> None:
        """Trains its final runs once more with the validation rows, if it is a row that can be."""
        if self.spec.can_refit and not self.wants_refits:
            self.wants_refits = True
            self._offer_refits()

    def waits_for(self, job: Job) -> bool:
        return job.run_id in self.waiting and self.waiting[job.run_id].stop == job.stop

    def finish(self, job: Job, run: Run) -> bool:
        """Records a job's result. Returns whether other jobs have become ready."""
        del self.waiting[job.run_id]
        if run.status == "failed":
            self.failures.append(run)
        else:
            self.results[job.run_id] = run
        ready = len(self.waiting)
        self._advance()
        return len(self.waiting) > ready

    def final_results(self) -> list[Run]:
        return [self.results[run_id] for run_id in self.finals if run_id in self.results]

    def refit_results(self) -> list[Run]:
        """Those of its seeds, from the first on, that have one."""
        stored = takewhile(self.results.__contains__, (job.run_id for job in self.refits))
        return [self.results[run_id] for run_id in stored]

    def params_of(self, run_id: str) -> Params:
        return ChainMap(self.trials, *self.rungs).get(run_id, self.chosen or {})

    def rows_of(self, run_id: str) -> int:
        """Counts the rows that one of its runs trains on."""
        rungs = enumerate(self.rungs or [self.trials])
        found = (self.spec.rows_at(number) for number, runs in rungs if run_id in runs)
        return next(found, self.spec.rows).count(self.spec.corpus.splits)

    def entry(self) -> CellEntry:
        """This cell's entry in the study's index."""
        numbers = {run_id: n for n, run_id in enumerate(self.trials)}
        promoted = [run_id for runs in self.rungs for run_id in runs if run_id not in self.trials]
        sampler, scheduler = self.spec.budget.sampler, self.spec.scheduler
        return CellEntry(
            **self.spec.key._asdict(),
            format=FORMAT,
            outcome="dropped" if self.dropped else "finished" if self.complete else "paused",
            search_key=self.spec.search_key(),
            budget=self.spec.budget_entry,
            enumerated=bool(self.trials) and self.suggestions.enumerated,
            trials=list(map(self._trial_entry, self.trials)),
            tpe_trials=self.suggestions.tpe_trials,
            sampler=sampler.name if sampler else None,
            scheduler=scheduler.name if scheduler else None,
            chosen=self.chosen,
            finals=list(map(self._stored_id, self.finals)),
            failures=[FailureEntry(run.path, numbers.get(run.run_id)) for run in self.failures],
            speed=self.speed,
            rungs=list(self.spec.rungs[: max(len(self.rungs), 1 if self.trials else 0)]),
            promoted=list(map(self._trial_entry, promoted)),
            dropped=self.dropped,
            refits=[run.run_id for run in self.refit_results()],
            confirmation=self.spec.confirmation,
        )

    def _stored_id(self, run_id: str) -> str:
        return self.results[run_id].run_id if run_id in self.results else run_id

    def _trial_entry(self, run_id: str) -> TrialEntry:
        pruned = None
        if (run := self.results.get(run_id)) and run.status == "pruned":
            pruned = {"path": run.path, "status": run.status, "scores": run.scores}
        return TrialEntry(self._stored_id(run_id), self.params_of(run_id), pruned)

    def _advance(self) -> None:
        while self.chosen is None and not (self.waiting or self.failures or self.is_held):
            jobs = self._next_jobs()
            for job in jobs:
                if run := stored_result(self.runs, job):
                    self.results[job.run_id] = run
                else:
                    self.waiting[job.run_id] = replace(job, needs=self._latest)
            self._latest = tuple(job.run_id for job in jobs) or self._latest
        self._offer_refits()

    def _offer_refits(self) -> None:
        failed = {run.run_id for run in self.failures}
        for job in self.refits if self.wants_refits else ():
            has_ended = job.run_id in self.results or job.run_id in failed
            if not has_ended and self.results.keys() >= set(job.needs):
                self.waiting[job.run_id] = job

    def _next_jobs(self) -> list[Job]:
        if not self.rungs and (jobs := self._next_trials()):
            return jobs
        if not self.rungs and self.trials:
            self.rungs.append(self.trials)
            return []
        best, rung = self._best_settings(), len(self.rungs)
        if rung >= len(self.spec.rungs) or not (self.spec.competes or len(best) > 1):
            return self._final_jobs(best[0])
        jobs = [
            self.spec.search_job(params, number, rung=rung) for number, params in enumerate(best)
        ]
        self.rungs.append({job.run_id: params for job, params in zip(jobs, best, strict=True)})
        return jobs

    def _next_trials(self) -> list[Job]:
        # In the order asked, not the order finished, so that the number of workers cannot matter.
        for run_id in list(self.trials)[self._told :]:
            self.suggestions.tell(self.trials[run_id], self.results[run_id].validation_score)
        self._told = len(self.trials)

        jobs, earlier = [], self.trials if self.spec.budget.prune else ()
        curves = [curve_of(self.runs, self.results[run_id]) for run_id in earlier]
        stop = self.spec.trials_rule(floor_under(curves, metric_of(self.spec.metric).when_diverged))
        for params in self.suggestions.ask():
            jobs.append(self.spec.search_job(params, len(self.trials), stop))
            self.trials[jobs[-1].run_id] = params
        return jobs

    def _best_settings(self) -> list[Params]:
        """Those that the last rung promotes, the best first; with no search, the written ones."""

        def merit(run_id: str) -> tuple[bool, float]:
            run = self.results[run_id]
            # A scheduler may stop its best trials too, as ASHA does at its `max_t`.
            was_stopped = run.status == "pruned" and self.spec.scheduler is not None
            return run.status == "done" or was_stopped, run.validation_score

        ranked = sorted(self.rungs[-1] if self.rungs else (), key=merit, reverse=True)
        return list(map(self.params_of, ranked[: promoted_count(len(ranked))])) or [{}]

    def _final_jobs(self, chosen: Params) -> list[Job]:
        jobs = [self.spec.final_job(chosen, n + 1) for n in range(self.spec.seeds)]
        finals = self._without_repeats(jobs) if self.spec.deterministic else jobs
        self.chosen, self.finals = chosen, [job.run_id for job in finals]
        for job, final in zip(jobs, self.finals, strict=True) if self.spec.can_refit else ():
            self.refits.append(refit := _refit(jobs[0] if self.spec.deterministic else job, final))
            if run := stored_result(self.runs, refit):
                self.results[refit.run_id] = run
        return finals

    def _without_repeats(self, jobs: list[Job]) -> list[Job]:
        """Reuses the first seed's run for every seed that has no stored run of its own."""
        stored = [stored_result(self.runs, job) for job in jobs]
        chosen = [job if run else jobs[0] for job, run in zip(jobs, stored, strict=True)]
        saved = [run for run in stored if run and WEIGHTS in run.files]
        settled = not stored[0] or not stored[0].scores or "weights_error" in stored[0].details
        if self.spec.keep_weights == "all" and not saved and not settled:
            chosen[-1] = jobs[-1]  # the only way left to get its weights
        return chosen


def _refit(job: Job, final: str) -> Job:
    """Returns the job that repeats a final run with validation, where its score means nothing."""
    rows, title = TrainingRows(("train", "validation")), f"{job.title}, with validation"
    return replace(
        job, rows=rows, out_of_fold=False, needs=(final,), title=title, keep_weights=False
    )
