"""The time left that a progress bar shows."""

import pytest

from gele_ray.common import terminal


@pytest.fixture
def now(monkeypatch):
    now = [0]
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now[0])
    return now


@pytest.mark.parametrize(
    ("seconds", "done", "left"), [(2, 500, None), (30, 1, None), (30, 100, 270), (900, 10, 89_100)]
)
def test_there_is_no_estimate_from_the_first_steps_alone(now, seconds, done, left):
    with terminal.ProgressBar("Job", 1000) as bar:
        now[0] = seconds
        bar.update(done)
        assert bar.seconds_left == left


def test_the_time_between_two_stages_is_not_counted(now):
    bar = terminal.ProgressBar("Job", 1000)
    for now[0] in (0, 5000):
        with bar:
            now[0] += 10
            bar.update(100)
    assert bar.seconds_left == 80
