"""Measures how fast each row predicts from raw text, in bulk and alone, and its export's size.

All rows are timed on this machine, by the CPU time of one thread, so that they can be compared.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from statistics import median

import numpy as np

from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar, log
from gele_ray.data.corpus import Corpus
from gele_ray.export.predictor import Predictor
from gele_ray.inference.scorers import Scorer, TrainedScorer
from gele_ray.models.contract import Model
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.derived.answered import ExportedCell
from gele_ray.schedule.derived.cell import DerivedCell
from gele_ray.store.folder import Folder
from gele_ray.store.index import SpeedEntry
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.sweep.serial import limited_threads
from gele_ray.task.calibration import Calibration
from gele_ray.task.decision import Decision

MOST_TEXTS, FIRST_BATCH, FIRST_CHARACTERS = 512, 16, 10_000
PASSES, PASS_SECONDS = 3, 0.15  # a first pass also pays for allocations, so the fastest counts
TIMED_ALONE, LEAST_ALONE, ALONE_SECONDS = 21, 3, 0.4


def measure_speeds(cells: list[Cell], runs: Runs) -> bool:
    """Sets `speed` on each row's first cell that lacks it. Returns whether there was any."""
    if not (wanted := untimed(cells)):
        return False
    with ProgressBar("Timing each model's predictions", len(wanted), live=False) as bar:
        for cell, run in wanted:
            try:
                cell.speed = timer(cell, run, runs.folder)()
            except Exception as error:  # a user's model may fail in any way; its scores stand
                log(f"The speed of {cell.spec.key.title} could not be measured: {error!r}")
            bar.update(1)
    return True


def untimed(cells: list[Cell]) -> list[tuple[Cell, Run]]:
    """Returns the cells that are yet to be timed, each with a run that has weights."""
    return [
        (cell, run)
        for cell in cells
        if cell.seeds_done and not (cell.spec.key.fold or cell.spec.key.search)
        if cell.speed is None or cell.speed.passes < PASSES or cell.speed.latency is None
        if (run := next((r for r in cell.final_results() if WEIGHTS in r.files), None))
    ]


def timer(cell: Cell, run: Run, folder: Folder) -> Callable[[], SpeedEntry]:
    """Returns the function that times a run, which another process can call too."""
    # The study's own model: the folder's copy of its source may be someone else's.
    model = cell.spec.with_params(cell.chosen or {})
    decision = run.decision(cell.spec.corpus.splits["train"].task)
    texts = _sample(cell.spec.corpus)

    def timed() -> SpeedEntry:
        with limited_threads(1):
            return _measure(model, folder, run, decision, texts)

    return timed


def time_exports(cells: list[DerivedCell]) -> None:
    """Sets the `speed` of the exports that lack it, so that a limit of latency holds for them."""
    for cell in cells:
        if isinstance(cell, ExportedCell) and cell.finals and not (cell.key.fold or cell.speed):
            inputs = cell.corpus.splits["test"].inputs
            texts = list(
                map(inputs.as_read_by(cell.export.inputs, cell.key.model), _sample(cell.corpus))
            )
            size = sum(
                (cell.export.home / name).stat().st_size for name in cell.export.about["sha256"]
            )
            with limited_threads(1):
                scorer = cell.export.scorer(Hardware(threads=1))
                cell.speed = _timed(
                    scorer, cell.export.decision, cell.finals[0].run_id, size, texts
                )


def _sample(corpus: Corpus) -> list[str]:
    texts = corpus.splits["test"].examples()["text"]
    return list(
        texts.take(np.random.RandomState(0).permutation(len(texts))[:MOST_TEXTS]).to_pylist()
    )


def _measure(
    model: Model, folder: Folder, run: Run, decision: Decision, texts: list[str]
) -> SpeedEntry:
    weights = Runs(folder).file(run, WEIGHTS)
    scorer = TrainedScorer(model, weights, decision.task, Hardware(threads=1))
    size = len(weights) + model.pretrained_bytes()
    return _timed(scorer, replace(decision, calibration=Calibration()), run.run_id, size, texts)


def _timed(
    scorer: Scorer, decision: Decision, run_id: str, size: int, texts: list[str]
) -> SpeedEntry:
    predictor = Predictor(scorer, list(decision.task.names), decision)
    predictor.predict([text[:200] for text in texts[:2]])  # loads the tokenizer and the encoder
    alone = _latencies(predictor, scorer, texts)  # first, while the texts are new to any cache
    lengths = np.cumsum([len(text) for text in texts[:FIRST_BATCH]])
    count = max(int(np.searchsorted(lengths, FIRST_CHARACTERS)), 1)
    while count < len(texts) and _seconds(predictor.predict, texts[:count]) < PASS_SECONDS / 2:
        count *= 2
    fastest = min(_seconds(predictor.predict, texts[:count]) for _ in range(PASSES))
    return SpeedEntry(run_id, len(texts[:count]) / fastest, size, PASSES, *alone)


def _latencies(predictor: Predictor, scorer: Scorer, texts: list[str]) -> tuple[float, float]:
    """The median seconds for one text by itself, and for its features. Texts of middling length
    give that median in the fewest calls."""
    middle = np.median(lengths := np.array(list(map(len, texts))))
    typical = cycle(texts[place] for place in np.argsort(np.abs(lengths - middle), kind="stable"))
    whole, features = list[float](), list[float]()
    while len(whole) < (TIMED_ALONE if sum(whole + features) < ALONE_SECONDS else LEAST_ALONE):
        whole.append(_seconds(predictor.predict, [next(typical)]))
        features.append(_seconds(scorer.features, [next(typical)]))
    return median(whole), min(median(features), median(whole))


def _seconds(work: Callable[[list[str]], object], texts: list[str]) -> float:
    """Times one call by this process's CPU time, which other programs do not lengthen."""
    began = time.process_time()
    work(texts)
    return max(time.process_time() - began, time.get_clock_info("process_time").resolution)
