"""The executor that gives short fits to plain processes."""

import os
import re

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from gele_ray import Search, Study, read_results
from gele_ray.models import Embeddings, LinearSvm, from_sklearn
from gele_ray.schedule.cost import flops
from gele_ray.study.options import Options
from gele_ray.sweep import executors
from gele_ray.sweep.driver import sweep
from tests.support import Listed, python, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

DATA = Listed({split: labelled(60, split) for split in ("train", "validation", "test")})
BASELINES = """
from gele_ray import Study
from gele_ray.models import LinearSvm, NaiveBayes
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep
from tests.support import numbered

Forecast.place_of = lambda self, stage: "processes"
models = {"LSVM": LinearSvm(), "MNB": NaiveBayes()}
sweep(Study(datasets=[numbered(40)], models=models, seeds=1), "study", Options())
"""


@pytest.fixture
def places(monkeypatch):
    """The executors that were asked for. No study is too small, and this process plays Ray."""
    asked, started = [], executors.Executors._started

    def noted(self, place):
        asked.append(place)
        return started(self, "this process" if place == "ray" else place)

    monkeypatch.setattr(executors.Executors, "_started", noted)
    monkeypatch.setattr(flops, "RAY_SECONDS", -flops.POOL_SECONDS)
    monkeypatch.setenv("GELE_RAY_LOGICAL_GPUS", "0")
    return asked


def test_it_gives_the_serial_executors_results(tmp_path, tiny_bert, places, monkeypatch):
    rows = {"LSVM": LinearSvm(), "frozen": Embeddings(tiny_bert)}
    study = Study(datasets=[DATA], models=rows, search=Search(trials=3), seeds=1)
    sweep(study, "study", Options(out=str(tmp_path / "processes")))
    assert places == ["processes"]
    monkeypatch.setenv("GELE_RAY_CACHE", str(tmp_path / "cache"))
    sweep_here(study, tmp_path / "serial")
    found, expected = (read_results(tmp_path / name) for name in ("processes", "serial"))
    assert found.predictions().equals(expected.predictions())


class Fatal(LogisticRegression):
    def fit(self, *data):
        if os.getpid() != int(os.environ["DRIVER"]):
            os._exit(1)
        return super().fit(*data)


def test_when_a_process_dies_ray_takes_over(tmp_path, places, monkeypatch):
    monkeypatch.setenv("DRIVER", str(os.getpid()))
    study = Study(
        datasets=[DATA],
        models={"fatal": from_sklearn(make_pipeline(CountVectorizer(), Fatal()))},
        seeds=1,
    )
    sweep(study, "study", Options(out=str(tmp_path)))
    assert places == ["processes", "ray"]
    assert read_results(tmp_path).runs.filter(stage="final")["status"].to_list() == ["done"]


def test_a_small_study_loads_spacy_in_one_process_and_a_repeat_in_none(tmp_path):
    (tmp_path / "run.py").write_text(BASELINES)
    for expected in (1, 0):
        done = python("run.py", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
        assert done.returncode == 0 and ("loky" in done.stderr or not expected), done.stderr[-2000:]
        assert len(re.findall(r"\| +spacy$", done.stderr, re.MULTILINE)) == expected
