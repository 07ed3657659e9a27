from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
from ray import tune

from gele_ray import Search, Study
from gele_ray.data import distant_cue
from gele_ray.schedule.cost import flops, throughput
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.cost.resources import Capacity, NodeType
from gele_ray.schedule.cost.work import COUNTED, EARLIER, PROBED
from gele_ray.schedule.schedule import Schedule
from gele_ray.study.options import Options
from tests.support import TINY, Scripted, _ScriptedLearner, numbered, sweep_here

TWO_CORES = Capacity([NodeType(2, 0)], 8)


@dataclass(frozen=True, kw_only=True)
class Costly(Scripted):
    def flops(self, words):
        return 1e12


def forecast_of(study, out, capacity=TWO_CORES, **options):
    return Forecast(Schedule(study, "study", Options(out=str(out), **options)), capacity)


def test_a_cells_own_runs_set_its_throughput(tmp_path):
    study = Study(datasets=[numbered()], models={"m": Scripted()}, seeds=2)
    seconds = sweep_here(study, tmp_path).results.runs["seconds"].mean()
    found = forecast_of(study, tmp_path, seeds=12, dry_run=True, executor="ray")
    assert found.timed_by == {EARLIER: 10} and found.worker_seconds == pytest.approx(10 * seconds)
    assert found.wall_seconds == pytest.approx(flops.RAY_SECONDS + flops.POOL_SECONDS + 5 * seconds)


def test_a_stored_trial_is_scaled_to_the_settings_that_are_left_to_train(tmp_path):
    search = Search({"max_epochs": tune.choice([1, 8])}, trials=2)
    models = {"m": Costly(curve=[0.5] * 7 + [0.9], max_epochs=1)}
    study = Study(datasets=[numbered()], models=models, search=search, seeds=1)
    short, long = (
        run.seconds
        for run in sweep_here(study, tmp_path, stop_after=2).schedule.cells[0].results.values()
    )
    assert forecast_of(study, tmp_path).worker_seconds == pytest.approx(
        (8 * short + long) / 2, 1e-3
    )


def test_a_smaller_scale_times_the_same_row_on_the_same_device(tmp_path, monkeypatch):
    monkeypatch.setattr(throughput, "MIN_TIMED_RUN_SECONDS", 0)
    study = Study(datasets=[numbered()], models={"m": Costly()}, seeds=1)
    (seconds,) = sweep_here(study, tmp_path, max_train=25).results.runs["seconds"]
    (work,) = forecast_of(study, tmp_path).work
    assert work.seconds == pytest.approx(4 * seconds, rel=0.01)
    assert forecast_of(study, tmp_path, Capacity([NodeType(2, 1)], 8)).timed_by == {COUNTED: 1}
    assert forecast_of(replace(study, models={"m": Costly(x=0)}), tmp_path).timed_by == {COUNTED: 1}


def test_a_probe_forecasts_the_time_that_the_run_then_takes(tmp_path, monkeypatch):
    """On a pretend clock, which moves by a second for each text that is trained on or scored."""
    clock, step, probabilities = [0], _ScriptedLearner.step, _ScriptedLearner.probabilities

    def timed(method):
        def run(learner, texts):
            clock[0] += len(texts)
            learner.epoch %= 3
            return method(learner, texts)

        return run

    monkeypatch.setattr(_ScriptedLearner, "step", timed(step))
    monkeypatch.setattr(_ScriptedLearner, "probabilities", timed(probabilities))
    monkeypatch.setattr(
        throughput, "time", SimpleNamespace(perf_counter=lambda: clock[0], monotonic=lambda: 0)
    )
    study = Study(datasets=[numbered()], models={"m": Scripted(curve=[0.5, 0.6, 0.7])}, seeds=1)
    found, clock[0] = forecast_of(study, tmp_path, dry_run=True), 0
    sweep_here(study, tmp_path, keep_weights="none")
    assert found.timed_by == {PROBED: 1}
    assert found.worker_seconds == pytest.approx(clock[0], rel=0.01)


def test_the_disk_forecast_is_near_what_is_written_and_a_probe_that_raises_is_counted(tmp_path):
    models = {"m": TINY.but(word_dim=300, filters=16), "bad": Scripted(fate="raise")}
    study = Study(datasets=[distant_cue(200)], models=models, seeds=2)
    found = forecast_of(study, tmp_path, dry_run=True)
    assert found.timed_by == {PROBED: 2, COUNTED: 2} and not list(tmp_path.iterdir())
    sweep_here(study, tmp_path)
    written = sum(file.stat().st_size for file in tmp_path.glob("runs/*/*/*"))
    assert found.results_bytes == pytest.approx(written, rel=0.2)


@pytest.mark.parametrize(
    ("model", "capacity", "options", "serial"),
    [
        (Scripted(), TWO_CORES, {}, True),
        (Costly(), TWO_CORES, {}, False),
        (Scripted(), Capacity([NodeType(2, 1)], 8), {}, False),
        (Scripted(), TWO_CORES, {"address": "auto"}, False),
        (Scripted(), TWO_CORES, {"executor": "ray"}, False),
        (Costly(), TWO_CORES, {"executor": "serial"}, True),
    ],
)
def test_auto_is_serial_only_for_a_small_study_on_this_machines_cpu(
    tmp_path, model, capacity, options, serial
):
    study = Study(datasets=[numbered()], models={"m": model})
    assert forecast_of(study, tmp_path, capacity, **options).serial == serial
