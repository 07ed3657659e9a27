"""The recommendation, the error analysis, and predictions that were made elsewhere."""

import csv
from pathlib import Path

import polars as pl
import pytest
from sklearn import metrics

from gele_ray import InputError, Study, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import LinearSvm, NaiveBayes, NgramSvm, Predictions
from gele_ray.results.stored import StudyResults
from gele_ray.store.index import SpeedEntry
from tests.support import Scripted, numbered, sweep_here
from tests.tiny import labelled


def test_the_leader_is_tested_against_every_row_and_a_better_one_is_named(tmp_path):
    def row(validation, test):
        return Scripted(curve=[validation], on_test=test, seed_effect=0.002)

    models = {
        "base": row(0.6, 0.6),
        "lead": row(0.8, 0.75),
        "near": row(0.79, 0.748),
        "best": row(0.78, 0.9),
    }
    sweep_here(Study(datasets=[numbered(512)], models=models, seeds=5), tmp_path)
    results = read_results(tmp_path)
    frame = results.recommendation
    expected = {"lead": "leader", "best": "better", "near": "worse", "base": "worse"}
    assert frame.select("model", "verdict").rows() == list(expected.items())
    assert "Use lead, which leads on validation" in str(results)
    assert "Validation and test disagree, as test favours best (+15.0)" in str(results)
    assert frame["contender"].to_list() == [False, True, False, False]
    assert frame["ruled_out_by"].to_list() == ["best", None, "best", "best"]
    assert "Ruled out as the best: near (-0.2) and base (-15.0)." in str(results)
    assert "as they were trained here" in str(results) and "trained anew" in str(results)
    assert frame["texts_per_second"].min() > 0 and frame["bytes"].min() > 0
    assert frame.filter("smallest")["model"].item() in ("lead", "best")
    assert results.verdicts["baseline"].to_list() == ["base"] * 3
    assert not sweep_here(Study(datasets=[numbered(512)], models=models, seeds=5), tmp_path).trained
    assert read_results(tmp_path).recommendation.equals(frame)  # nothing is timed twice


def test_a_cheap_row_that_is_not_ruled_out_comes_with_what_it_may_cost(tmp_path, monkeypatch):
    models = {
        "lead": Scripted(curve=[0.8], seed_effect=0.05),
        "cheap": Scripted(curve=[0.72], seed_effect=0.05),
        "other": Scripted(curve=[0.79], seed_effect=0.05),
    }
    sweep_here(Study(datasets=[numbered(24)], models=models, seeds=1), tmp_path)

    def speed(results, dataset, model):
        cheap = model == "cheap"
        return SpeedEntry("", 900 if cheap else 9, bytes=9 if cheap else 900, passes=3)

    monkeypatch.setattr(StudyResults, "speed", speed)
    results = read_results(tmp_path)
    cheap = results.recommendation.row(by_predicate=pl.col("model") == "cheap", named=True)
    assert cheap["verdict"] == "no evidence" and cheap["largest_gap"] > -cheap["difference"] > 0.07
    printed = " ".join(str(results).split())
    assert "Could also be the best: other (+0.0; true gap likely under " in printed
    assert "cheap is the smallest (9 B). cheap is the fastest" in printed
    assert f"cheap instead of lead may cost up to {100 * cheap['largest_gap']:.1f} " in printed
    assert printed.count("may cost") == 1


FLIPPED = [3, 20, 41]
TRAIN = [{"text": text, "label": label} for text, label in labelled(200, 0)]
TEST = [
    {"text": f"{text} <b>{i}</b>", "label": str(int(label) ^ (i in FLIPPED))}
    for i, (text, label) in enumerate(labelled(60, 1))
]
MODELS = {"first word": NaiveBayes(max_length=1), "LSVM": LinearSvm(), "NGRAM": NgramSvm()}


def test_the_error_analysis(tmp_path):
    sweep_here(Study(datasets=[labelled_texts(TRAIN, test=TEST)], models=MODELS), tmp_path)
    results = read_results(tmp_path)
    wrong = results.errors()
    assert sorted(wrong["example"]) == FLIPPED and wrong["model"][0] == "LSVM"
    assert wrong["text"].to_list() == [TEST[number]["text"] for number in wrong["example"]]
    assert set(results.errors("suspects")["example"]) <= set(FLIPPED)

    weak = results.predictions("first word").filter(split="test", seed=1)
    pair = weak["label"], weak["predicted"]
    classes = results.errors("classes", model="first word").sort("label")
    expected = metrics.precision_recall_fscore_support(*pair)
    for column, values in zip(("precision", "recall", "f1", "examples"), expected, strict=True):
        assert classes[column].to_list() == pytest.approx(values.tolist())
    matrix = metrics.confusion_matrix(*pair)
    for row in results.errors("confusions", model="first word").to_dicts():
        assert row["count"] == matrix[int(row["label"]), int(row["predicted"])]
    changes = dict(results.errors("changes")["change"].value_counts().rows())
    gain = 60 * results.verdicts.filter(model="LSVM")["difference"].item()
    assert changes["fixed"] - changes.get("broken", 0) == pytest.approx(gain)
    lengths = results.errors("lengths")
    assert lengths["examples"].sum() == 60 and lengths["least_words"].is_sorted()
    assert (lengths["examples"] * lengths["score"]).sum() == pytest.approx(57)


def test_no_texts_keeps_them_out_and_takes_out_those_stored_before(tmp_path, capsys):
    study, home = (
        Study(datasets=[labelled_texts(TRAIN, test=TEST)], models=MODELS),
        tmp_path / "studies/study",
    )
    for no_texts in (False, True):
        sweep_here(study, tmp_path, no_texts=no_texts)
        assert main(["report", str(tmp_path)]) == 0
        assert ("&lt;b&gt;20" in (home / "report.html").read_text()) != no_texts
        assert (
            pl.read_parquet(home / "examples/texts.parquet")["text"].null_count() == 60 * no_texts
        )
    assert len(read_results(tmp_path).errors("lengths")) > 1


@pytest.fixture
def split(tmp_path, monkeypatch):
    """The test split that `data split` writes for t.csv."""
    monkeypatch.chdir(tmp_path)
    rows = [
        (f"{'-' * (i % 9 == 0)}{text}\nline {i}", label)
        for i, (text, label) in enumerate(labelled(200, 0))
    ]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    assert main(["data", "split", "t.csv", "--to", "splits"]) == 0
    assert main(["data", "split", "t.csv", "--to", "splits"]) == 2
    return pl.read_csv("splits/test.csv", infer_schema=False)


def compare(answers, *flags):
    answers.write_csv("llm.csv")
    command = "compare t.csv --models MNB --trials 0 --executor serial --predictions LLM=llm.csv"
    return main([*command.split(), *flags])


@pytest.mark.parametrize("key", ["example", "text"])
def test_outside_predictions_are_one_run_in_the_same_tables(split, capsys, key):
    predicted = pl.Series(["I am not sure", "", *split["label"][2:]])
    assert compare(split.select(key, predicted=predicted).reverse()) == 0
    said = capsys.readouterr().out
    assert "LLM was not tuned here: its file is 1 run" in said and "'I am not sure'" in said
    results = read_results()
    assert results.scores.filter(model="LLM").rows() == [("t", "LLM", "test", 28 / 30, None, 1)]
    ours = results.predictions("MNB").filter(split="test", seed=1)
    assert ours["example"].cast(str).to_list() == split["example"].to_list()
    assert results.verdicts["difference"].item() == pytest.approx(28 / 30 - 1)
    assert results.verdicts["p"].item() == 0.5  # a sign test's, on two examples
    assert main(["export", "--model", "LLM", "--to", "out"]) == 2
    assert compare(split.select(key, predicted="label")) == 0
    assert read_results().scores.filter(model="LLM")["mean"].item() == 1


def test_answers_that_are_missing_repeated_or_for_other_data_are_named(split, capsys):
    answers = split.select("example", predicted="label")
    first = answers["example"][0]
    for changed, message in [
        (answers[1:], f"lacks 1 example of the test split: '{first}'"),
        (pl.concat([answers, answers[:1]]), f"repeats 1 example: '{first}'"),
        (answers.with_columns(label=pl.lit("1")), "Was it made from other data?"),
        (answers.rename({"predicted": "answer"}), "has no column `predicted`"),
    ]:
        assert compare(changed) == 2 and message in capsys.readouterr().err
    assert not any(Path().glob("results/runs/*"))


def test_seeds_and_folds_of_outside_predictions(split):
    whole = pl.read_csv("t.csv", infer_schema=False).with_row_index("example")
    flipped = (1 - pl.col("label").cast(int)).cast(str)
    runs = [
        whole.select(
            "example",
            seed=pl.lit(seed),
            predicted=pl.when(pl.col("example") < 10 * seed).then(flipped).otherwise("label"),
        )
        for seed in (1, 2, 3)
    ]
    assert compare(pl.concat(runs), "--folds", "3") == 0
    assert read_results().scores.filter(model="LLM", split="test").row(0)[3:] == pytest.approx(
        (0.9, 0.05, 3)
    )
    with pytest.raises(InputError, match="does not exist"):
        Predictions("nowhere.csv")
