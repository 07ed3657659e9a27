"""`--time`. That it is kept is measured in benchmarks/time_limit.py; here a run ends the time."""

import ctypes
import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from gele_ray import InputError, Study, read_results
from gele_ray.common.time_limit import CLOSING_SECONDS, TimeIsUp, TimeLimit
from gele_ray.models import Blend, LinearSvm, NaiveBayes, from_sklearn
from gele_ray.study.options import Options
from gele_ray.sweep.driver import sweep
from gele_ray.sweep.processes import within
from tests.support import TINY, Listed, python, sweep_here
from tests.tiny import labelled

pytestmark = pytest.mark.usefixtures("no_timing")

DATA = Listed({split: labelled(80, split) for split in ("train", "validation", "test")})
ROWS = {"CNN": TINY, "MNB": NaiveBayes(), "LSVM": LinearSvm(), "Blend": Blend()}
STUDY = Study(datasets=[DATA], models=ROWS, seeds=3)


@pytest.mark.parametrize(
    ("typed", "seconds"), [("90s", 90), ("10m", 600), ("2H", 7200), ("1h 30min", 5400), (".5m", 30)]
)
def test_a_time_is_read_with_its_unit(typed, seconds):
    assert TimeLimit.of(typed).seconds == seconds


@pytest.mark.parametrize("typed", ["10", "", "0s", "-1m", "ten minutes", "1e9h", "9999h", True])
def test_any_other_time_is_refused(typed):
    with pytest.raises(InputError, match="such as 90s"):
        TimeLimit.of(typed)


@given(st.integers(1, 10**6))
def test_a_printed_limit_reads_back(seconds):
    assert TimeLimit.of(str(TimeLimit(seconds))) == TimeLimit(seconds)


def sweep_timed(folder, pause_at=None):
    return sweep_here(STUDY, folder, pause_at=pause_at, time=TimeLimit(3600))


def test_cheap_rows_come_first_and_the_report_says_what_was_not_reached(tmp_path):
    assert sweep_timed(tmp_path, "CNN").schedule.is_paused
    results = read_results(tmp_path)
    assert set(results.scores["model"]) == {"MNB", "LSVM", "Blend"}
    printed = " ".join(str(results).split())
    assert "Paused at the time limit of 1h. Not reached: CNN." in printed
    assert "Scored on the work so far: Blend." in printed


def test_paused_twice_it_ends_where_one_run_does(tmp_path):
    sweep_here(STUDY, tmp_path / "once")
    for title in ("LSVM", "CNN on listed, seed 2"):
        assert sweep_timed(tmp_path / "paused", title).schedule.is_paused
    assert not sweep_timed(tmp_path / "paused").schedule.is_paused
    once, paused = (read_results(tmp_path / name) for name in ("once", "paused"))
    assert paused.predictions().equals(once.predictions()) and "Paused" not in str(paused)


def test_a_limit_that_has_passed_still_leaves_a_report(tmp_path):
    assert not sweep_here(STUDY, tmp_path, time=TimeLimit(1)).trained
    assert "Not reached: CNN, MNB, LSVM and Blend." in " ".join(str(read_results(tmp_path)).split())


class Stubborn(MultinomialNB):
    """A fit that never ends. It first writes its process's id to the file `PID_FILE`."""

    def fit(self, counts, labels):
        Path(os.environ["PID_FILE"]).write_text(str(os.getpid()))
        self.never_end()
        return super().fit(counts, labels)


class CatchesEverything(Stubborn):
    def never_end(self):
        try:
            time.sleep(600)
        except BaseException:
            return


class SitsInC(Stubborn):
    def never_end(self):
        while True:
            ctypes.PyDLL(None).sleep(600)  # which keeps the interpreter's lock


class Interrupted(Stubborn):
    def never_end(self):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:  # as scikit-learn's MLPClassifier does
            return


class UntilItFits(TimeLimit):
    """The time is up once the stubborn fit has begun."""

    @property
    def working_seconds_left(self):
        file = Path(os.environ["PID_FILE"])
        return 0 if file.exists() and file.read_text() else self.seconds


def study_with(estimator):
    stubborn = from_sklearn(make_pipeline(CountVectorizer(), estimator))
    return Study(datasets=[DATA], models={"stubborn": stubborn}, seeds=1)


def assert_it_was_ended(folder):
    pid = int((folder / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert not list(folder.glob("out/runs/*/*/run.parquet"))
    assert "Not reached: stubborn." in " ".join(str(read_results(folder / "out")).split())


@pytest.mark.parametrize(
    ("estimator", "executor"), [(CatchesEverything(), "serial"), (SitsInC(), "auto")]
)
def test_it_ends_a_fit_that_cannot_be_interrupted(tmp_path, monkeypatch, estimator, executor):
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
    options = Options(out=str(tmp_path / "out"), time=UntilItFits(600), executor=executor)
    assert sweep(study_with(estimator), "study", options).is_paused
    assert_it_was_ended(tmp_path)


ON_RAY = """
from gele_ray.cluster import ray_settings
ray_settings.prepare(embedded=True)
from tests.sweep.test_time_limit import *
options = Options(out="out", time=UntilItFits(600), executor="ray")
assert sweep(study_with(SitsInC()), "study", options).is_paused
"""


def test_it_ends_such_a_fit_on_ray(tmp_path):
    done = python("-c", ON_RAY, cwd=tmp_path, PID_FILE=str(tmp_path / "pid"))
    assert done.returncode == 0, done.stderr[-2000:]
    assert_it_was_ended(tmp_path)


def test_a_ctrl_c_that_a_model_catches_still_stops_the_sweep(tmp_path, monkeypatch):
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        with pytest.raises(KeyboardInterrupt):
            sweep_here(study_with(Interrupted()), tmp_path)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not list(tmp_path.glob("runs/*/*/run.parquet"))


def test_it_ends_a_download_that_hangs():
    with pytest.raises(TimeIsUp):
        within(TimeLimit(CLOSING_SECONDS + 1), lambda: time.sleep(600))
    assert within(TimeLimit(600), os.getpid) != os.getpid()
