import random
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray import tune

from gele_ray import Row, Search, Study
from gele_ray.cli.main import main
from gele_ray.training.pruning import cut_after, floor_under
from tests.support import Scripted, numbered, out_of_order, sweep_here

MODEL = Scripted(curve=[0.7, 0.8, 0.85, 0.9, 0.95])
SEARCH = Search({"x": tune.uniform(0.3, 1.1)}, trials=14, prune=True)
STUDY = Study(datasets=[numbered()], models={"m": MODEL}, search=SEARCH, seeds=2)
WHOLE = replace(STUDY, search=replace(SEARCH, prune=False))


def story(outcome, model="m"):
    runs = outcome.results.runs.filter(model=model)
    return runs.select("run_id", "status", "validation_score").rows()


def test_trials_that_lag_stop_early_but_no_seed_does(tmp_path):
    runs = sweep_here(STUDY, tmp_path).results.runs
    checks = [len(pl.read_parquet(tmp_path / path / "epochs.parquet")) for path in runs["path"]]
    assert set(zip(runs["status"], checks, strict=True)) == {("done", 5), ("pruned", 2)}
    pruned = runs.filter(status="pruned")
    assert pruned["trial"].min() >= 4 and set(pruned["stage"]) == {"search"}
    assert main(["report", str(tmp_path)]) == 0
    assert f"{len(pruned)} trials pruned" in (tmp_path / "studies/study/report.html").read_text()


def test_the_search_is_the_same_on_any_workers_after_any_stop_and_beside_other_cells(tmp_path):
    expected = story(sweep_here(STUDY, tmp_path / "a"))
    assert "pruned" in str(expected)
    assert story(out_of_order(STUDY, tmp_path / "b", random.Random(0))) == expected
    while sweep_here(STUDY, tmp_path / "c", stop_after=3).trained:
        pass
    assert story(sweep_here(STUDY, tmp_path / "c")) == expected
    assert len(list(tmp_path.glob("c/runs/*/*"))) == 16
    better = replace(STUDY, models={"better": MODEL.but(curve=[1] * 5), "m": MODEL})
    assert story(sweep_here(better, tmp_path / "d")) == expected


@pytest.fixture
def listed():
    space = {"x": tune.choice([0.1, 0.7, 0.6, 0.5, 0.2, 0.3, 0.68])}
    return [replace(s, models={"m": Row(MODEL, space)}) for s in (STUDY, WHOLE)]


def test_a_stored_whole_run_is_judged_alike_and_not_trained_again(tmp_path, listed):
    pruning, whole = listed
    sweep_here(whole, tmp_path / "a")
    afterwards = sweep_here(pruning, tmp_path / "a")
    assert afterwards.trained == [] and story(afterwards) == story(sweep_here(pruning, tmp_path))
    assert [status for _, status, _ in story(afterwards)].count("pruned") == 2


def test_a_pruned_attempt_never_stands_for_a_whole_run(tmp_path, listed):
    pruning, whole = listed
    pruned = {run for run, status, _ in story(sweep_here(pruning, tmp_path)) if status == "pruned"}
    assert {job.run_id for job in sweep_here(whole, tmp_path).trained} == pruned


@given(st.lists(st.lists(st.integers(0, 9), max_size=6), min_size=1, max_size=8))
def test_a_trial_as_good_as_the_best_earlier_one_at_every_check_is_never_pruned(curves):
    best = [max(max(curve[:n], default=0) for curve in curves) for n in range(1, 8)]
    assert cut_after(best, floor_under(curves)) is None
