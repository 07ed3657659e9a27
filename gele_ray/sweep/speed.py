"""Measures how fast each row predicts from raw text, and how large its export is.

All rows are timed on this machine, by the CPU time of one thread, so that they can be compared.
"""

import time
from collections.abc import Callable

import numpy as np

from gele_ray.common.hardware import Hardware
from gele_ray.common.terminal import ProgressBar, log
from gele_ray.export.predictor import Predictor
from gele_ray.inference.scorers import TrainedScorer
from gele_ray.models.contract import Model
from gele_ray.schedule.cell import Cell
from gele_ray.store.folder import Folder
from gele_ray.store.index import SpeedEntry
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.sweep.serial import limited_threads
from gele_ray.task.decision import Decision

MOST_TEXTS, FIRST_BATCH, FIRST_CHARACTERS = 512, 16, 10_000
PASSES, PASS_SECONDS = 3, 0.15  # a first pass also pays for allocations, so the fastest counts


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
        if cell.speed is None or cell.speed.passes < PASSES
        if (run := next((r for r in cell.final_results() if WEIGHTS in r.files), None))
    ]


def timer(cell: Cell, run: Run, folder: Folder) -> Callable[[], SpeedEntry]:
    """Returns the function that times a run, which another process can call too."""
    # The study's own model: the folder's copy of its source may be someone else's.
    model = cell.spec.with_params(cell.chosen or {})
    decision = run.decision(cell.spec.corpus.splits["train"].task)
    texts = _sample(cell)

    def timed() -> SpeedEntry:
        with limited_threads(1):
            return _measure(model, folder, run, decision, texts)

    return timed


def _sample(cell: Cell) -> list[str]:
    texts = cell.spec.corpus.splits["test"].examples()["text"]
    return list(
        texts.take(np.random.RandomState(0).permutation(len(texts))[:MOST_TEXTS]).to_pylist()
    )


def _measure(
    model: Model, folder: Folder, run: Run, decision: Decision, texts: list[str]
) -> SpeedEntry:
    weights = Runs(folder).file(run, WEIGHTS)
    scorer = TrainedScorer(model, weights, decision.task, Hardware(threads=1))
    predictor = Predictor(scorer, run.classes, decision)
    predictor.predict([text[:200] for text in texts[:2]])  # loads the tokenizer and the encoder
    lengths = np.cumsum([len(text) for text in texts[:FIRST_BATCH]])
    count = max(int(np.searchsorted(lengths, FIRST_CHARACTERS)), 1)
    while count < len(texts) and _seconds(predictor, texts[:count]) < PASS_SECONDS / 2:
        count *= 2
    fastest = min(_seconds(predictor, texts[:count]) for _ in range(PASSES))
    size = len(weights) + model.pretrained_bytes()
    return SpeedEntry(run.run_id, len(texts[:count]) / fastest, size, PASSES)


def _seconds(predictor: Predictor, texts: list[str]) -> float:
    """Times one pass by this process's CPU time, which other programs do not lengthen."""
    began = time.process_time()
    predictor.predict(texts)
    return max(time.process_time() - began, time.get_clock_info("process_time").resolution)
