"""Trains one job and commits what came of it, good or bad."""

import json
import platform
import signal
import sys
import threading
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib import metadata
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import pyarrow as pa

from gele_ray import __version__
from gele_ray.common.cache import root as cache_root
from gele_ray.common.errors import StorageError
from gele_ray.common.hardware import Hardware, processor_name
from gele_ray.data.corpus import Split
from gele_ray.data.dataset import UNLABELLED
from gele_ray.features.cache import open_features
from gele_ray.features.featurizer import Features
from gele_ray.models import saved
from gele_ray.models.contract import HasOwnLoop, OwnLoopLearner
from gele_ray.models.source.definitions import is_installed
from gele_ray.models.training_set import TrainingSet
from gele_ray.store.arrays import to_safetensors
from gele_ray.store.files import to_parquet
from gele_ray.store.runs import EPOCHS, MODEL, PREDICTIONS, WEIGHTS, Run, Runs, Status
from gele_ray.task.tasks import Scores
from gele_ray.training.checkpoints import Checkpoints
from gele_ray.training.job import Job
from gele_ray.training.loop import DivergedError, Loop, OwnLoop, Report, Training
from gele_ray.training.out_of_fold import OUT_OF_FOLD, inner_folds, out_of_fold_scores
from gele_ray.training.pruning import scores_at, stored_result, with_its_stop
from gele_ray.training.scoring import WARM_SPLITS, FinalPredictions, Metrics, SplitLabels
from gele_ray.training.self_training import with_own_labels

_LIBRARIES = "nltk numpy optuna pyarrow ray scikit-learn spacy torch transformers"


def execute(job: Job, runs: Runs, hardware: Hardware, report: Report) -> Run:
    if found := stored_result(runs, job):  # by another sweep, or a worker that then died
        return found
    hardware.has_usable_gpu()  # its refusal ends the sweep, and is not held against this run
    started = time.monotonic()
    checkpoints = Checkpoints(runs.folder, job.run_id, job.checkpoint_seconds)
    files: dict[str, bytes] = {}
    try:
        with _interrupts_kept(), ExitStack() as at_end:
            run = _train(job, hardware, checkpoints, report, files, at_end)
    except StorageError:
        raise
    except (Exception, SystemExit) as error:  # a user's model may call sys.exit
        if _has_left_the_debugger(error):  # which is no fault of the run
            raise KeyboardInterrupt from None
        failed = blank_run(job, "failed", hardware.cause_of(error) + _users_line(job, error))
        run = replace(failed, details={"trace": traceback.format_exc()})
    pa.default_memory_pool().release_unused()  # or an idle worker would keep its largest run's
    run = with_its_stop(run, job)
    seconds = run.seconds + time.monotonic() - started
    run = runs.commit(replace(run, seconds=seconds, threads=hardware.threads), files)
    if run.status != "failed":
        checkpoints.clear()
    return (stored_result(runs, job) if job.stop.floor else None) or run


@contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Raises again a Ctrl-C that a model has caught. scikit-learn's `MLPClassifier` does that, and
    returns half-trained."""
    interrupts: list[KeyboardInterrupt] = []

    def noting(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main_thread else ()
    handlers: dict[int, Any] = {n: h for n in numbers if callable(h := signal.getsignal(n))}
    try:
        for number in handlers:
            signal.signal(number, noting)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if interrupts:
            raise interrupts[0]


def _users_line(job: Job, error: BaseException) -> str:
    """Says where in a training function the error arose, as the traceback is only logged."""
    frames = traceback.extract_tb(error.__traceback__) if isinstance(job.model, HasOwnLoop) else []
    own = [frame for frame in frames if not is_installed(frame.filename)]
    return (
        f" ({Path(own[-1].filename).name}, line {own[-1].lineno}, in {own[-1].name})" if own else ""
    )


def _has_left_the_debugger(error: BaseException) -> bool:
    """From Python 3.14 on, pdb's `quit` calls sys.exit."""
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    from_pdb = isinstance(error, SystemExit) and frame.f_globals.get("__name__") == "pdb"
    return from_pdb or isinstance(error, BdbQuit)


def blank_run(job: Job, status: Status, cause: str | None = None) -> Run:
    row = {"family": job.model.family, "settings": job.model.settings()}
    about = {"run_id": job.run_id, "stage": job.stage, "seed": job.seed, "metric": str(job.metric)}
    return new_run(job.splits, status=status, cause=cause, **about, **row)


def new_run(splits: Mapping[str, Split], **fields: Any) -> Run:
    """Returns the record of a run on these splits, made in this process."""
    data = {name: split.fingerprint for name, split in splits.items()}
    return Run(classes=list(splits["train"].labels), data=data, versions=_versions(), **fields)


@cache
def _versions() -> dict[str, str]:
    versions = {"gele-ray": __version__, "python": platform.python_version()}
    versions["processor"] = processor_name()
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@lru_cache(maxsize=WARM_SPLITS)
def _opened(root: Path, index: str) -> tuple[Features, float]:
    """A split's features, and the time that they took when they were first computed."""
    features = open_features(index)
    return features, features.seconds()


def _train(
    job: Job,
    hardware: Hardware,
    checkpoints: Checkpoints,
    report: Report,
    files: dict[str, bytes],
    at_end: ExitStack,
) -> Run:
    features = {name: _opened(cache_root(), names[0]) for name, names in job.features.items()}
    splits = {
        name: SplitLabels.of(split, job.splits["train"]) for name, split in job.splits.items()
    }
    details: dict[str, Any] = {"feature_seconds": sum(seconds for _, seconds in features.values())}
    parts = [(features[name][0], splits[name].labels) for name in job.rows.splits]
    training_set = TrainingSet.joined(parts, job.task)
    if job.folded:
        known = (job.task.known(labels)[0] for _, labels in parts)
        folds = [inner_folds(split)[rows] for split, rows in zip(job.folded, known, strict=True)]
        training_set = replace(training_set, folds=np.concatenate(folds))
    if job.rows.limit:
        training_set = training_set.sampled(job.rows.limit, job.seed)
    adapts_by = job.adaptation and job.adaptation.method
    if adapts_by == "self-training":
        texts = features[UNLABELLED][0]
        training_set = with_own_labels(job.model, training_set, texts, job.seed, hardware)
    learner = job.model.start(training_set, job.seed, hardware)

    def scores_on(split: str) -> Iterator[Scores]:
        for part in learner.probabilities_in_parts(features[split][0]):
            if not np.isfinite(part).all():
                raise DivergedError(f"The class scores on {split} are not finite.")
            yield part

    def validate() -> dict[str, float]:
        answered = splits["validation"].held_out_answers(scores_on("validation"), job.metric)
        scores = splits["validation"].metrics(answered, job.metric)
        named = {name: scores[name] for name in job.task.metrics}
        named["score"] = scores[str(job.metric)]
        return {f"validation_{name}": value for name, value in named.items()}

    final_scores: dict[str, Metrics] = {}

    def predict() -> None:
        scored = {name: split for name, split in splits.items() if name != "train"}
        found = FinalPredictions.of(scored, scores_on, job.metric, adapts_by == "class-shares")
        details.update(found.details)
        final_scores.update(found.metrics)
        files[PREDICTIONS] = found.content

    final = job.stage == "final"
    schedule = job.model.schedule()
    new_loop: Callable[..., Training] = Loop
    if isinstance(learner, OwnLoopLearner):
        new_loop = partial(OwnLoop, classes=list(job.splits["train"].labels))
        at_end.enter_context(redirect_stdout(sys.stderr))  # what it prints is no result
        at_end.callback(lambda: files.update({f"files/{n}": c for n, c in learner.close().items()}))
    loop = new_loop(
        learner,
        schedule,
        len(training_set.labels),
        job.seed,
        validate,
        checkpoints,
        report,
        predict if final else None,
        job.stop,
    )
    try:
        loop.run()
    except DivergedError as diverged:
        files.pop(PREDICTIONS, None)
        return replace(blank_run(job, "diverged", str(diverged)), device=learner.device)
    finally:
        if loop.checks:
            files[EPOCHS] = to_parquet(pa.Table.from_pylist(loop.checks))

    best = loop.checks[loop.scored]
    details.update(learner.details() | loop.details())
    if job.out_of_fold:
        scores = out_of_fold_scores(job.model, training_set, job.seed, hardware)
        files[OUT_OF_FOLD] = to_safetensors(scores)
    if final and job.keep_weights and not loop.pruned:
        obstacle = saved.export_obstacle(job.model)
        weights = {} if obstacle else loop.copied(learner.weights)
        if obstacle:
            details["weights_error"] = obstacle
            if obstacle == job.model.restore_obstacle():  # which quotes no text and no path
                details["shown_weights_error"] = obstacle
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
