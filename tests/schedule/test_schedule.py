"""The schedule, driven with made-up runs. Nothing is trained, and no feature is computed."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest
from ray import tune
from scipy.stats import norm

from gele_ray import Row, Search, Study, read_results
from gele_ray.models import Blend, NaiveBayes
from gele_ray.schedule.executor import Backlog
from gele_ray.schedule.schedule import Schedule
from gele_ray.store.files import to_parquet
from gele_ray.store.runs import EPOCHS, PREDICTIONS
from gele_ray.study.options import Options
from gele_ray.training.run import blank_run
from gele_ray.training.scoring import FinalPredictions, SplitLabels
from tests.support import Scripted, numbered

DATA = numbered(300, train=[(f"train {i} {'ab'[i % 2]}", "ab"[i % 2]) for i in range(1800)])


@dataclass(frozen=True, kw_only=True)
class Untrainable(Scripted):
    def start(self, train, seed, hardware):
        pytest.fail("the schedule trained a model")


def network(accuracy):
    return Row(Untrainable(curve=[0.5, accuracy]), {"x": tune.uniform(0.68, 0.72)})


ROWS = {"MNB": NaiveBayes(), "fair": network(0.9), "poor": network(0.6), "Blend": Blend()}
STUDY = Study(datasets=[DATA], models=ROWS, search=Search(trials=3, halving=True), seeds=3)


def made_up(job, runs):
    """Stores a run that is right about as often as its model's curve says, or else 75%."""
    rng, settings = np.random.default_rng(int(job.run_id[:8], 16)), job.model.settings()
    accuracy = settings["curve"][-1] if "curve" in settings else 0.75
    splits = {n: SplitLabels.of(s, job.splits["train"]) for n, s in job.splits.items()}
    del splits["train"]

    def scores_on(split):
        signs = 2 * splits[split].labels - 1
        second = norm.cdf(signs * norm.ppf(accuracy) + rng.normal(size=len(signs)))
        yield np.c_[1 - second, second].astype(np.float32)

    found = FinalPredictions.of(splits, scores_on, job.metric)
    check = {"validation_score": found.metrics["validation"][job.metric]}
    files = {EPOCHS: to_parquet(pa.Table.from_pylist([check]))}
    files |= {PREDICTIONS: found.content} if job.stage == "final" else {}
    return runs.commit(replace(blank_run(job, "done"), scores=found.metrics), files)


def drive(study, folder, rng, most=None, fails=lambda job: False):
    """Ends the ready jobs in a random order. Returns the schedule, and the jobs as they ended."""
    schedule, ended = Schedule(study, "study", Options(out=str(folder))), []
    schedule.runs.folder.create()
    while True:
        while jobs := schedule.jobs() + schedule.derived_jobs():
            job = rng.choice(jobs)
            assert all(map(schedule.runs.find, job.needs)), "it was handed out too early"
            if len(ended) == most:
                return schedule, ended
            if hasattr(job, "execute"):
                job.execute(schedule.runs)
            elif fails(job):
                schedule.finish(job, schedule.runs.commit(blank_run(job, "failed", "made up"), {}))
            else:
                schedule.finish(job, made_up(job, schedule.runs))
                ended.append(job)
        schedule.record()
        if not schedule.extend(lambda said: None):
            return schedule, ended


def outcome(folder):
    results = read_results(folder)
    return results.runs.drop("path").rows(), results.verdicts.rows()


def ids(jobs):
    return sorted(job.run_id for job in jobs)


def test_runs_that_end_in_any_order_give_the_same_study(tmp_path):
    schedule, first = drive(STUDY, tmp_path / "0", random.Random(0))
    # The study has all the policies at work: a dropped row, a confirmation and a refit.
    assert [cell.spec.key.model for cell in schedule.cells if cell.dropped] == ["poor"]
    assert {cell.spec.key.search for cell in schedule.cells} == {0, 1, 2}
    assert read_results(tmp_path / "0").recommendation["test_refitted"][0]
    assert not schedule.has_work and len(set(ids(first))) == len(first)
    for seed in (1, 2, 3):
        _, ended = drive(STUDY, tmp_path / str(seed), random.Random(seed))
        assert ids(ended) == ids(first) and ended != first
        assert outcome(tmp_path / str(seed)) == outcome(tmp_path / "0")


def test_it_follows_from_the_stored_runs_alone(tmp_path):
    _, whole = drive(STUDY, tmp_path / "whole", random.Random(0))
    parts = [drive(STUDY, tmp_path / "parts", random.Random(n), n)[1] for n in (4, 9, 8, 999, 0)]
    assert ids(job for part in parts for job in part) == ids(whole)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_a_job_names_the_runs_that_decide_it(tmp_path):
    schedule, ended = drive(replace(STUDY, confirm=False), tmp_path, random.Random(0))
    fair = [job for job in ended if job.title.startswith("fair")]
    assert Counter(job.rows.count(job.splits) for job in fair) == {200: 3, 600: 1, 1800: 3}
    assert {job.needs for job in fair[-3:]} == {(fair[-4].run_id,)}
    final, refit = (job for job in ended if job.title.startswith("MNB") and job.stage == "final")
    assert refit.needs == (final.run_id,) and refit.rows.splits == ("train", "validation")
    (blend,) = schedule.derived_cells
    assert final.run_id in blend.finals[0].details["members"]


def test_a_failed_run_holds_up_its_own_row_and_is_handed_out_by_the_next_command(tmp_path):
    rows = {"a": network(0.8), "b": network(0.7)}
    study = Study(datasets=[DATA], models=rows, search=Search(trials=2), seeds=1, confirm=False)
    schedule, ended = drive(study, tmp_path, random.Random(0), fails=lambda j: j.title[0] == "b")
    assert len(schedule.failures) == 2 and [job.title[0] for job in ended] == ["a"] * 3
    assert [job.title[0] for job in drive(study, tmp_path, random.Random(0))[1]] == ["b"] * 3


def test_two_rows_share_a_job(tmp_path):
    study = Study(datasets=[DATA], models={"a": Untrainable(), "b": Untrainable()}, seeds=2)
    schedule, ended = drive(study, tmp_path, random.Random(0))
    assert len(ended) == 2 and all(cell.complete for cell in schedule.cells)


def test_the_width_of_a_study_follows_its_work(tmp_path):
    study = Study(datasets=[DATA], models={"m": network(0.8)}, search=Search(trials=4), seeds=3)
    schedules = (drive(study, tmp_path, random.Random(0), 1)[0] for _ in range(7))
    assert [Backlog(one, one.cells).width for one in schedules] == [2, 2, 2, 3, 2, 1, 0]
