"""Corrects each cell's estimated run time with measurements: earlier runs or a timed probe."""

import json
import math
import time
from contextlib import suppress
from dataclasses import replace
from statistics import median

from gele_ray.common.errors import InputError
from gele_ray.common.terminal import ProgressBar
from gele_ray.features.featurizer import Featurizer
from gele_ray.models.capabilities import FittedPerClass
from gele_ray.planning import cost
from gele_ray.planning.plan import Plan
from gele_ray.planning.probe import Timing, probe
from gele_ray.planning.record import describe_row
from gele_ray.planning.work import COUNTED, EARLIER, PROBED, Work
from gele_ray.results.stored import StudyResults
from gele_ray.search.cell import Cell
from gele_ray.store.runs import Run
from gele_ray.store.studies import study_names, without_scale

PROBE_SECONDS = 45  # for all cells together
PROBED_UP_TO_CLASSES = (
    100  # of a fit for each class: a small sample of more lacks many, and is slow
)
MIN_TIMED_RUN_SECONDS = 5  # a shorter run says little about a larger one


def use_earlier_runs(plan: Plan, left: list[Work]) -> None:
    """Times each cell by its own stored runs, or by its row's on other data or at another scale."""
    folder, scales = plan.runs.folder, []
    for name in study_names(folder):
        if without_scale(name) == plan.name:
            with suppress(InputError):
                scales.append(StudyResults.read(folder, name))
    for work in left:
        if timed_runs := _timed_runs(work):
            work.timed_by, work.factor = (
                EARLIER,
                median(run.seconds / count for run, count in timed_runs),
            )
            work.weight_bytes = timed_runs[0][0].details.get("model_bytes")
        elif factors := [f for scale in scales for f in _factors(plan, scale, work)]:
            work.timed_by, work.factor = EARLIER, median(factors)


def _timed_runs(work: Work) -> list[tuple[Run, float]]:
    """Returns a cell's finished runs, each with the seconds that are counted for its settings."""
    if (cell := work.cell) is None:
        return []

    def counted(run_id: str) -> float:
        model = cell.spec.with_params(cell.params_of(run_id))
        return replace(work, model=model, rows=cell.rows_of(run_id)).counted

    return [
        (run, counted(run_id))
        for run_id, run in cell.results.items()
        if run.status == "done" and _alike(run.device, work)
    ]


def _factors(plan: Plan, scale: StudyResults, work: Work) -> list[float]:
    row = scale.index.models.get(work.name)
    if not row or row.key != describe_row(plan, work.name).key:
        return []
    factors = []
    for run in scale.runs.filter(model=work.name, status="done").iter_rows(named=True):
        if run["seconds"] >= MIN_TIMED_RUN_SECONDS and _alike(run["device"], work):
            train = scale.index.datasets[run["dataset"]].splits["train"]
            epochs = json.loads(run["settings"]).get("max_epochs")
            then = work.model.but(max_epochs=epochs) if epochs else work.model
            rows = scale.index.training_rows(run["dataset"], work.name)
            flops = cost.training_flops(then, rows, train.mean_words, len(train.labels))
            factors.append(run["seconds"] / cost.seconds(flops, work.share))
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
    return work.classes <= PROBED_UP_TO_CLASSES or not isinstance(work.model, FittedPerClass)


def _scale(timing: Timing, work: Work, cell: Cell) -> None:
    splits, schedule = cell.spec.corpus.splits, work.model.schedule()
    rows = work.rows
    steps = rows / (schedule.batch_size or rows)
    checks = schedule.max_epochs * (1 + steps // (schedule.check_every or math.inf))
    finals = min(work.runs, work.finals) / work.runs
    scored = checks * splits["validation"].rows
    scored += finals * (sum(split.rows for split in splits.values()) - splits["train"].rows)
    seconds = timing.start + cost.RUN_SECONDS + scored * timing.predict
    seconds += schedule.max_epochs * rows * timing.train
    work.timed_by, work.factor = PROBED, seconds / work.counted
    work.weight_bytes = timing.weight_bytes


def _alike(device: str, work: Work) -> bool:
    return (device != "cpu") == (work.share.gpus > 0)
