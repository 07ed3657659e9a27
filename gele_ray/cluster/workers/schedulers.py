"""Asks a study's Tune scheduler about its trials. Each cell has a copy of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler

from gele_ray.cluster.workers.job_queue import Event
from gele_ray.common.errors import InputError, unknown
from gele_ray.schedule.cell import Cell
from gele_ray.study.plugins import SCORE, cannot_pause, mode_of
from gele_ray.training.job import Job


class CellScheduler:
    """One cell's scheduler. Towards it, this stands for Tune's controller, with that cell's trials.

    Tune itself would end a stopped trial at once, before its worker had stored the run.
    """

    def __init__(self, scheduler: TrialScheduler, cell: Cell) -> None:
        self.scheduler: Any = deepcopy(scheduler)
        self.cell = cell
        self.trials: dict[str, Trial] = {}  # by run id
        self.latest: dict[Trial, Event] = {}  # of the trials that have not ended
        with self._explained():
            self.metric = scheduler.metric or SCORE
            # One at a time, as it turns down a call that gives anything that it has already.
            self.scheduler.set_search_properties(None if scheduler.metric else SCORE, None)
            self.scheduler.set_search_properties(None, mode_of(self.metric))

    def get_trials(self) -> list[Trial]:
        return list(self.trials.values())

    def get_live_trials(self) -> set[Trial]:
        return set(self.latest)

    def start(self, job: Job, trial: Trial) -> None:
        """Adds a trial. Before that, the scheduler hears the curves of the cell's stored ones."""
        cell = self.cell
        for run_id, params in cell.trials.items():
            if run_id in cell.results and run_id not in self.trials:
                config = trial_config(cell.spec.search_job(params), cell)
                stored = Trial("stored", config=config, stub=True)
                stored.set_status(Trial.RUNNING)  # for a pending one, a scheduler may pause others
                self._add(run_id, stored)
                for number, check in enumerate(cell.runs.checks(cell.results[run_id]), 1):
                    clocks = {"training_iteration": number, "time_total_s": check["train_seconds"]}
                    if self.stops(stored, check | clocks):
                        break
                self.end(stored)
                stored.set_status(Trial.TERMINATED)
        self._add(job.run_id, trial)

    def stops(self, trial: Trial, result: Event) -> bool:
        if self.metric not in result:
            scores = [name for name in result if name.startswith("validation_")]
            raise unknown("metric", self.metric, scores, "the scheduler")
        self.latest[trial] = result
        with self._explained():
            decision = self.scheduler.on_trial_result(self, trial, result)
        if decision == TrialScheduler.PAUSE:
            raise cannot_pause(self.scheduler)
        return bool(decision == TrialScheduler.STOP)

    def end(self, trial: Trial) -> None:
        with self._explained():
            if latest := self.latest.pop(trial):
                self.scheduler.on_trial_complete(self, trial, latest)
            else:
                self.scheduler.on_trial_error(self, trial)

    def _add(self, run_id: str, trial: Trial) -> None:
        self.trials[run_id], self.latest[trial] = trial, {}
        with self._explained():
            self.scheduler.on_trial_add(self, trial)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            name = type(self.scheduler).__name__
            raise InputError(f"The scheduler {name} raised {error!r}.") from None


def trial_config(job: Job, cell: Cell) -> dict[str, Any]:
    """A trial's config: which run it is, and every setting that its model uses."""
    stage = "refit" if "validation" in job.rows.splits else job.stage
    about = {**cell.spec.key._asdict(), "stage": stage, "seed": job.seed, "run_id": job.run_id}
    unused = job.model.unused_settings()
    return about | {
        f"setting_{name}" if name in about else name: value
        for name, value in job.model.settings().items()
        if name not in unused
    }
