"""Trains one job and commits what came of it, good or bad."""

import json
import platform
import time
import traceback
from bdb import BdbQuit
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from typing import Any

import pyarrow as pa

from gele_ray import __version__
from gele_ray.common.errors import StorageError
from gele_ray.common.hardware import Hardware
from gele_ray.models import saved
from gele_ray.models.contract import TrainingSet
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.files import to_parquet
from gele_ray.store.runs import EPOCHS, MODEL, PREDICTIONS, WEIGHTS, Run, Runs, Status
from gele_ray.training.checkpoints import Checkpoints
from gele_ray.training.job import Job
from gele_ray.training.loop import DivergedError, Loop, Report
from gele_ray.training.pruning import scores_at, stored_result
from gele_ray.training.scoring import OpenSplit, Scores, predict_splits

_LIBRARIES = "nltk numpy optuna pyarrow ray scikit-learn spacy torch transformers"


def execute(job: Job, runs: Runs, hardware: Hardware, report: Report) -> Run:
    if found := stored_result(runs, job):  # by another sweep, or a worker that then died
        return found
    hardware.has_usable_gpu()  # its refusal ends the sweep, and is not held against this run
    started = time.monotonic()
    checkpoints = Checkpoints(runs.folder, job.run_id)
    files: dict[str, bytes] = {}
    try:
        run = _train(job, hardware, checkpoints, report, files)
    except StorageError:
        raise
    except BdbQuit:  # the user has left the debugger, which is no fault of the run
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:  # a user's model may call sys.exit
        failed = blank_run(job, "failed", hardware.cause_of(error))
        run = replace(failed, details={"trace": traceback.format_exc()})
    seconds = run.seconds + time.monotonic() - started
    run = runs.commit(replace(run, seconds=seconds, threads=hardware.threads), files)
    if run.status != "failed":
        checkpoints.clear()
    return (stored_result(runs, job) if job.floor else None) or run


def blank_run(job: Job, status: Status, cause: str | None = None) -> Run:
    return Run(
        run_id=job.run_id,
        status=status,
        cause=cause,
        stage=job.stage,
        seed=job.seed,
        metric=job.metric,
        family=job.model.family,
        classes=list(job.splits["train"].labels),
        settings=job.model.settings(),
        data={name: split.fingerprint for name, split in job.splits.items()},
        versions=_versions(),
    )


@cache
def _versions() -> dict[str, str]:
    versions = {"gele-ray": __version__, "python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _train(
    job: Job, hardware: Hardware, checkpoints: Checkpoints, report: Report, files: dict[str, bytes]
) -> Run:
    splits = {name: OpenSplit.of(job, name) for name in job.splits}
    details: dict[str, Any] = {"feature_seconds": sum(s.feature_seconds for s in splits.values())}
    train, validation = splits.pop("train"), splits["validation"]
    training_set = TrainingSet(train.features, train.labels, job.task)
    if job.model.train_rows_limit:
        training_set = training_set.sampled(job.model.train_rows_limit, job.seed)
    learner = job.model.start(training_set, job.seed, hardware)

    def validate() -> dict[str, float]:
        scores = validation.evaluate(learner, job.metric)
        named = {name: scores[name] for name in job.task.metrics}
        return {f"validation_{k}": v for k, v in {**named, "score": scores[job.metric]}.items()}

    final_scores: dict[str, Scores] = {}

    def predict() -> None:
        task = validation.with_thresholds(learner, job.metric)
        details.update({"thresholds": task.thresholds} if task.thresholds else {})
        scores, files[PREDICTIONS] = predict_splits(splits.values(), learner, task, job.metric)
        final_scores.update(scores)

    final = job.stage == "final"
    schedule = job.model.schedule()
    loop = Loop(
        learner,
        schedule,
        len(training_set.labels),
        job.seed,
        validate,
        checkpoints,
        report,
        predict if final else None,
        job.floor,
    )
    try:
        loop.run()
    except DivergedError as diverged:
        files.pop(PREDICTIONS, None)
        return replace(blank_run(job, "diverged", str(diverged)), device=learner.device)
    finally:
        if loop.checks:
            files[EPOCHS] = to_parquet(pa.Table.from_pylist(loop.checks))

    best = loop.checks[loop.best]
    details.update(learner.details())
    if final and job.keep_weights:
        weights = loop.copied(learner.weights)
        if obstacle := saved.export_obstacle(job.model):
            details["weights_error"] = obstacle
        elif error := loop.saving_error:
            details["weights_error"] = hardware.cause_of(error)
            details["trace"] = "".join(traceback.format_exception(error))
        else:
            files[WEIGHTS] = to_safetensors(weights)
            files[MODEL] = json.dumps(saved.to_json(job.model), indent=1).encode()
    return replace(
        blank_run(job, "pruned" if loop.pruned else "done"),
        device=learner.device,
        seconds=loop.resumed_seconds,
        best_epoch=best["epoch"],
        scores={**scores_at(best, job.metric), **final_scores},
        details=details,
    )
