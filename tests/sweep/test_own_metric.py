import json
import shutil
from dataclasses import replace
from functools import partial

import cloudpickle
import numpy as np
import polars as pl
import pytest
from ray import tune
from sklearn import metrics

from benchmarks.own_metric import as_metric
from gele_ray import Row, Search, Study, compare, read_results
from gele_ray.cli.main import main
from gele_ray.common.errors import InputError
from gele_ray.data import labelled_texts
from gele_ray.models import Blend, LinearSvm, NaiveBayes, Predictions
from gele_ray.models.source.code import Code
from gele_ray.schedule.changes import changes
from gele_ray.schedule.schedule import Schedule
from gele_ray.stats.metrics import metric_of
from gele_ray.study.options import Options
from gele_ray.study.study_file import load_study
from gele_ray.task.tasks import SingleLabel
from tests.support import Scripted, numbered, sweep_here


def ratings(rows=300):
    """Three whole numbers as labels, of which 10 is rare, and words that only hint at them."""
    rng = np.random.default_rng(0)
    labels = rng.choice([1, 2, 10], rows, p=[0.5, 0.35, 0.15])
    words = (rng.integers(0, 30, 8) + 6 * [1, 2, 10].index(label) for label in labels)
    texts = [" ".join(f"w{word}" for word in own) for own in words]
    return pl.DataFrame({"text": texts, "label": labels, "author": np.arange(rows) // 5})


def cost(labels, predicted):
    return -np.abs(labels - predicted).mean()  # which needs numbers


def misses(labels, predicted):
    return -np.mean(labels != predicted) - 5


def rescored(results, function, model):
    rows = results.predictions(model).filter(split="test")
    seeds = rows.partition_by("seed")
    return np.mean(
        [function(own["label"].to_numpy(), own["predicted"].to_numpy()) for own in seeds]
    )


def score_of(results, model):
    return results.scores.filter(model=model, split="test")["mean"].item()


def test_the_folder_gives_a_functions_results_without_running_it(tmp_path, monkeypatch):
    data = labelled_texts(
        ratings(), label="label", group="author", cross={"other": ratings(500)[300:]}
    )
    models = {"MNB": NaiveBayes(), "LSVM": LinearSvm(), "Blend": Blend()}
    sweep_here(Study(datasets=[data], models=models, metric=cost, folds=2), tmp_path / "first")
    out = shutil.move(tmp_path / "first", tmp_path / "moved")
    monkeypatch.setattr(Code, "load", None)

    results = read_results(out)
    for model in models:
        assert score_of(results, model) == pytest.approx(rescored(results, cost, model))
    leader = results.recommendation.row(0, named=True)
    assert leader["low"] < leader["test"] < leader["high"] < 0
    assert results.verdicts["p"].null_count() == 0
    assert set(results.verdicts["metric"]) == {"function:cost", "drop:function:cost"}
    assert "cost (%)" not in repr(results) and "100 \N{MULTIPLICATION SIGN} cost." in repr(results)
    assert results.errors("lengths")["score"].max() < 0
    assert main(["status", str(out)]) == main(["report", str(out), "--baseline=LSVM"]) == 0
    assert main(["export", str(out), "--model=MNB", f"--to={tmp_path}/model"]) == 0
    origin = json.loads((tmp_path / "model/model.json").read_text())["origin"]
    assert origin["scores"]["test"] == pytest.approx(score_of(results, "MNB"))

    (out / "studies/study/metric.parquet").write_bytes(b"damaged")
    with pytest.raises(InputError, match="Run the sweep again"):
        repr(read_results(out))


def test_scikit_learns_macro_f1_gives_the_built_in_results(tmp_path):
    flags = {"models": ["MNB", "LSVM"], "trials": 2, "no_folds": True, "executor": "serial"}
    function, frame = partial(metrics.f1_score, average="macro"), ratings(600).drop("author")
    ours, theirs = (
        compare(frame, metric=metric, out=tmp_path / name, **flags)
        for name, metric in (("ours", function), ("theirs", "macro_f1"))
    )
    assert ours.scores["mean"].to_list() == pytest.approx(theirs.scores["mean"].to_list())
    assert ours.verdicts["verdict"].to_list() == theirs.verdicts["verdict"].to_list()
    for kind in ("verdicts", "recommendation"):
        widths = [getattr(r, kind).select(pl.col("high") - pl.col("low")) for r in (ours, theirs)]
        assert widths[0].to_numpy() == pytest.approx(widths[1].to_numpy(), rel=0.1)


def test_a_function_picks_the_check_and_the_trial_and_a_diverged_one_is_the_worst(tmp_path):
    def near_sixty(labels, predicted):  # it prefers 60% right to 90%
        right = np.mean(labels == predicted)
        return -5 if right == 1 else -6 - abs(right - 0.6)

    space = {"fate": tune.choice(["diverge", "learn"]), "x": tune.choice([0.7, 0.35])}
    models = {"m": Scripted(curve=(0.3, 0.6, 0.9))}
    study = Study(datasets=[numbered()], models=models, metric=near_sixty, seeds=1)
    outcome = sweep_here(replace(study, search=Search(space, trials=4)), tmp_path)
    (cell,) = outcome.schedule.cells
    assert cell.chosen == {"fate": "learn", "x": 0.7} and cell.score_at(1) == -6
    assert outcome.results.finals("numbered", "m")["best_epoch"].to_list() == [2]


def test_diverged_trials_do_not_prune_those_with_negative_scores(tmp_path):
    space = {"fate": tune.choice(["diverge", "learn"]), "patience": tune.choice([5, 6, 7, 8])}
    models = {"m": Scripted(curve=(0.6, 0.7, 0.8, 0.9), fate="diverge", patience=5)}
    search = Search(space, trials=8, prune=True)
    study = Study(datasets=[numbered()], models=models, metric=misses, search=search, seeds=1)
    assert set(sweep_here(study, tmp_path).results.runs["status"]) == {"diverged", "done"}


def test_tpe_and_halving_go_on_past_diverged_runs(tmp_path):
    space = {"fate": tune.choice(["diverge", "learn"]), "x": tune.uniform(0.5, 0.9)}
    lost = Row(Scripted(curve=(0.8, 0.9), fate="diverge"), space={"fate": tune.choice(["diverge"])})
    models = {"m": Scripted(curve=(0.8, 0.9), fate="diverge"), "lost": lost}
    search = Search(space, trials=8, halving=True)
    study = Study(datasets=[numbered()], models=models, metric=misses, search=search, seeds=1)
    learnt, dropped = sweep_here(study, tmp_path).results.index.cells
    assert learnt.chosen["fate"] == "learn" and dropped.dropped.score is None
    assert "no score on validation" in repr(read_results(tmp_path))


STUDY_FILE = """
from gele_ray import Study
from tests.support import Scripted, numbered

PRICE = 1

def cost(labels, predicted):
    return -PRICE * (labels != predicted).mean()

study = Study(datasets=[numbered()], models={"m": Scripted()}, metric=cost, seeds=1)
"""


def test_an_edit_retrains_and_a_new_file_name_does_not(tmp_path):
    def loaded(name, source):
        (tmp_path / name).write_text(source)
        return load_study(tmp_path / name)

    out = tmp_path / "out"
    assert len(sweep_here(loaded("one.py", STUDY_FILE), out).trained) == 1
    (out / "studies/study/metric.parquet").unlink()
    assert sweep_here(loaded("two.py", f"# A comment\n{STUDY_FILE}"), out).trained == []
    assert read_results(out).recommendation["low"].item() < -0.1  # the values are stored again
    edited = loaded("two.py", STUDY_FILE.replace("PRICE = 1", "PRICE = 30"))
    plan = changes(Schedule(edited, "study", Options(out=str(out))))
    assert plan == ["Training m again: the metric changed."]
    assert len(sweep_here(edited, out).trained) == 1
    assert score_of(read_results(out), "m") == pytest.approx(-3)


def test_a_study_keeps_its_copy_of_the_function_on_the_way_to_another_process():
    prices = [1]
    study = Study(
        datasets=[numbered()], models={"m": Scripted()}, metric=lambda a, b: prices[0] * cost(a, b)
    )
    prices[0] = 2
    sent = replace(cloudpickle.loads(cloudpickle.dumps(study)))
    assert sent.metric_code.key() == study.metric_code.key()
    assert sent.metric_code.load()(np.array([1]), np.array([4])) == -3
    assert replace(study, metric=cost).metric_code.title == "cost"
    assert replace(study, metric="mcc").metric_code is None


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (metrics.f1_score, "raised ValueError on perfect answers to the train split"),
        (lambda labels: 1, "raised TypeError"),
        (lambda a, b: np.corrcoef(a, b)[0, 1], "returned nan for the commonest class"),
        (partial(metrics.f1_score, average=None), "must return one finite number"),
        (metrics.mean_absolute_error, "Higher must be better"),
        (lambda labels, predicted: 0.5, "Higher must be better"),
        (lambda a, b: np.mean(a[:50] == b[:50]), "in another order"),
        ("function:cost", "Unknown metric"),
        ("recall:3", "Unknown label '3'"),
    ],
)
def test_a_bad_metric_is_refused_before_anything_is_written(function, message, tmp_path):
    data = labelled_texts(ratings(), label="label")
    with pytest.raises(InputError, match=message):
        sweep_here(
            Study(datasets=[data], models={"m": NaiveBayes()}, metric=function), tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


def test_several_labels_are_columns_of_booleans_and_the_function_picks_the_thresholds(tmp_path):
    frame = ratings(600).select(
        "text", label=pl.col("label").replace_strict({1: ["a"], 2: ["a", "b"], 10: ["c"]})
    )
    names = ["a", "b", "c"]

    def marks(column):
        return np.array([[name in own for name in names] for own in column])

    def recalls(labels, predicted):
        return predicted[labels[:, 2], 2].mean() + predicted[labels].mean()

    found = {}
    for name, metric in (("own", recalls), ("named", "recall:c")):
        study = Study(datasets=[labelled_texts(frame)], models={"m": NaiveBayes()}, metric=metric)
        sweep_here(study, tmp_path / name, seeds=1)
        found[name] = results = read_results(tmp_path / name)
    rows = found["own"].predictions().filter(split="test")
    expected = recalls(marks(rows["label"]), marks(rows["predicted"]))
    assert score_of(found["own"], "m") == pytest.approx(expected)
    by_f1 = results.predictions().filter(split="test")
    assert marks(rows["predicted"]).sum() > marks(by_f1["predicted"]).sum()


def test_an_answer_that_is_no_class_reaches_the_function_as_a_wrong_one(tmp_path):
    frame = ratings().select("text", label=pl.col("label") > 1)
    said = pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.lit("unsure")).otherwise("label")
    frame.select("text", predicted=said).write_csv(tmp_path / "answers.csv")

    def right(labels, predicted):
        return np.mean(~(labels ^ predicted))  # which needs booleans

    models = {"MNB": NaiveBayes(), "LLM": Predictions(tmp_path / "answers.csv")}
    sweep_here(
        Study(datasets=[labelled_texts(frame)], models=models, metric=right), tmp_path / "out"
    )
    results = read_results(tmp_path / "out")
    accuracy = results.runs.filter(model="LLM")["test_accuracy"][0]
    assert accuracy < 0.8 and score_of(results, "LLM") == pytest.approx(accuracy)
    assert results.verdicts["p"].null_count() == 0


def test_a_function_guides_a_blends_shift_towards_rare_classes():
    rng, task = np.random.default_rng(0), SingleLabel(2)
    labels = 1 * (rng.random(3000) < 0.1)
    logits = np.eye(2)[labels] + np.log([0.9, 0.1]) / 2  # so that their sum is calibrated
    members = [task.probabilities(logits + rng.normal(size=(3000, 2))) for _ in range(2)]
    for name in ("accuracy", "balanced_accuracy"):
        own = metric_of(as_metric(getattr(metrics, f"{name}_score"), 2), "01")
        ours, theirs = (Blend().fit(members, labels, task, metric) for metric in (own, name))
        assert ours["bias"] == pytest.approx(theirs["bias"])
