"""Corrects each cell's estimated run time with measurements: earlier runs or a timed probe."""

import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar
from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.models.classifier import Classifier
from gele_ray.models.contract import FittedPerClass, Model
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.results.stored import StudyResults
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cost import flops
from gele_ray.schedule.cost.resources import Share
from gele_ray.schedule.cost.work import COUNTED, EARLIER, PROBED, Work
from gele_ray.schedule.schedule import Schedule
from gele_ray.schedule.study_index import describe_row
from gele_ray.store.runs import Run
from gele_ray.store.studies import study_names, without_scale
from gele_ray.task.labels import label_numbers
from gele_ray.task.tasks import Targets

PROBE_SECONDS = 45  # for all cells together
PROBED_UP_TO_CLASSES = 100  # of a fit for each class; a small sample of more lacks many
MIN_TIMED_RUN_SECONDS = 5  # a shorter run says little about a larger one
MOST_TIMED_RUNS = 12  # of a cell
SAMPLE_ROWS = 2048
PART_SECONDS = 1.0  # for each of features, steps and predictions
HEAPS_EXPONENT = 0.55  # distinct words grow with about this power of the text


@dataclass(frozen=True)
class Timing:
    """A probe's measurements. `feature`, `train` and `predict` are seconds per text."""

    start: float
    feature: float
    train: float
    predict: float
    weight_bytes: float


def use_earlier_runs(left: list[Work], schedule: Schedule) -> None:
    """Times each cell by its own stored runs, or by its row's on other data or at another scale."""
    scales, scope, metric = [], schedule.scope, schedule.inputs.metric
    for name in study_names(schedule.runs.folder):
        is_new = name == schedule.folder_name and not schedule.earlier  # its cells hold all runs
        if without_scale(name) == scope.name and not is_new:
            with suppress(InputError):
                scales.append(StudyResults.read(schedule.runs.folder, name))
    for work in left:
        if timed_runs := _timed_runs(work):
            work.timed_by = EARLIER
            work.factor = median(run.seconds / count for run, count in timed_runs)
            work.weight_bytes = timed_runs[0][0].details.get("model_bytes")
        elif scales:
            key = describe_row(scope.study, work.name, metric).key
            if factors := [factor for scale in scales for factor in _factors(scale, work, key)]:
                work.timed_by, work.factor = EARLIER, median(factors)


def use_similar_runs(every: list[Work], encoder_factor: float) -> None:
    """Corrects the counts that are left by other cells' runs of the same family, or else, where
    an encoder is trained, by how fast encoders run here."""
    counted = [work for work in every if work.runs and work.timed_by == COUNTED]
    factors: dict[str, list[float]] = {work.model.family: [] for work in counted}
    for work in (work for work in every if work.model.family in factors):
        timed = [pair for pair in _timed_runs(work) if pair[0].seconds >= MIN_TIMED_RUN_SECONDS]
        factors[work.model.family] += [run.seconds / count for run, count in timed]
    for work in counted:
        if found := factors[work.model.family]:
            work.factor = median(found)
        elif work.trains_an_encoder:
            work.factor = encoder_factor


def measured_encoder_factor(every: list[Work], share: Callable[[float], Share]) -> float | None:
    """The seconds that the study's frozen encoders took, over the counted ones. Runs record them.

    `share` gives the workers' resources for a GPU share."""
    passes: dict[tuple[str, str], tuple[float, float]] = {}
    for work in every:
        runs = work.cell.final_results() if work.cell else []
        if work.cell and runs and (featurizer := work.model.text_featurizer()).gpu_share:
            splits = work.cell.spec.corpus.splits.values()
            count = sum(split.rows * featurizer.flops(split.mean_words) for split in splits)
            if seconds := runs[0].details.get("feature_seconds"):
                counted = flops.seconds(count, share(featurizer.gpu_share))
                passes[work.dataset, featurizer.key()] = seconds, counted
    counted = sum(count for _, count in passes.values())
    is_telling = counted > MIN_TIMED_RUN_SECONDS
    return sum(seconds for seconds, _ in passes.values()) / counted if is_telling else None


def _timed_runs(work: Work) -> list[tuple[Run, float]]:
    """Returns a cell's latest runs, each with the seconds that are counted for its settings."""
    if (cell := work.cell) is None:
        return []

    def counted(run_id: str) -> float:
        model = cell.spec.with_params(cell.params_of(run_id))
        return replace(work, model=model, rows=cell.rows_of(run_id)).counted

    return [
        (run, counted(run_id))
        for run_id, run in list(cell.results.items())[-MOST_TIMED_RUNS:]
        if run.status == "done" and _alike(run.device, work)
    ]


def _factors(scale: StudyResults, work: Work, row_key: str) -> list[float]:
    row = scale.index.models.get(work.name)
    if not row or row.key != row_key:
        return []
    factors = []
    for run in scale.runs.filter(model=work.name, status="done").iter_rows(named=True):
        if run["seconds"] >= MIN_TIMED_RUN_SECONDS and _alike(run["device"], work):
            train = scale.index.datasets[run["dataset"]].splits["train"]
            epochs = json.loads(run["settings"]).get("max_epochs")
            then = work.model.but(max_epochs=epochs) if epochs else work.model
            rows = scale.index.training_rows(run["dataset"], work.name)
            counted = flops.training_flops(then, rows, train.mean_words, len(train.labels))
            factors.append(run["seconds"] / flops.seconds(counted, work.share))
    return factors


def use_probes(left: list[Work], here: bool) -> dict[Featurizer, float]:
    """Probes each row once, then on its other datasets while time remains. GPU work is probed
    only if it runs `here`. Returns each featurizer's seconds per text."""
    features: dict[Featurizer, float] = {}
    wanted = [w for w in left if w.timed_by == COUNTED and (here or not w.share.gpus)]
    wanted = list(filter(_suits_a_probe, wanted))
    ready = list({(work.dataset, work.name): work for work in wanted if work.cell}.values())
    if not ready:
        return features
    firsts = {work.name: work for work in reversed(ready)}
    ready.sort(key=lambda work: (firsts[work.name] is not work, -work.runs * work.counted))
    deadline, timed = time.monotonic() + PROBE_SECONDS, {}
    with ProgressBar("Timing a few steps of each model"):
        for work in ready:
            if time.monotonic() < deadline and work.cell:
                with suppress(Exception):  # a run will report it, with its traceback
                    train = work.cell.spec.corpus.splits["train"]
                    timing = probe(work.model, train, work.share.hardware)
                    _scale(timing, work, work.cell)
                    features[work.model.text_featurizer()] = timing.feature
                    timed[work.name] = work
    for work in wanted:
        if work.timed_by == COUNTED and (like := timed.get(work.name)):
            work.timed_by, work.factor, work.weight_bytes = PROBED, like.factor, like.weight_bytes
    return features


def _suits_a_probe(work: Work) -> bool:
    if work.model.schedule().own:  # it cannot be made to take only a few steps
        return False
    return work.classes <= PROBED_UP_TO_CLASSES or not isinstance(work.model, FittedPerClass)


def _scale(timing: Timing, work: Work, cell: Cell) -> None:
    splits, schedule = cell.spec.corpus.splits, work.model.schedule()
    rows = work.rows
    steps = rows / (schedule.batch_size or rows)
    checks = schedule.max_epochs * (1 + steps // (schedule.check_every or math.inf))
    finals = min(work.runs, work.finals) / work.runs
    scored = checks * splits["validation"].rows
    scored += finals * (sum(split.rows for split in splits.values()) - splits["train"].rows)
    seconds = timing.start + flops.RUN_SECONDS + scored * timing.predict
    seconds += schedule.max_epochs * rows * timing.train
    work.timed_by, work.factor = PROBED, seconds / work.counted
    work.weight_bytes = timing.weight_bytes


def _alike(device: str, work: Work) -> bool:
    return (device != "cpu") == (work.share.gpus > 0)


def probe(model: Model, train: Split, hardware: Hardware) -> Timing:
    """Times a few real steps on this machine."""
    featurizer, schedule = model.text_featurizer(), model.schedule()
    rows = _affordable(featurizer.flops(train.mean_words), min(SAMPLE_ROWS, train.rows))
    texts, labels = _sample(train, max(rows, min(schedule.batch_size or 0, 32)))
    features, feature_seconds = _features(featurizer, texts, hardware)
    sample = TrainingSet(features, labels, train.task)

    model.start(sample, 0, hardware)  # the first one imports its libraries
    began = time.perf_counter()
    learner = model.start(sample, 0, hardware)
    start = time.perf_counter() - began

    size = schedule.batch_size and _affordable(model.flops(train.mean_words), schedule.batch_size)
    batches = shuffled_batches(len(labels), size, seed=0, epoch=0)
    learner.step(batches[0])
    began, trained = time.perf_counter(), 0
    for batch in batches:
        learner.step(batch)
        trained += len(batch)
        if (train_seconds := time.perf_counter() - began) >= PART_SECONDS:
            break

    began = time.perf_counter()
    learner.probabilities(features.slice(0, trained))
    predict = (time.perf_counter() - began) / trained
    weights = _weight_bytes(learner, model, train.rows / len(labels))
    return Timing(start, feature_seconds, train_seconds / trained, predict, weights)


def _affordable(flops_each: float, most: int) -> int:
    return min(max(int(PART_SECONDS * flops.CORE_FLOPS / max(flops_each, 1)), 8), most)


def _sample(train: Split, rows: int) -> tuple[list[str], Targets]:
    chosen = np.random.RandomState(0).permutation(train.rows)[:rows]
    examples = train.examples().take(chosen)
    return examples["text"].to_pylist(), label_numbers(examples["label"], list(train.labels))


def _features(featurizer: Featurizer, texts: list[str], on: Hardware) -> tuple[Features, float]:
    featurizer.compute(texts[:1], on)  # loads the tokenizer or the encoder
    began = time.perf_counter()
    features = Features.of(featurizer, texts, on)
    return features, (time.perf_counter() - began) / len(features.shards[0])


def _weight_bytes(learner: Classifier, model: Model, times_the_text: float) -> float:
    """Estimates the size of the weights, scaling per-word arrays up to the whole split."""
    words = learner.details().get("vocabulary") or 0
    grown = words * times_the_text**HEAPS_EXPONENT
    growth = min(grown, model.settings().get("vocabulary") or grown) / max(words, 1)
    arrays = learner.weights().values()
    return sum(a.nbytes * (growth if words and words in a.shape[:1] else 1) for a in arrays)
