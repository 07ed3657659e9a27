"""One sweep on a real Ray with ASHA and Tune's loggers, read back by those tools' own readers."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from types import SimpleNamespace

import polars as pl
import pytest

from tests.cluster.harness import until
from tests.support import ROOT, python

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("ray")]

STUDY = """
import json, os, time
from dataclasses import dataclass
from pathlib import Path
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from gele_ray import Row, Search, Study
from tests.support import Scripted, numbered

here = Path.cwd()

@dataclass(frozen=True, kw_only=True)
class Eventful(Scripted):
    def start(self, train, seed, hardware):
        learner = super().start(train, seed, hardware)
        step = learner.step
        def eventful(rows):
            if (seed, self.x, learner.epoch) == (0, 0.7, 2) and not (here / "died").exists():
                (here / "died").touch()
                os.kill(os.getpid(), 9)
            while (seed, learner.epoch) == (1, 2) and not (here / "seen").exists():
                time.sleep(0.2)
            return step(rows)
        learner.step = eventful
        return learner

class Notes(tune.Callback):
    def on_experiment_end(self, trials, **info):
        with open(here / "notes.jsonl", "a") as file:
            print(json.dumps({str(t): t.last_result.get("status") for t in trials}), file=file)

class Broken(tune.Callback):
    def on_trial_result(self, **info):
        raise ConnectionError("no server")

study = Study(
    datasets=[numbered()],
    models={
        "strong": Eventful(curve=[0.8, 0.85, 0.9, 0.95]),
        "weak/one": Scripted(curve=[0.5, 0.55, 0.6, 0.65]),
        "raises": Row(Scripted(fate="raise"), space={}),
    },
    search=Search(
        {"x": tune.choice([0.7, 0.6, 0.5, 0.4])}, scheduler=ASHAScheduler(grace_period=2)
    ),
    seeds=1,
    confirm=False,
    callbacks=[
        Broken(), Notes(), TBXLoggerCallback(), JsonLoggerCallback(),
        MLflowLoggerCallback((here / "mlruns").as_uri(), experiment_name="mine"),
    ],
)
"""
SWEEP = ("-m", "gele_ray.sweep", "mine.py", "--max-workers", "1")
TOKEN, WAITING = "0" * 32, "strong on numbered, seed 1: epoch 2, validation 85.00"
SCORE = "validation_score"
MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}


def train_runs(dashboard):
    url, headers = f"{dashboard}/api/train/v2/runs/v1", {"Authorization": f"Bearer {TOKEN}"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, None, headers)) as response:
        return json.load(response)["train_runs"]


def cluster_page(dashboard, picture):
    """The text of the worker's row in the dashboard, or None without a browser."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        return None
    with sync_playwright() as playwright:
        flags = [
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
        ]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1700, "height": 1100})
        page.set_default_timeout(60_000)
        page.goto(f"{dashboard}/#/cluster")
        page.get_by_label("Authentication Token").last.fill(TOKEN)
        page.get_by_role("button", name="Submit").click()
        row = page.get_by_role("row").filter(has_text=f"ray::Worker {WAITING}")
        row.scroll_into_view_if_needed()
        page.screenshot(path=picture)
        return " ".join(row.inner_text().split())


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    (folder / "mine.py").write_text(STUDY)
    environment = {**os.environ, **MLFLOW, "PYTHONPATH": str(ROOT), "RAY_AUTH_TOKEN": TOKEN}
    with (folder / "err.txt").open("w") as err:
        sweep = subprocess.Popen([sys.executable, *SWEEP], cwd=folder, env=environment, stderr=err)

    def printed():
        assert sweep.poll() is None, (folder / "err.txt").read_text()
        return (folder / "err.txt").read_text()

    try:
        dashboard = until(lambda: re.search(r"dashboard: (\S+)", printed()))[1]
        until(lambda: printed() and (folder / "died").exists())
        until(lambda: printed() and WAITING in str(train_runs(dashboard)))
        listed, row = train_runs(dashboard), cluster_page(dashboard, folder / "dashboard.png")
        live = list(folder.glob("results/tune/mine/strong on numbered, seed 1 */events.*"))
        (folder / "seen").touch()
        assert sweep.wait(300) == 1
    finally:
        sweep.terminate()
        sweep.wait()
    runs = pl.read_parquet(folder / "results/studies/mine/runs.parquet")
    err = (folder / "err.txt").read_text()
    return SimpleNamespace(folder=folder, err=err, runs=runs, listed=listed, row=row, live=live)


def stored_curves(swept):
    runs = swept.runs.filter(pl.col("status") != "failed").select("run_id", "path").rows()
    return {
        run_id: list(pl.read_parquet(swept.folder / "results" / path / "epochs.parquet")[SCORE])
        for run_id, path in runs
    }


def test_each_cells_lagging_trials_are_stopped_and_a_killed_worker_changes_nothing(swept):
    curves = stored_curves(swept)
    for model in ("strong", "weak/one"):  # the weak row's best is below all of the strong one's
        runs = swept.runs.filter(model=model).select("status", "run_id").rows()
        lengths = [(status, len(curves[run_id])) for status, run_id in runs]
        assert lengths == [("done", 4), *[("pruned", 2)] * 3, ("done", 4)]


def test_a_stopped_trial_is_not_trained_again(swept):
    again = python(*SWEEP, "--models", "strong,weak/one", cwd=swept.folder, **MLFLOW)
    assert "Runs: 0 to train, 10 reused." in again.stderr, again.stderr


def test_the_plan_and_the_methods_say_that_it_depends_on_timing(swept):
    assert re.search("Scheduler: ASHAScheduler .* depends on timing", swept.err)
    assert "Tune's files go to results/tune/mine." in swept.err
    assert "depends on timing" in (swept.folder / "results/studies/mine/methods.md").read_text()


def test_tensorboard_finds_each_trials_curve_and_settings(swept):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams import metadata

    curves, settings = stored_curves(swept), dict(swept.runs["run_id", "settings"].rows())
    for trial in swept.folder.glob("results/tune/mine/[sw]*"):
        events = EventAccumulator(str(trial)).Reload()
        content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        found = metadata.parse_session_start_info_plugin_data(content).hparams
        run_id, points = found["run_id"].string_value, events.Scalars(f"ray/tune/{SCORE}")
        assert [point.value for point in points] == pytest.approx(curves.pop(run_id))
        assert [point.step for point in points] == list(range(1, len(points) + 1))
        assert found["x"].number_value == json.loads(settings[run_id])["x"]
        assert trial.name.startswith(found["model"].string_value.replace("/", "_"))
    assert not curves
    assert swept.live and not list(swept.folder.glob("results/**/*.pkl"))


def test_mlflow_has_each_run_and_how_it_ended(swept, monkeypatch):
    for name, value in MLFLOW.items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    client = MlflowClient((swept.folder / "mlruns").as_uri())
    runs = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    ends = {run.data.params["run_id"]: run.info.status for run in runs}
    stored = swept.runs["run_id", "status"].rows()
    assert ends == {run: "FAILED" if status == "failed" else "FINISHED" for run, status in stored}
    (final,) = [run for run in runs if run.info.run_name == "strong on numbered, seed 1"]
    assert (final.data.metrics[SCORE], final.data.metrics["epoch"]) == (0.95, 4)


def test_callbacks_hear_of_real_trials_only_and_a_broken_one_is_named_once(swept):
    (ends,) = map(json.loads, (swept.folder / "notes.jsonl").read_text().splitlines())
    assert sorted(ends.values()) == sorted(swept.runs["status"])
    assert ends["weak/one on numbered, trial 3 (x 0.4)"] == "pruned"
    assert swept.err.count("Broken.on_trial_result raised ConnectionError") == 1


def test_the_dashboard_shows_each_workers_trial_and_its_latest_score(swept):
    (run,) = [run for run in swept.listed if run["status"] == "RUNNING"]
    assert (run["name"], run["status_detail"]) == ("mine, worker 0", WAITING)
    (worker,) = [w for a in run["attempts"] for w in a["workers"] if a["status"] == "RUNNING"]
    assert swept.row is None or str(worker["pid"]) in swept.row
