"""In which order rows get their turn, with made-up runs and encoders that are never run."""

from dataclasses import dataclass, replace

import pytest
from ray import tune

from gele_ray import Row, Search, Study
from gele_ray.common.hardware import FINE_TUNING_GPU_SHARE
from gele_ray.common.time_limit import TimeLimit
from gele_ray.models import NaiveBayes
from gele_ray.schedule.cost import forecast as forecasts
from gele_ray.schedule.cost.flops import CORE_FLOPS
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.cost.resources import Capacity, NodeType
from gele_ray.schedule.executor import missing_features
from gele_ray.schedule.schedule import Schedule
from gele_ray.schedule.scope import Scope
from gele_ray.store.sweeps import SweepProgress
from gele_ray.study.options import Options
from gele_ray.sweep import driver, progress
from gele_ray.sweep.executors import Machines
from gele_ray.sweep.heartbeat import Heartbeat
from tests.schedule.test_schedule import DATA, Untrainable, made_up
from tests.support import Spaces

TWO_CORES = Capacity([NodeType(2, 0)], 8)
TEXTS, TRAIN_ROWS = 2400, 1800


@dataclass(frozen=True)
class Pass(Spaces):
    gpu_share = 0.25

    name: str
    seconds: float  # for all texts, by the count

    def key(self):
        return f"made-up-{self.name}"

    def flops(self, words):
        return self.seconds * CORE_FLOPS / TEXTS


@dataclass(frozen=True, kw_only=True)
class Frozen(Untrainable):
    family = "made_up_frozen"

    encoder: str
    seconds: float = 60

    def featurizer(self):
        return Pass(self.encoder, self.seconds)

    def schedule(self):
        return NaiveBayes().schedule()


@dataclass(frozen=True, kw_only=True)
class Network(Untrainable):
    encoder: str | None = None
    seconds: float = 20  # of a run, by the count

    def flops(self, words):
        return self.seconds * CORE_FLOPS / TRAIN_ROWS / len(self.curve)

    @property
    def gpu_share(self):
        return FINE_TUNING_GPU_SHARE if self.encoder else 0


def network(searched=False, **settings):
    space = {"x": tune.uniform(0.68, 0.72)} if searched else {}
    return Row(Network(curve=[0.5, 0.9], **settings), space)


ROWS = {
    "MNB": NaiveBayes(),
    "a": Frozen(encoder="a", curve=[0.7]),
    "a again": Frozen(encoder="a", curve=[0.75]),
    "b": Frozen(encoder="b", curve=[0.9]),
    "a:top": network(encoder="a", seconds=200),
    "b:top": network(encoder="b", seconds=200),
    "large": Frozen(encoder="large", seconds=600),
    "b:lora": network(searched=True, encoder="b", seconds=300),
    "CNN": network(searched=True),
}


@dataclass(frozen=True)
class Stopped(TimeLimit):
    """No time passes."""

    @property
    def working_seconds_left(self):
        return self.seconds


@pytest.fixture(autouse=True)
def encoded(monkeypatch):
    """The passes that count as done. A row's encoder is its setting of that name."""
    done = set()

    def missing(cells):
        return [part for part in missing_features(cells) if part.featurizer not in done]

    monkeypatch.setattr(forecasts, "missing_features", missing)
    monkeypatch.setattr(
        Scope, "encoder_of", lambda scope, name: getattr(scope.rows[name].model, "encoder", None)
    )
    return done


def schedule_of(rows, folder, seconds=None):
    study = Study(datasets=[DATA], models=rows, search=Search(trials=1, halving=True), seeds=3)
    schedule = Schedule(study, "study", Options(out=str(folder), time=seconds and Stopped(seconds)))
    schedule.runs.folder.create()
    return schedule


def turns(schedule, encoded, slowness=1.0):
    """Returns each stage's rows and place, and the jobs. Encoding takes `slowness` of its count."""
    stages, ended, machines = [], [], Machines(lambda: TWO_CORES)
    for stage, _ in driver._stages(schedule, Forecast(schedule, TWO_CORES), machines):
        stages.append((stage.rows, stage.place))
        encoded.update(stage.features)
        while jobs := [job for c in stage.own(schedule.cells) for job in c.waiting.values()]:
            run, featurizer = made_up(jobs[0], schedule.runs), jobs[0].model.featurizer()
            seconds = slowness * getattr(featurizer, "seconds", 0)
            schedule.finish(jobs[0], replace(run, details={"feature_seconds": seconds}))
            ended.append(jobs[0])
    return stages, ended


def test_tuning_waits_only_for_the_frozen_rows_that_choose_its_encoder(tmp_path, encoded):
    stages, ended = turns(schedule_of(ROWS, tmp_path, 1200), encoded, slowness=0.2)
    order = [["MNB"], ["a", "a again"], ["b"], ["b:top"], ["large"], ["b:lora", "CNN"]]
    assert stages == [(rows, "processes") for rows in order]
    # With nothing to search, it climbs no rung.
    assert [job.stage for job in ended if ":top" in job.title] == ["final"] * 3


def test_what_was_measured_decides_what_is_put_off_and_changes_no_run(tmp_path, encoded):
    rows = {name: ROWS[name] for name in ("b", "large", "CNN")}
    found = {}
    for slowness in (0.2, 3):
        encoded.clear()
        stages, ended = turns(schedule_of(rows, tmp_path / str(slowness), 300), encoded, slowness)
        found[slowness] = [rows[0] for rows, _ in stages], sorted(job.run_id for job in ended)
    assert found[0.2][0] == ["b", "large", "CNN"] and found[3][0] == ["b", "CNN", "large"]
    assert found[0.2][1] == found[3][1]


def test_a_row_that_waits_for_a_late_one_on_the_rungs_is_put_off_with_it(tmp_path):
    rows = {"slow": network(True, seconds=9000), "CNN": ROWS["CNN"], "b": ROWS["b"]}
    stages = Forecast(schedule_of(rows, tmp_path, 300), TWO_CORES).stages
    assert [stage.rows for stage in stages] == [["b"], ["slow", "CNN"]]


def test_the_time_left_takes_each_family_at_its_own_pace_and_ends_at_the_limit(tmp_path):
    rows = {"MNB": NaiveBayes(), "net": network(seconds=100)}
    # The network has two rungs and three seeds, on two workers.
    for limit, expected in ((None, 100 * (1 / 9 + 1 / 3 + 3) / 2), (60, 60)):
        schedule = schedule_of(rows, tmp_path / str(limit), limit)
        watched = progress.Progress(schedule, Heartbeat(schedule.runs.folder, "a", SweepProgress()))
        watched.expect(Forecast(schedule, TWO_CORES), [])
        while schedule.cells[0].waiting:  # each takes 20 times its count
            job = next(iter(schedule.cells[0].waiting.values()))
            schedule.finish(job, run := replace(made_up(job, schedule.runs), seconds=6))
            watched.finished(job, run, 0)
        assert watched.refresh([], 2, 2).seconds_left == pytest.approx(expected, rel=0.01)
