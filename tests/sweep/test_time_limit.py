"""`--time`. That it is kept is measured in benchmarks/time_limit.py; here a run ends the time."""

import time
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError, Study, read_results
from gele_ray.common.time_limit import CLOSING_SECONDS, TimeIsUp, TimeLimit
from gele_ray.models import Blend, LinearSvm, NaiveBayes
from gele_ray.training.loop import Loop
from tests.support import TINY, Listed, sweep_here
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


def test_it_ends_a_call_that_blocks():
    with pytest.raises(TimeIsUp), TimeLimit(CLOSING_SECONDS + 0.3).enforced():
        time.sleep(60)


def test_a_library_cannot_turn_it_into_a_ctrl_c():
    with pytest.raises(TimeIsUp), TimeLimit(CLOSING_SECONDS + 0.3).enforced():
        try:
            time.sleep(60)
        except TimeIsUp:
            raise KeyboardInterrupt from None


@contextmanager
def time_is_up_in_check(number):
    checks, check = iter(range(1, 1000)), Loop._check

    def interrupted(loop, *arguments):
        if next(checks) == number:
            raise TimeIsUp
        return check(loop, *arguments)

    with patch.object(Loop, "_check", interrupted):
        yield


def sweep_timed(folder):
    return sweep_here(STUDY, folder, time=TimeLimit(3600))


def test_cheap_rows_come_first_and_the_report_says_what_was_not_reached(tmp_path):
    with time_is_up_in_check(6):
        assert sweep_timed(tmp_path).plan.is_paused
    results = read_results(tmp_path)
    assert set(results.scores["model"]) == {"MNB", "LSVM", "Blend"}
    printed = " ".join(str(results).split())
    assert "Paused at the time limit of 1h. Not reached: CNN." in printed
    assert "Scored on the work so far: Blend." in printed


def test_paused_twice_it_ends_where_one_run_does(tmp_path):
    sweep_here(STUDY, tmp_path / "once")
    for number in (2, 7):
        with time_is_up_in_check(number):
            assert sweep_timed(tmp_path / "paused").plan.is_paused
    assert not sweep_timed(tmp_path / "paused").plan.is_paused
    once, paused = (read_results(tmp_path / name) for name in ("once", "paused"))
    assert paused.predictions().equals(once.predictions()) and "Paused" not in str(paused)


def test_a_limit_that_has_passed_still_leaves_a_report(tmp_path):
    assert not sweep_here(STUDY, tmp_path, time=TimeLimit(1)).trained
    assert "Not reached: CNN, MNB, LSVM and Blend." in " ".join(str(read_results(tmp_path)).split())
