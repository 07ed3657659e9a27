"""The six rules of docs/architecture.md, "Fair by construction", on both executors."""

import json
import math
import random

import numpy as np
import polars as pl
import pytest
from ray import tune
from safetensors.numpy import load

from gele_ray import Search, Study
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.spaces import read_space
from gele_ray.report.formats import to_markdown
from gele_ray.report.scores import score_table
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.search.suggestions import Suggestions
from gele_ray.store.folder import Folder
from gele_ray.store.runs import Runs
from tests.support import Listed, Scripted, numbered, out_of_order, python, sweep_here
from tests.sweep import fair_study

pytestmark = pytest.mark.xdist_group("ray")

X = {"x": tune.uniform(0, 1)}


def study(models, space=X, trials=8, **others):
    others = {"datasets": [numbered()], "seeds": 2, **others}
    return Study(models=models, search=Search(space, trials=trials), **others)


@pytest.fixture(scope="module")
def by_executor(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("fair"), {}
    for executor in ("serial", "ray"):
        flags = ["--executor", executor, "--out", folder / executor, "--keep-weights", "all"]
        cache = str(folder / f"{executor}-cache")
        done = python("-m", "gele_ray.sweep", fair_study.__file__, *flags, GELE_RAY_CACHE=cache)
        assert done.returncode == 0 and ("Ray dashboard" in done.stderr) == (executor == "ray")
        found[executor] = StudyResults.read(Folder(folder / executor), "fair_study")
    return found


@pytest.fixture(params=["serial", "ray"])
def results(by_executor, request):
    return by_executor[request.param]


def searched(results, model):
    runs = results.runs.filter(model=model, stage="search").sort("trial")
    return [json.loads(params) for params in runs["params"]]


def stored(results, model, name):
    """That file of each of the model's seeds."""
    paths = results.finals("numbered", model)["path"]
    return [results.folder.read(f"{path}/{name}") for path in paths]


@pytest.mark.parametrize("model", ["GELE", "LSVM"])
def test_1_the_vocabulary_sees_the_train_split_alone(results, model):
    weights = load(stored(results, model, "weights.safetensors")[0])
    words = Vocabulary.from_array(weights["vocabulary"]).words.to_pylist()
    assert set(words) == {"train", "a", "b", *map(str, range(100))}


def test_1_splits_do_not_depend_on_the_seed(tmp_path):
    outcome = sweep_here(study({"m": Scripted()}, trials=0, seeds=3), tmp_path, max_test=10)
    tables = list(map(pl.read_parquet, stored(outcome.results, "m", "predictions.parquet")))
    assert len(tables) == 3
    assert len({tuple(table["example"]) for table in tables}) == 1
    assert tables[0].filter(split="test")["label"].value_counts()["count"].to_list() == [5, 5]


def test_2_every_cell_gets_the_same_budget_and_starts_as_written(results):
    assert [len(searched(results, model)) for model in ("inside", "outside", "own")] == [8] * 3
    assert searched(results, "inside")[0] == {"x": 0.123456789}
    assert all(0 <= params["x"] <= 1 for params in searched(results, "outside"))
    assert all(0.25 <= params["x"] <= 0.75 for params in searched(results, "own"))


def search(space, objective, budget, seed=0):
    space = read_space(space)
    suggestions = Suggestions(space, dict.fromkeys(space), budget, 2, json.dumps, [], seed)
    asked = []
    while batch := suggestions.ask():
        asked += batch
        for params in batch:
            suggestions.tell(params, objective(**params))
    return asked


def test_2_tpe_takes_over_after_four_trials():
    rising, falling = search(X, lambda x: x, 6), search(X, lambda x: -x, 6)
    assert rising[:4] == falling[:4]
    assert rising[4] != falling[4]


def test_2_tpe_beats_random_search():
    def objective(lr, dropout):
        return -((math.log10(lr) + 3) ** 2) - 20 * (dropout - 0.3) ** 2

    space, rng = (
        {"lr": tune.loguniform(1e-5, 1), "dropout": tune.uniform(0, 1)},
        np.random.default_rng(0),
    )
    tpe = [max(objective(**p) for p in search(space, objective, 30, seed)) for seed in range(20)]
    at_random = [
        max(objective(10 ** rng.uniform(-5, 0), rng.uniform()) for _ in range(30))
        for _ in range(1000)
    ]
    assert np.median(tpe) > np.quantile(at_random, 0.7)


def test_2_a_repeat_costs_no_budget():
    space = {"a": tune.choice([1, 2, 3, 4]), "b": tune.randint(0, 3)}
    asked = search(space, lambda a, b: a + b, 11)
    assert len({json.dumps(params) for params in asked}) == len(asked) == 11


def test_2_a_small_space_is_enumerated(results):
    points = [(params["x"], params["patience"]) for params in searched(results, "small")]
    assert points[0] == (0.7, 10)
    assert sorted(points) == [(x, patience) for x in (0.5, 0.6, 0.7) for patience in (3, 10)]


def test_3_search_never_sees_a_test_split_and_finals_get_fresh_seeds(results):
    for run in map(Runs(results.folder).attempt, results.runs["path"]):
        assert ("test" in run.data) == ("cross" in run.data) == (run.stage == "final")
    trials, finals = (results.runs.filter(model="inside", stage=s) for s in ("search", "final"))
    assert trials["test_accuracy"].is_null().all() and trials["cross_macro_f1"].is_null().all()
    assert not set(trials["seed"]) & set(finals["seed"])
    assert set(finals["params"]) == {trials["params"][trials["validation_accuracy"].arg_max()]}


def test_3_best_means_best_on_validation(results):
    assert results.score("numbered", "outside").mean > results.score("numbered", "own").mean
    assert results.best("numbered", ["outside", "own"]) == "own"


def test_4_a_run_is_scored_at_its_best_check(results):
    scores = results.runs.filter(model="peaks").select(
        "validation_score", "test_score", "best_epoch"
    )
    assert scores.rows() == [(0.9, 0.9, 2)] * 2
    epochs = pl.read_parquet(stored(results, "peaks", "epochs.parquet")[0])
    assert epochs["validation_accuracy"].to_list() == [0.6, 0.9, 0.7, 0.9, 0.5]  # stopped early
    assert load(stored(results, "peaks", "weights.safetensors")[0])["epoch"] == 2


def test_5_both_executors_give_the_same_trials_and_the_same_bits(by_executor):
    serial, ray = by_executor.values()
    assert serial.runs["run_id"].to_list() == ray.runs["run_id"].to_list()
    for name in ("weights.safetensors", "predictions.parquet"):
        for model in serial.models:
            assert stored(serial, model, name) == stored(ray, model, name)
        assert len(set(stored(serial, "GELE", name))) == 2  # the seeds differ


@pytest.mark.parametrize("stop_after", [0, 5, 13])
def test_5_trials_do_not_depend_on_the_order_of_finishing_or_on_stops(tmp_path, stop_after):
    both = study({"a": Scripted(x=0.1), "b": Scripted(x=0.95, curve=[0.8])}, trials=10)
    alone = sweep_here(both, tmp_path / "alone")
    first = sweep_here(both, tmp_path / "other", stop_after=stop_after)
    second = out_of_order(both, tmp_path / "other", random.Random(stop_after))
    assert second.results.runs["run_id"].to_list() == alone.results.runs["run_id"].to_list()
    assert len(first.trained) + len(second.trained) == len(alone.trained) == 24


def test_6_a_table_says_what_it_stands_on(tmp_path):
    sliced = Listed(numbered().splits, "sliced", published={"train": 1000, "test": 100})
    models = {
        "run": Scripted(),
        "unrun": Scripted(x=0.2),
        "shaky": Scripted(fate="diverge on seed 2"),
    }
    outcome = sweep_here(
        study(models, trials=3, seeds=5, datasets=[sliced]),
        tmp_path,
        models=["run", "shaky"],
        max_train=20,
    )
    text = to_markdown(score_table(Comparisons(outcome.results)))
    assert "over 5 seeds; 3 tuning trials per model" in text
    assert "Reduced scale: at most 20 training rows" in text
    assert "sliced (300 of 1,100)" in text
    assert "82.0 ± 17.9" in text and "Seed 2 of shaky diverged" in text  # four of 90, one of 50
    unrun = next(line for line in text.splitlines() if line.startswith("| unrun"))
    assert [field.strip() for field in unrun.split("|")[2:-1]] == ["\N{EN DASH}"] * 2
