"""`export --max-error`: the promised error, unanswered rows, and unfamiliar texts."""

import csv
import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from gele_ray import InputError, Study, load_model, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import Blend, Embeddings, LinearSvm, NaiveBayes
from gele_ray.stats.abstention import least_answers, promised_threshold
from tests.support import sweep_here
from tests.tiny import reviews

pytestmark = pytest.mark.usefixtures("no_timing")


@pytest.mark.parametrize(("rows", "max_error"), [(300, 0.1), (2000, 0.05), (20_000, 0.02)])
def test_a_promise_is_broken_in_at_most_one_study_of_twenty(rows, max_error):
    """A text of certainty c is wrong with probability (1 - c) / 2, so the truth is known."""
    rng = np.random.default_rng(0)

    def sample():
        certainty = rng.random(rows)
        return certainty, rng.random(rows) < (1 - certainty) / 2

    found = [promised_threshold(sample(), sample(), max_error) for _ in range(400)]
    errors = np.array([(1 - threshold) / 4 for threshold in found if threshold is not None])
    assert (errors > max_error).sum() <= 0.05 * 400
    assert len(errors) > 100 and np.median(errors) > 0.4 * max_error  # it does promise something


def test_the_fewest_rows_are_those_of_the_exact_binomial_test():
    def passes(rows, errors):
        outcomes = np.ones(rows), np.arange(rows) < errors
        return promised_threshold(outcomes, outcomes, 0.05) is not None

    assert least_answers(0.05) == 59
    assert [passes(*case) for case in [(59, 0), (58, 0), (208, 5), (207, 5)]] == [True, False] * 2


@pytest.mark.parametrize("row", ["MNB", "Blend"])
def test_an_export_keeps_its_promise_on_new_texts(tmp_path, tiny_bert, capsys, row):
    models = {"MNB": NaiveBayes()}
    if row == "Blend":
        models |= {"vectors": Embeddings(tiny_bert), "Blend": Blend()}
    sweep_here(Study(datasets=[labelled_texts(reviews(2500, 0))], models=models, seeds=1), tmp_path)
    export = ["export", str(tmp_path), "--model", row, "--to", str(home := tmp_path / "model")]
    assert main([*export, "--max-error", "0.5"]) == 2 and not home.exists()
    assert "cannot be promised" in capsys.readouterr().err
    assert main([*export, "--max-error", "5"]) == 0
    assert "at most 5% of its answers" in (home / "README.md").read_text()

    new = reviews(2000, 1)
    strange = pl.DataFrame(
        {"text": ["zebra quartz " * n for n in range(1, 30)] + [""], "label": "n"}
    )
    pl.concat([new, strange]).write_csv(tmp_path / "new.csv")
    assert (
        main(["predict", str(home), str(tmp_path / "new.csv"), "--out", str(tmp_path / "o.csv")])
        == 0
    )
    with (tmp_path / "o.csv").open() as file:
        *rows, empty = csv.DictReader(file)
    answered = [r for r in rows[:2000] if r["predicted"]]
    assert 0.6 < len(answered) / 2000 < 0.8
    errors = sum(r["predicted"] != r["label"] for r in answered)  # which have their own luck
    assert binomtest(errors, len(answered), 0.05, alternative="greater").pvalue > 0.05
    unfamiliar = np.array([float(r["unfamiliar"]) for r in rows])
    assert (
        roc_auc_score(np.arange(len(rows)) >= 2000, unfamiliar) > 0.97 and not empty["unfamiliar"]
    )
    assert (unfamiliar[:2000] > 0.95).mean() == pytest.approx(0.05, abs=0.035)
    assert load_model(home).predict(new["text"].to_list()) == [
        r["predicted"] or None for r in rows[:2000]
    ]


def test_with_several_labels_the_whole_answer_must_be_right(tmp_path):
    def tagged(frame):
        return frame.with_columns(pl.concat_list("label", pl.lit("review")))

    data = labelled_texts(tagged(reviews(2500, 0)))
    sweep_here(Study(datasets=[data], models={"LSVM": LinearSvm()}, seeds=1), tmp_path)
    read_results(tmp_path).export(tmp_path / "model", max_error=5)
    new = tagged(reviews(1000, 1))
    found = load_model(tmp_path / "model").predict(new["text"].to_list())
    right = [set(a) == set(b) for a, b in zip(found, new["label"], strict=True) if a is not None]
    assert len(right) > 500 and np.mean(right) >= 0.95


def test_copies_of_a_few_texts_support_no_promise(tmp_path):
    data = labelled_texts(reviews(500, 0), test=pl.concat([reviews(40, 1)] * 20))
    sweep_here(Study(datasets=[data], models={"MNB": NaiveBayes()}, seeds=1), tmp_path)
    with pytest.raises(InputError, match="tested on 40 independent rows"):
        read_results(tmp_path).export(tmp_path / "model", max_error=5)


def test_after_folds_the_promise_rests_on_every_row_and_no_refit_voids_it(tmp_path):
    data = labelled_texts(reviews(700, 0))
    sweep_here(Study(datasets=[data], models={"MNB": NaiveBayes()}, seeds=1, folds=5), tmp_path)
    results = read_results(tmp_path)
    results.export(tmp_path / "model", max_error=3)  # which one fold's 140 rows cannot support
    about = json.loads((tmp_path / "model/model.json").read_text())
    assert about["promise"]["held_out"] > 650 and not about["origin"]["refit_rows"]
    new = reviews(2000, 1)
    predicted = pl.Series(load_model(tmp_path / "model").predict(new["text"].to_list()))
    assert (predicted != new["label"]).mean() <= 0.03 and predicted.is_not_null().mean() > 0.5
    with pytest.raises(InputError, match="--refit trains another"):
        results.export(tmp_path / "refitted", max_error=3, refit=True)
