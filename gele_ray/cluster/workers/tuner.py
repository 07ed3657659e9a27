"""Ray Tune's side of a pool: the searcher that turns the backlog's jobs into trials."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from gele_ray.cluster import internals
from gele_ray.cluster.metrics import Metrics
from gele_ray.cluster.workers.callbacks import Callbacks
from gele_ray.cluster.workers.job_queue import Event
from gele_ray.cluster.workers.pool import Pool, QueueLostError
from gele_ray.cluster.workers.proxy import Proxy
from gele_ray.cluster.workers.schedulers import CellScheduler, trial_config
from gele_ray.common.errors import InputError, SweepError
from gele_ray.common.terminal import printable
from gele_ray.common.time_limit import TimeIsUp
from gele_ray.schedule.executor import Backlog, Monitor
from gele_ray.study.plugins import SCORE
from gele_ray.training.feature_files import FeatureFiles
from gele_ray.training.job import Job
from gele_ray.training.pruning import stored_result

POLL_SECONDS = 0.5


class CellSearcher(Searcher):
    """Offers Tune each cell's suggestions and then its seeds."""

    def __init__(self, backlog: Backlog, pool: Pool, monitor: Monitor, metrics: Metrics) -> None:
        super().__init__(metric=SCORE, mode="max")
        self.backlog, self.pool, self.features = backlog, pool, FeatureFiles()
        self.runs, self.monitor, self.metrics = backlog.schedule.runs, monitor, metrics
        self.running: dict[str, Job] = {}  # by Tune's trial id
        self.idle: list[str] = []
        self.schedulers: dict[str | None, CellScheduler] = {}  # by the search's key
        self.error: Exception | None = None
        self.most_trials, self.polled = 0, -float("inf")

    def suggest(self, trial_id: str) -> Any:
        if not self.backlog.unfinished or self.error:
            return Searcher.FINISHED
        if len(self.running) + len(self.idle) >= self.most_trials:
            return None
        if (taken := self.backlog.take()) is None:
            # Tune would stop an actor that has nothing to do, and a new one takes seconds to start.
            # So while a batch finishes, it holds a trial without a job.
            self.idle.append(trial_id)
            return {"idle": True}
        job, cell = taken
        with self.ending_on_errors():
            packed = cloudpickle.dumps(replace(job, features=self.features.of(job)))
            search, scheduler = job.stop.scheduled_in, cell.spec.scheduler
            if search and scheduler and search not in self.schedulers:
                self.schedulers[search] = CellScheduler(scheduler.value, cell)
            self.pool.queue.post.remote(trial_id, packed, printable(job.title))
            self.running[trial_id] = job
            return trial_config(job, cell)
        return Searcher.FINISHED

    def name_of(self, trial: Trial) -> str:
        job = self.running.get(trial.trial_id)
        return printable(job.title) if job else "idle"

    def on_trial_result(self, trial_id: str, result: Event) -> None:
        if "share" in result:
            self.monitor.advanced(self.running[trial_id], result["share"], result["texts"])

    def on_trial_complete(
        self, trial_id: str, result: Event | None = None, error: bool = False
    ) -> None:
        job = self.running.pop(trial_id, None)
        with self.ending_on_errors():
            if error or result is None or "lost" in result:
                raise QueueLostError
            if job and not self.error:
                self._finish(job, result)

    def _finish(self, job: Job, result: Event) -> None:
        if "refusal" in result:
            raise InputError(result["refusal"])
        if "fault" in result:
            raise SweepError(f"{job.title} could not be trained and stored. {result['fault']}")
        run = stored_result(self.runs, job) or self.runs.attempt(result["path"])
        self.backlog.finish(job, run)
        self.monitor.finished(job, run, result["texts"])
        self.pool.broken.clear()
        self._end_idle(len(self.backlog.ready) - 1 if self.backlog.unfinished else len(self.idle))

    def poll(self) -> None:
        """Fits the pool and the number of trials to the work, and refreshes the progress."""
        if self.error or time.monotonic() - self.polled < POLL_SECONDS:
            return
        with self.ending_on_errors():
            self.backlog.schedule.scope.limit.check()
            pool, width = self.pool, self.backlog.width
            pool.fit_to(width)
            # One more than there are workers, so that one who finishes finds its next job waiting.
            self.most_trials = pool.wanted + (width > pool.wanted)
            spare = len(self.running) + len(self.idle) - self.most_trials
            self._end_idle(max(spare, len(self.backlog.ready)))
            at_work = [
                (self.running[w.trial], w.name) for w in pool.workers if w.trial in self.running
            ]
            self.metrics.show(self.monitor.refresh(at_work, len(pool.workers), pool.wanted))
        self.polled = time.monotonic()

    def _end_idle(self, trials: int) -> None:
        for _ in range(min(trials, len(self.idle))):
            self.pool.queue.report.remote(self.idle.pop(), {"done": True})

    @contextmanager
    def ending_on_errors(self) -> Iterator[None]:
        """Records an error and closes the pool. Raising through Tune would leave trials running."""
        try:
            yield
        except (InputError, SweepError, OSError, TimeIsUp) as error:
            self.error = self.error or error
            self.pool.close()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher to restore from, which a sweep never does

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Hooks(tune.Callback):
    """Polls the searcher, and passes the trials that have a job on to the study's scheduler and
    callbacks."""

    def __init__(self, searcher: CellSearcher, callbacks: Callbacks) -> None:
        self.searcher, self.callbacks = searcher, callbacks
        self.scheduled: dict[Trial, CellScheduler] = {}  # until it stops them, or they end

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.searcher.poll()
        internals.drop_finished(trials)
        self.callbacks.call("on_step_begin")

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.callbacks.steps += 1
        self.callbacks.call("on_step_end")

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        if (job := self.searcher.running.get(trial.trial_id)) and not self.searcher.error:
            with self.searcher.ending_on_errors():
                self.callbacks.start(trial)
                if scheduler := self.searcher.schedulers.get(job.stop.scheduled_in):
                    scheduler.start(job, trial)
                    self.scheduled[trial] = scheduler

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Event, **info: Any
    ) -> None:
        if not result.pop("is_check") or self.searcher.error:
            return
        del result["texts"]
        with self.searcher.ending_on_errors():
            if scheduler := self.scheduled.get(trial):
                if stop := scheduler.stops(trial, result):
                    self.scheduled.pop(trial).end(trial)
                check = result["training_iteration"]
                self.searcher.pool.queue.judge.remote(trial.trial_id, check, stop)
        self.callbacks.call("on_trial_result", trial=trial, result=result)

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        with self.searcher.ending_on_errors():
            if scheduler := self.scheduled.pop(trial, None):
                scheduler.end(trial)
            self.callbacks.end(trial, failed=trial.last_result.get("status", "failed") == "failed")
        if not (self.callbacks.callbacks or self.searcher.schedulers):  # which may read it later
            internals.forget_trial(trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        with self.searcher.ending_on_errors():
            self.callbacks.end(trial, failed=True)

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_tuner(searcher: CellSearcher, callbacks: Callbacks) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # a lost trial is reported here
    searcher.poll()
    proxy = tune.with_parameters(Proxy, queue=searcher.pool.queue)
    tune.Tuner(
        tune.with_resources(proxy, {"CPU": 0, **internals.ON_THE_HEAD}),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: searcher.name_of(trial),  # Tune would copy a method
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name=searcher.pool.study,
            storage_path=str(searcher.pool.scratch),
            verbose=0,
            callbacks=[_Hooks(searcher, callbacks)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    if searcher.error:
        raise searcher.error
