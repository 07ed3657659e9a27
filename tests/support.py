"""Small datasets and models, and a sweep that says which jobs it trained."""

import csv
import io
import math
import os
import subprocess
import sys
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from gele_ray.common.time_limit import TimeIsUp
from gele_ray.data.dataset import Dataset, DatasetInfo, Record, collect
from gele_ray.features.tokenizers import Tokenizer
from gele_ray.models import Gele
from gele_ray.models.classifier import Learner
from gele_ray.models.contract import Model, TrainingSchedule
from gele_ray.results.stored import StudyResults
from gele_ray.schedule import executor
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.index import SEEDS_PER_SEARCH
from gele_ray.study.options import Options
from gele_ray.sweep import serial
from gele_ray.sweep.driver import sweep
from gele_ray.training.run import execute

ROOT = Path(__file__).parents[1]
TINY = Gele(word_dim=8, filters=4, rnn_size=5, drnn_size=5, window=3, max_epochs=2, batch_size=16)


@dataclass(frozen=True)
class Listed(Dataset):
    """Splits given as lists of (text, label)."""

    splits: dict
    name: str = "listed"
    published: dict = field(default_factory=dict)

    def info(self):
        return DatasetInfo(self.name, published_rows=self.published)

    def signature(self, folder):
        return [self.splits, self.published] if self.published else self.splits

    def read(self, folder, notes):
        return {
            name: collect(
                (Record([text], label, i + 1) for i, (text, label) in enumerate(rows)), name, notes
            )
            for name, rows in self.splits.items()
        }


def folds_of(dataset, count):
    return dataset.split(dataset.read_given(None, []), count, [])


def numbered(rows=100, name="numbered", extra=(), **changed):
    """Text i of each split is "<split> <i> <label>", and labels alternate."""
    splits = {
        split: [(f"{split} {i} {'ab'[i % 2]}", "ab"[i % 2]) for i in range(rows)]
        for split in ("train", "validation", "test", *extra)
    }
    return Listed({**splits, **changed}, name)


@dataclass(frozen=True)
class Spaces(Tokenizer):
    def key(self):
        return "spaces"

    def split(self, texts):
        return (text.split() for text in texts)


@dataclass(frozen=True, kw_only=True)
class Scripted(Model):
    """Gets a chosen share of `numbered` right at each epoch; `x` moves it, best at 0.7."""

    family = "scripted"
    revision = 1

    curve: tuple[float, ...] = (0.9,)
    on_test: float | None = None
    x: float = 0.7
    seed_effect: float = 0.0
    patience: int = 10
    max_epochs: int = 99
    fate: str = "learn"
    fails_if_exists: str = ""

    def featurizer(self):
        return Spaces()

    def schedule(self):
        return TrainingSchedule(None, min(len(self.curve), self.max_epochs), None, self.patience)

    def start(self, train, seed, hardware):
        return _ScriptedLearner(self, train.task, seed)

    def restore(self, weights, task, hardware):
        return _ScriptedLearner(self, task, 1).loaded(weights)

    def flops(self, words):
        return 1.0


class _ScriptedLearner(Learner):
    def __init__(self, model, task, seed):
        self.model, self.task, self.seed, self.epoch = model, task, seed, 0

    def step(self, rows):
        self.epoch += 1
        fate, marker = self.model.fate, self.model.fails_if_exists
        if fate == "raise" or (marker and Path(marker).exists()):
            raise RuntimeError("scripted fault")
        if fate == "die":
            os._exit(1)
        diverges = fate == "diverge" or (fate == "diverge on seed 2" and self.seed == 2)
        return math.nan if diverges else 1.0

    def probabilities(self, features):
        out = np.zeros((len(features), 2), dtype=np.float32)
        for texts, tokens in features.parts("tokens"):
            for text, (split, number, label) in zip(texts, tokens.to_pylist(), strict=True):
                model = self.model
                share = model.curve[self.epoch - 1]
                if split != "validation" and model.on_test is not None:
                    share = model.on_test
                share += model.seed_effect * (self.seed % SEEDS_PER_SEARCH) - abs(model.x - 0.7)
                right = int(number) < round(share * len(features))
                out[text, "ab".index(label) ^ (not right)] = 1
        return out

    def weights(self):
        return {"epoch": np.array([self.epoch])}

    def load_weights(self, weights):
        self.epoch = int(weights["epoch"][0])


@dataclass
class Outcome:
    schedule: Schedule
    trained: list  # the search's and the final jobs, in the order in which they finished
    refitted: list  # the jobs that also trained on validation

    @property
    def results(self):
        return StudyResults.read(self.schedule.runs.folder, self.schedule.folder_name)


class _StoppedError(KeyboardInterrupt):
    pass


def sweep_here(study, out, name="study", stop_after=None, pause_at=None, **options):
    """A sweep in this process, even with a time limit. It is stopped as by Ctrl-C after
    `stop_after` runs, and its time is up at the first job whose title starts with `pause_at`."""
    options, trained, refitted = Options(out=str(out), executor="serial", **options), [], []

    def execute_and_note(job, *arguments):
        if len(trained) == stop_after:
            raise _StoppedError
        if pause_at and job.title.startswith(pause_at):
            raise TimeIsUp
        (refitted if "validation" in job.rows.splits else trained).append(job)
        return execute(job, *arguments)

    with (
        patch.object(serial, "execute", execute_and_note),
        patch.object(Forecast, "in_this_process", True),
        redirect_stderr(io.StringIO()),
    ):
        try:
            return Outcome(sweep(study, name, options), trained, refitted)
        except _StoppedError:
            return Outcome(Schedule(study, name, options), trained, refitted)


def out_of_order(study, out, rng):
    """A sweep whose ready jobs finish in a random order, as on many workers."""
    heap = SimpleNamespace(
        heappush=list.append, heappop=lambda own: own.pop(rng.randrange(len(own)))
    )
    with patch.object(executor, "heapq", heap):
        return sweep_here(study, out)


def untimed(printed):
    """What a study prints, less the lines with measured speeds and with its folder."""
    lines = str(printed).splitlines()
    return [line for line in lines if "texts a second" not in line and "to export it" not in line]


def read_table(path, *keys):
    """A written CSV table's rows, by these columns or else by the first."""
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {" ".join(row[key] for key in keys or list(row)[:1]): row for row in rows}


def python(*arguments, cwd=None, before=(), **environment):
    """Runs Python in a process of its own, in which `tests.support` can be imported."""
    return subprocess.run(
        [*before, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        timeout=900,
    )
