"""A job's training rows and stopping rule."""

from dataclasses import replace

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from gele_ray import Study
from gele_ray.common.hardware import Hardware
from gele_ray.models import NaiveBayes
from gele_ray.store.files import from_parquet
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import PREDICTIONS
from gele_ray.training.job import StoppingRule, TrainingRows
from gele_ray.training.run import execute
from tests.support import TINY, Listed, sweep_here
from tests.tiny import labelled

DATA = {
    split: [(text.replace(".", "so"), label) for text, label in labelled(40, seed)]
    for seed, split in enumerate(["train", "validation", "test"])
}


def changed_run(model, folder, **changes):
    outcome = sweep_here(Study(datasets=[Listed(DATA)], models={"m": model}, seeds=1), folder)
    job, runs = replace(outcome.trained[0], **changes), outcome.schedule.runs
    assert job.run_id != outcome.trained[0].run_id
    return execute(job, runs, Hardware(), lambda event: None), runs


def test_a_fit_on_two_splits_is_scikit_learns_on_their_rows(tmp_path):
    DATA["validation"].append(("good good", "a class that train lacks"))
    run, runs = changed_run(NaiveBayes(), tmp_path, rows=TrainingRows(("train", "validation")))
    DATA["validation"].pop()
    texts, labels = zip(*DATA["train"], *DATA["validation"], strict=True)
    words = CountVectorizer(token_pattern=r"\S+").fit(texts)
    oracle = MultinomialNB().fit(words.transform(texts), labels)
    found = class_scores(rows_of_split(from_parquet(runs.file(run, PREDICTIONS)), "test"))
    expected = oracle.predict_proba(words.transform(text for text, _ in DATA["test"]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_fixed_number_of_steps_is_trained_whatever_validation_says(tmp_path):
    run, runs = changed_run(
        TINY.but(max_epochs=9, patience=1), tmp_path, stop=StoppingRule(steps=7)
    )
    assert [(check["step"], check["epoch"]) for check in runs.checks(run)] == [(7, 3)]
