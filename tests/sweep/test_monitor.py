"""`status`, `logs` and `stop` through the results folder."""

import re
import shutil
import signal
import threading
import time
from dataclasses import replace

import pytest
from ray import tune

from gele_ray import Search, Study
from gele_ray.cli.main import main
from gele_ray.common.terminal import say
from gele_ray.store.folder import Folder
from gele_ray.store.sweeps import SweepFiles, SweepProgress, SweepStatus, sweeps_in
from gele_ray.sweep import heartbeat, progress
from tests.support import Scripted, numbered, sweep_here

STUDY = Study(
    datasets=[numbered()],
    models={"a": Scripted(), "b": Scripted(curve=[0.6])},
    search=Search({"x": tune.uniform(0, 1)}, trials=4),
    seeds=2,
)


@pytest.fixture
def out(tmp_path):
    sweep_here(STUDY, tmp_path, models=["a"])
    sweep_here(STUDY, tmp_path, stop_after=2)
    shutil.rmtree(tmp_path / "sweeps")
    return tmp_path


def running(out, sweep_id="one", **changed):
    status = SweepStatus(
        id=sweep_id,
        study="study",
        state="running",
        message="Training",
        started=time.time() - 600,
        updated=time.time(),
        done=2,
        waiting=3,
        running=[{"title": "b\x1b[2J, trial 2", "worker": "pid 7 on 10.0.0.5", "share": 0.4}],
        workers=1,
        workers_wanted=2,
        texts_per_second=1234.5,
        seconds_left=7200,
    )
    SweepFiles(Folder(out), sweep_id).write_status(replace(status, **changed))


def test_status_gives_runs_workers_time_left_and_the_scores_so_far(out, capsys):
    running(out)
    assert main(["status", str(out)]) == 0
    shown = capsys.readouterr().out
    assert "Runs: 2 done, 0 reused, 0 failed, 1 running, 3 waiting." in shown
    assert "1 of 2 wanted, training on 1,234 texts/s. Time left: 2 h." in shown
    assert "b\\x1b[2J, trial 2: 40% (pid 7 on 10.0.0.5)" in shown
    assert re.search(r"numbered +a +4 +90\.0 +2 of 2 +90\.0 ± 0\.0 +90\.0", shown)
    assert re.search(r"numbered +b +2 of 4 +60\.0 +0 of 2 +– +–", shown)  # noqa: RUF001


def test_a_silent_sweep_is_lost_and_a_damaged_status_is_ignored(out, capsys):
    running(out, updated=time.time() - 300)
    Folder(out).write("sweeps/other/status.json", b'{"id": ')
    assert main(["status", str(out)]) == main(["stop", str(out)]) == 0
    shown = capsys.readouterr().out
    assert "Sweep one: lost" in shown and "0 running, 4 waiting" in shown
    assert "No such sweep is running" in shown


def test_stop_never_guesses_whose_sweep_is_meant(out, capsys):
    running(out, "one")
    running(out, "two", study="theirs@train100")
    assert main(["stop", str(out)]) == main(["stop", str(out), "--study", "their"]) == 2
    errors = capsys.readouterr().err
    assert "one (study), two (theirs@train100)" in errors and "Unknown study 'their'" in errors
    assert not list(out.glob("sweeps/*/stop"))


def test_stop_interrupts_a_sweep_which_then_says_so_in_its_status_and_log(out, capsys, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    stop, usual = threading.Thread(target=main, args=[["stop", str(out)]]), signal.getsignal(15)
    with (
        pytest.raises(KeyboardInterrupt),
        heartbeat.Heartbeat(Folder(out), "study", SweepProgress()),
    ):
        say("for the log")
        say("for this terminal", logged=False)
        stop.start()
        for _ in range(3000):
            time.sleep(0.01)
    stop.join()
    signal.signal(signal.SIGTERM, usual)
    assert [status.state for status in sweeps_in(Folder(out))] == ["stopped"]
    capsys.readouterr()
    assert main(["logs", str(out), "--follow"]) == 0
    log = capsys.readouterr().out
    assert "for the log" in log and "Sweep stopped." in log and "this terminal" not in log


def test_a_run_that_has_long_been_silent_is_flagged_until_it_reports(out, capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    plan = sweep_here(STUDY, out, stop_after=0).schedule
    job, beat = (
        next(iter(plan.cells[1].waiting.values())),
        heartbeat.Heartbeat(Folder(out), "study", SweepProgress()),
    )
    bar = (watched := progress.Progress(plan, beat)).bar
    for now[0] in (0, 100, 300, 301):
        watched.refresh([(job, "pid 7")], 1, 1)
        assert ("1 silent" in bar.line) == (now[0] >= 300)
    assert capsys.readouterr().err.count("has been silent for 5 min (pid 7)") == 1
    running(out, running=beat.progress.running)
    assert main(["status", str(out)]) == 0 and "silent for 5 min" in capsys.readouterr().out
    watched.advanced(job, 0.5, 1)
    watched.refresh([(job, "pid 7")], 1, 1)
    assert "silent" not in bar.line


@pytest.mark.parametrize("resumed", [0, 0.5])
def test_what_a_checkpoint_brings_does_not_count_as_speed(tmp_path, monkeypatch, resumed):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    study = Study(datasets=[numbered(100)], models={"a": Scripted(curve=[0.9] * 10)}, seeds=1)
    plan = sweep_here(study, tmp_path, stop_after=0).schedule
    (job,) = plan.cells[0].waiting.values()
    watched = progress.Progress(plan, heartbeat.Heartbeat(Folder(tmp_path), "a", SweepProgress()))
    watched.advanced(job, resumed, texts=0)
    now[0] = 60
    watched.advanced(job, resumed + 0.1, texts=100)
    left = watched.refresh([(job, "pid 7")], 1, 1).seconds_left
    assert left == pytest.approx(600 * (0.9 - resumed))
