"""A cell is one model on one dataset: a search, then final runs. Stored runs are reused."""

from gele_ray.search.cell_spec import CellSpec
from gele_ray.search.suggestions import Suggestions
from gele_ray.store.folder import FORMAT
from gele_ray.store.index import (
    BudgetEntry,
    CellEntry,
    FailureEntry,
    Params,
    SpeedEntry,
    TrialEntry,
)
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.training.job import Job
from gele_ray.training.pruning import curve_of, floor_under, stored_result


class Cell:
    """A cell's progress. `waiting` holds the jobs that are ready; `finish` takes their results."""

    def __init__(self, spec: CellSpec, runs: Runs, recorded: list[Params] | None = None) -> None:
        self.spec, self.runs = spec, runs
        self.suggestions = Suggestions(
            spec.space,
            spec.with_params({}).settings(),
            spec.budget.trials,
            spec.budget.batch,
            same=lambda params: spec.search_job(params).run_id,
            recorded=recorded or [],
            seed=spec.key.search,
            in_batches=spec.budget.prune,
        )
        self.trials: dict[str, Params] = {}  # by run id, in order
        self.chosen: Params | None = None
        self.finals: list[str] = []
        self.results: dict[str, Run] = {}
        self.failures: list[Run] = []
        self.waiting: dict[str, Job] = {}
        self.speed: SpeedEntry | None = None
        self._told = 0
        self._advance()

    @property
    def complete(self) -> bool:
        return self.chosen is not None and not self.waiting and not self.failures

    @property
    def runs_left(self) -> int:
        """An upper bound on the runs left: trials not yet suggested may be stored already."""
        if self.failures:
            return len(self.waiting)
        return self.suggestions.budget + self.final_runs - len(self.results)

    @property
    def final_runs(self) -> int:
        """The number of distinct final runs. A deterministic model needs one for all its seeds."""
        return len(set(self.finals)) or (1 if self.spec.deterministic else self.spec.budget.seeds)

    @property
    def width(self) -> int:
        """How many workers it can keep busy: now, or once the current batch of trials ends."""
        searching = self.waiting and self.chosen is None
        next_batch = min(self.spec.budget.batch, self.runs_left) if searching else 0
        return max(len(self.waiting), next_batch)

    def finish(self, job: Job, run: Run) -> list[Job]:
        """Records a job's result, and returns the jobs that become ready."""
        del self.waiting[job.run_id]
        if run.status == "failed":
            self.failures.append(run)
        else:
            self.results[job.run_id] = run
        if self.waiting:
            return []
        self._advance()
        return list(self.waiting.values())

    def final_results(self) -> list[Run]:
        return [self.results[run_id] for run_id in self.finals if run_id in self.results]

    def params_of(self, run_id: str) -> Params:
        return self.trials.get(run_id, self.chosen or {})

    def entry(self) -> CellEntry:
        """This cell's entry in the study's index."""
        numbers, budget = {run_id: n for n, run_id in enumerate(self.trials)}, self.spec.budget
        return CellEntry(
            **self.spec.key._asdict(),
            format=FORMAT,
            outcome="finished" if self.complete else "paused",
            search_key=self.spec.search_key(),
            budget=BudgetEntry(budget.trials if self.spec.space else 0, budget.seeds),
            enumerated=bool(self.trials) and self.suggestions.enumerated,
            trials=list(map(self._trial_entry, self.trials)),
            tpe_trials=self.suggestions.tpe_trials,
            chosen=self.chosen,
            finals=list(map(self._stored_id, self.finals)),
            failures=[FailureEntry(run.path, numbers.get(run.run_id)) for run in self.failures],
            speed=self.speed,
        )

    def _stored_id(self, run_id: str) -> str:
        return self.results[run_id].run_id if run_id in self.results else run_id

    def _trial_entry(self, run_id: str) -> TrialEntry:
        pruned = None
        if (run := self.results.get(run_id)) and run.status == "pruned":
            pruned = {"path": run.path, "status": run.status, "scores": run.scores}
        return TrialEntry(self._stored_id(run_id), self.trials[run_id], pruned)

    def _advance(self) -> None:
        while self.chosen is None and not self.waiting and not self.failures:
            for job in self._next_jobs():
                if run := stored_result(self.runs, job):
                    self.results[job.run_id] = run
                else:
                    self.waiting[job.run_id] = job

    def _next_jobs(self) -> list[Job]:
        # In the order asked, not the order finished, so that the number of workers cannot matter.
        for run_id in list(self.trials)[self._told :]:
            self.suggestions.tell(self.trials[run_id], self.results[run_id].validation_score)
        self._told = len(self.trials)

        jobs, earlier = [], self.trials if self.spec.budget.prune else ()
        floor = floor_under([curve_of(self.runs, self.results[run_id]) for run_id in earlier])
        for params in self.suggestions.ask():
            jobs.append(self.spec.search_job(params, len(self.trials), floor))
            self.trials[jobs[-1].run_id] = params
        if jobs:
            return jobs

        def merit(run_id: str) -> tuple[bool, float]:
            return self.results[run_id].status == "done", self.results[run_id].validation_score

        self.chosen = self.trials[max(self.trials, key=merit)] if self.trials else {}
        jobs = [self.spec.final_job(self.chosen, n + 1) for n in range(self.spec.budget.seeds)]
        if self.spec.deterministic:
            jobs = self._without_repeats(jobs)
        self.finals = [job.run_id for job in jobs]
        return jobs

    def _without_repeats(self, jobs: list[Job]) -> list[Job]:
        """Reuses the first seed's run for every seed that has no stored run of its own."""
        stored = [stored_result(self.runs, job) for job in jobs]
        chosen = [job if run else jobs[0] for job, run in zip(jobs, stored, strict=True)]
        saved = [run for run in stored if run and WEIGHTS in run.files]
        settled = not stored[0] or not stored[0].scores or "weights_error" in stored[0].details
        if self.spec.keep_weights == "all" and not saved and not settled:
            chosen[-1] = jobs[-1]  # the only way left to get its weights
        return chosen
