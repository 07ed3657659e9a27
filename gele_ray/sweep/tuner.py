"""One Tuner over the cells of a pool. Its trials are proxies; the workers do the training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.search import Searcher

from gele_ray.errors import SweepError
from gele_ray.store.runs import DamagedError, Runs
from gele_ray.sweep.backlog import Backlog
from gele_ray.sweep.cell import Cell
from gele_ray.sweep.cluster import on_driver_node
from gele_ray.sweep.mailbox import Event
from gele_ray.sweep.pool import Pool
from gele_ray.sweep.preparation import FeatureFiles
from gele_ray.sweep.progress import Progress
from gele_ray.sweep.proxy import Handover, Proxy
from gele_ray.training.job import Job


class CellSearcher(Searcher):
    """Offers Tune each cell's TPE suggestions and then its seeds."""

    def __init__(
        self, backlog: Backlog, mailbox: Any, features: FeatureFiles, runs: Runs, progress: Progress
    ) -> None:
        super().__init__(metric="validation_score", mode="max")
        self.backlog, self.mailbox, self.features = backlog, mailbox, features
        self.runs, self.progress = runs, progress
        self.running: dict[str, Job] = {}  # by Tune's trial id
        self.idle: list[str] = []

    def suggest(self, trial_id: str) -> Any:
        if self.backlog.finished:
            return Searcher.FINISHED
        taken = self.backlog.take()
        if taken is None:
            # Tune would stop a proxy that has nothing to do, and a new one takes seconds to start.
            # So while a batch finishes, it holds a ticket without a job.
            self.idle.append(trial_id)
            return {"handover": Handover(self.mailbox, trial_id, None)}
        job, cell = taken
        self.running[trial_id] = job
        packed = cloudpickle.dumps(replace(job, features=self.features.of(job)))
        return {
            "dataset": cell.spec.dataset,
            "model": cell.spec.name,
            "stage": job.stage,
            "seed": job.seed,
            "params": cell.params_of(job.run_id),
            "handover": Handover(self.mailbox, trial_id, packed),
        }

    def on_trial_result(self, trial_id: str, result: Event) -> None:
        if "share" in result:
            self.progress.advanced(self.running[trial_id], result["share"])

    def on_trial_complete(
        self, trial_id: str, result: Event | None = None, error: bool = False
    ) -> None:
        if error or result is None:
            raise SweepError("Ray Tune lost a trial's proxy, or the hand-over to the workers.")
        job = self.running.pop(trial_id, None)
        if job is None:
            return
        if "fault" in result:
            raise SweepError(f"{job.title} could not be trained and stored: {result['fault']}")
        try:
            run = self.runs.find(job.run_id) or self.runs.attempt(result["path"])
        except DamagedError:
            raise SweepError(
                f"A worker stored {job.title}, but it is not in {self.runs.folder.shown} here. "
                "The results folder must be one that all nodes share."
            ) from None
        self.backlog.finish(run)
        self.progress.finished(job, run)
        for _ in range(len(self.idle) if self.backlog.finished else len(self.backlog.ready) - 1):
            if self.idle:
                self.mailbox.report.remote(self.idle.pop(), {"done": True})

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher to restore from, which a sweep never does."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class Watch(tune.Callback):
    def __init__(self, pool: Pool, progress: Progress) -> None:
        self.pool, self.progress = pool, progress

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self.pool.check()
        self.progress.refresh()

    def __getstate__(self) -> dict[str, Any]:
        return {}


def tune_cells(
    cells: list[Cell], pool: Pool, features: FeatureFiles, runs: Runs, progress: Progress
) -> None:
    searcher = CellSearcher(Backlog(cells), pool.mailbox, features, runs, progress)
    tune.Tuner(
        tune.with_resources(Proxy, {"CPU": 0, **on_driver_node()}),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            num_samples=-1,
            max_concurrent_trials=pool.slots,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(pool.scratch),
            verbose=0,
            callbacks=[Watch(pool, progress)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
