"""Plain processes fill the gaps beside a long run."""

import os
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from gele_ray import Study
from gele_ray.models import Embeddings, from_sklearn
from gele_ray.schedule.cost.resources import Capacity, NodeType
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from gele_ray.sweep.processes import ProcessExecutor
from tests.support import Listed
from tests.tiny import labelled

DATA = Listed({split: labelled(60, split) for split in ("train", "validation", "test")})


@pytest.mark.cluster
def test_an_idle_process_takes_on_the_next_frozen_row(tmp_path, tiny_bert, monkeypatch):
    monkeypatch.setenv("GELE_RAY_CACHE", str(tmp_path / "cache"))
    waiting = from_sklearn(make_pipeline(CountVectorizer(), Waiting()))
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    rows = {"long": waiting, "frozen": Embeddings(tiny_bert)}
    schedule = Schedule(
        Study(datasets=[DATA], models=rows, seeds=1), "study", Options(out=str(tmp_path))
    )
    schedule.runs.folder.create()
    long, frozen = schedule.cells
    with closing(ProcessExecutor(schedule, Capacity([NodeType(2, 0)], 2))) as executor:
        executor.spare = [frozen]
        executor.run([long], MagicMock())
    assert long.complete and frozen.complete and frozen.speed


class Waiting(LogisticRegression):
    """Its fit ends once another run is stored."""

    def fit(self, *data):
        deadline = time.monotonic() + 120
        while not any(Path(os.environ["RUNS"]).glob("*/*/run.parquet")):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return super().fit(*data)
