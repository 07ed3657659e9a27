"""A study's Tune scheduler and callbacks, without a running Ray. test_tune.py has one."""

import asyncio
from dataclasses import replace
from unittest.mock import Mock

import pytest
from optuna.samplers import TPESampler
from ray import tune
from ray.tune import schedulers
from ray.tune.experiment import Trial
from ray.tune.logger import TBXLoggerCallback
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule

from gele_ray import InputError, Row, Search, Study
from gele_ray.cluster.workers.callbacks import Callbacks
from gele_ray.cluster.workers.job_queue import JobQueue, WorkerState
from gele_ray.cluster.workers.schedulers import CellScheduler, trial_config
from gele_ray.common.hardware import Hardware
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.folder import Folder
from gele_ray.study.options import Options
from gele_ray.sweep.plan_text import describe_plan
from gele_ray.training.feature_files import FeatureFiles
from gele_ray.training.run import execute
from tests.support import Scripted, numbered, sweep_here

MODEL = Scripted(curve=[0.7, 0.8, 0.85, 0.9])


def study_with(scheduler, model=MODEL, values=(0.7, 0.6, 0.5, 0.4), **more):
    search = Search({"x": tune.choice(values)}, scheduler=scheduler)
    return Study(datasets=[numbered()], models={"m": model, **more}, search=search, seeds=1)


def drive(study, out, most=None):
    """Trains here, and asks the scheduler as the driver would. Returns the schedule and runs."""
    sweep_here(replace(study, search=None), out / "features")
    schedule, judges, trained = Schedule(study, "study", Options(out=str(out))), {}, []
    schedule.runs.folder.create()
    while schedule.jobs() and len(trained) != most:
        job, trial = schedule.jobs()[0], Trial("any", stub=True)
        cell = next(cell for cell in schedule.cells if cell.waits_for(job))
        if search := job.stop.scheduled_in:
            judge = judges.setdefault(search, CellScheduler(cell.spec.scheduler.value, cell))
            trial.set_status(Trial.RUNNING)
            judge.start(job, trial)

        def report(event, search=search, trial=trial):
            result = {**event, "training_iteration": event["epoch"]}
            return search and judges[search].stops(trial, result)

        ready = replace(job, features=FeatureFiles().of(job))
        trained.append(execute(ready, schedule.runs, Hardware(), report))
        schedule.finish(job, trained[-1])
    schedule.record()
    return schedule, trained


def ends(runs):
    return [(run.status, run.validation_score) for run in runs]


def test_a_resumed_search_judges_by_the_stored_trials_and_repeats_none(tmp_path):
    study = study_with(ASHAScheduler(grace_period=2))
    trained = [run for _ in range(6) for run in drive(study, tmp_path, most=1)[1]]
    stopped = [("pruned", 0.7), ("pruned", 0.6), ("pruned", 0.5)]
    assert ends(trained) == [("done", 0.9), *stopped, ("done", 0.9)]


def test_a_stopped_trial_counts_only_in_its_own_search(tmp_path):
    study = study_with(ASHAScheduler(grace_period=2))
    drive(study, tmp_path)
    later = drive(study_with(ASHAScheduler(grace_period=3)), tmp_path)[1]
    assert ends(later) == [("pruned", 0.75), ("pruned", 0.65), ("pruned", 0.55)]
    assert len(sweep_here(study_with(None), tmp_path).trained) == 3
    again, trained = drive(study, tmp_path)
    assert not trained and sum(bool(t.pruned) for t in again.cells[0].entry().trials) == 3


def test_the_best_trial_is_chosen_though_max_t_stopped_it(tmp_path):
    model = Scripted(curve=[0.3, 0.4, 0.5, 0.9], patience=1, x=0.1)  # at 0.1 it ends by itself
    schedule, trained = drive(study_with(ASHAScheduler(max_t=3), model, (0.1, 0.7)), tmp_path)
    assert ends(trained) == [("done", 0), ("pruned", 0.5), ("done", 0.9)]
    assert schedule.cells[0].chosen == {"x": 0.7}


def test_the_median_rule_stops_trials_and_never_pauses(tmp_path):
    rule = MedianStoppingRule("epoch", grace_period=1, min_samples_required=2)
    statuses = [run.status for run in drive(study_with(rule), tmp_path)[1]]
    assert statuses == ["done", "done", "pruned", "pruned", "done"]


def test_a_scheduler_that_pauses_or_lacks_its_metric_ends_the_sweep_with_the_cause(tmp_path):
    class Pauses(schedulers.FIFOScheduler):
        def on_trial_result(self, *_):
            return self.PAUSE

    misspelt = ASHAScheduler(metric="validation_acuracy")
    for scheduler, said in [(Pauses(), "Pauses pauses"), (misspelt, "validation_accuracy")]:
        (cell,) = Schedule(study_with(scheduler), "study", Options(out=str(tmp_path))).cells
        judge, trial = CellScheduler(scheduler, cell), Trial("any", stub=True)
        judge.start(next(iter(cell.waiting.values())), trial)
        with pytest.raises(InputError, match=said):
            judge.stops(trial, {"validation_score": 1, "validation_accuracy": 1})


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"scheduler": schedulers.HyperBandForBOHB()}, "pauses trials"),
        (
            {"scheduler": schedulers.PopulationBasedTraining(hyperparam_mutations={"x": [1]})},
            "pauses trials",
        ),
        ({"scheduler": MedianStoppingRule(hard_stop=False)}, "pauses trials"),
        ({"scheduler": ASHAScheduler(metric="mean_accuracy")}, "no trial reports"),
        ({"scheduler": ASHAScheduler(time_attr="epochs")}, "no trial reports"),
        ({"scheduler": ASHAScheduler(mode="min")}, "Leave `mode` out"),
        ({"scheduler": ASHAScheduler(), "prune": True}, "Keep one"),
        ({"scheduler": ASHAScheduler}, "one of Ray Tune's"),
        ({"sampler": TPESampler}, "one of Optuna's"),
        ({"sampler": "tpe"}, "one of Optuna's"),
    ],
)
def test_what_could_not_work_is_refused_when_it_is_written(given, said):
    with pytest.raises(InputError, match=said):
        Search(**given)


@pytest.mark.parametrize("callbacks", [TBXLoggerCallback(), [TBXLoggerCallback], [print]])
def test_callbacks_must_be_a_list_of_tunes(callbacks):
    with pytest.raises(InputError, match="a list of Ray Tune's"):
        replace(study_with(None), callbacks=callbacks)


def test_a_scheduler_or_a_callback_takes_ray_and_serial_says_what_it_lacks(tmp_path):
    def planned(study, executor="auto"):
        schedule = Schedule(study, "study", Options(out=str(tmp_path), executor=executor))
        forecast = Forecast(schedule, None)
        return {stage.place for stage in forecast.stages}, describe_plan(schedule, forecast)

    plain, scheduled = study_with(None), study_with(ASHAScheduler())
    logged = replace(plain, callbacks=[TBXLoggerCallback()])
    assert [planned(s)[0] for s in (plain, scheduled, logged)] == [{"this process"}, *[{"ray"}] * 2]
    assert "TBXLoggerCallback will not be called" in planned(logged, "serial")[1]
    with pytest.raises(InputError, match="serial starts no Ray"):
        planned(scheduled, "serial")


def test_only_a_networks_trials_are_scheduled_and_a_config_holds_the_settings(tmp_path):
    study = study_with(ASHAScheduler(), quick=Scripted(), fixed=Row(MODEL, space={}))
    cells = Schedule(study, "study", Options(out=str(tmp_path))).cells
    jobs = [list(cell.waiting.values())[-1] for cell in cells]
    assert [bool(job.stop.scheduled_in) for job in jobs] == [True, False, False]
    config = trial_config(jobs[0], cells[0])
    assert (config["model"], config["x"], config["patience"]) == ("m", 0.4, 10)


def test_a_worker_that_takes_over_is_stopped_at_the_same_check():
    async def play():
        queue = JobQueue()
        await queue.resize(1)
        await queue.post("trial", b"job")
        await queue.take(WorkerState(0, "first", "node"))
        waiting = asyncio.create_task(queue.stops_at("trial", 2))
        await queue.judge("trial", 1, False)
        await asyncio.sleep(0)
        assert not waiting.done()
        await queue.judge("trial", 2, True)
        await queue.take(WorkerState(0, "second", "node"))
        return [await waiting, *[await queue.stops_at("trial", check) for check in (1, 2)]]

    assert asyncio.run(play()) == [True, False, True]


def test_a_trials_files_are_copied_to_a_uri_when_it_ends(tmp_path):
    class Writes(tune.Callback):
        def on_trial_complete(self, iteration, trials, trial, **info):
            for name in ("notes.txt", "params.pkl"):
                (tmp_path / "staged" / name).write_text(trial.trial_id)

    (tmp_path / "staged").mkdir()
    callbacks = Callbacks([Writes()], Folder((tmp_path / "store").as_uri()))
    trial = Mock(local_path=str(tmp_path / "staged"), trial_id="1a", config={})
    callbacks.start(trial)
    callbacks.end(trial, failed=False)
    assert [(f.name, f.read_text()) for f in tmp_path.glob("store/*/*")] == [("notes.txt", "1a")]


def test_a_callback_that_cannot_be_set_up_is_refused(tmp_path):
    class Keyless(tune.Callback):
        def setup(self, **info):
            raise ValueError("No API key.")

    with pytest.raises(InputError, match="Keyless cannot be set up: No API key"):
        Callbacks([Keyless()], Folder(tmp_path))
