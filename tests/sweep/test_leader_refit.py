"""Every row is tested on equal rows. The leader is then trained once more with validation."""

import random

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score, matthews_corrcoef
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from gele_ray import Row, Study, load_model, read_results
from gele_ray.common.time_limit import TimeLimit
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.models import Blend, NgramSvm, from_sklearn
from gele_ray.report.files import partial_page
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.frames import recommendation_frame
from gele_ray.sweep.executors import Executors
from tests.released.unequal_blend import cued
from tests.support import TINY, Listed, sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")

DATA = cued((60, 120, 200, 100))


def counts(pattern=r"\S+"):
    return make_pipeline(CountVectorizer(token_pattern=pattern), MultinomialNB())


WHOLE = from_sklearn(counts())
HALVES = {
    "even": from_sklearn(counts(r"c\S+[02468]\b")),
    "odd": from_sklearn(counts(r"c\S+[13579]\b")),
}


def refitted_by_scikit_learn(splits, tested="test"):
    """Returns the labels of a split, and the answers of a fit to train and validation."""
    texts, labels = zip(*splits["train"], *splits["validation"], strict=True)
    asked, true = zip(*splits[tested], strict=True)
    return np.array(true), counts().fit(texts, labels).predict(asked)


def refits(folder):
    return read_results(folder).runs.filter(stage="refit")["model"].to_list()


def test_only_the_leader_is_refitted_and_its_score_stands_apart(tmp_path, monkeypatch):
    study = Study(datasets=[DATA], models={"even": HALVES["even"], "whole": WHOLE})
    outcome = sweep_here(study, tmp_path)
    results = read_results(tmp_path)
    test, cross = (
        np.equal(*refitted_by_scikit_learn(DATA.splits, s)).mean() for s in ("test", "cross")
    )
    assert refits(tmp_path) == ["whole"] and results.recommendation["test"][0] < test - 0.1
    assert results.recommendation["test_refitted"].to_list() == [pytest.approx(test), None]
    said = f"whole scores {100 * test:.1f} on test and {100 * cross:.1f} on cross."
    first_screen = partial_page(Comparisons(outcome.results)).partition("<nav")[0]
    assert said in str(results) and said in first_screen

    by_mcc = recommendation_frame(Comparisons(outcome.results.rescored("mcc")))
    expected = matthews_corrcoef(*refitted_by_scikit_learn(DATA.splits))
    assert by_mcc["test_refitted"][0] == pytest.approx(expected)

    monkeypatch.setattr(Executors, "run", lambda *_: pytest.fail("an executor was started"))
    for options in ({}, {"time": TimeLimit(3600)}):
        sweep_here(study, tmp_path, **options)
        assert read_results(tmp_path).runs.equals(results.runs)


def test_with_folds_each_is_refitted_and_their_answers_are_pooled(tmp_path):
    rows = [
        {"text": t, "label": c, "author": n // 3} for n, (t, c) in enumerate(DATA.splits["test"])
    ]
    data = labelled_texts(rows, group="author")
    sweep_here(Study(datasets=[data], models={"whole": WHOLE}, folds=3), tmp_path)
    right = []
    for fold in load_corpus(data, None, None, None, 3).folds:
        rows = {name: split.examples().to_pylist() for name, split in fold.items()}
        splits = {name: [(row["text"], row["label"]) for row in rows[name]] for name in rows}
        right += np.equal(*refitted_by_scikit_learn(splits)).tolist()
    assert read_results(tmp_path).recommendation["test_refitted"][0] == pytest.approx(
        np.mean(right)
    )


def test_a_leading_blend_is_exported_as_it_was_tested_and_refitted_through_its_members(tmp_path):
    sweep_here(Study(datasets=[DATA], models={**HALVES, "Blend": Blend()}), tmp_path)
    results = read_results(tmp_path)
    leader = results.recommendation.row(0, named=True)
    assert leader["model"] == "Blend" and refits(tmp_path) == ["even", "odd", "Blend"]
    # Between them the members read every cue, so the blend is right wherever it has seen the cue.
    texts, labels = zip(*DATA.splits["test"], strict=True)
    for score, trained_on in {"test": ["train"], "test_refitted": ["train", "validation"]}.items():
        seen = {text.split()[0] for split in trained_on for text, _ in DATA.splits[split]}
        known = np.mean([text.split()[0] in seen for text in texts])
        assert leader[score] == pytest.approx((1 + known) / 2, abs=0.05)
    results.export(tmp_path / "model", calibrate=False)
    answers = load_model(tmp_path / "model", trust_code=True).predict(list(texts))
    assert np.equal(answers, labels).mean() == pytest.approx(leader["test"])


def tagged(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        labels = [name for name in "abc" if rng.random() < 0.35]
        words = [f"{name}{rng.randrange(12)}" for name in labels if rng.random() < 0.8]
        yield {
            "text": " ".join([*words, *(f"n{rng.randrange(900)}" for _ in range(4))]),
            "labels": labels,
        }


TAGS = {
    "train": list(tagged(80, 0)),
    "validation": list(tagged(80, 1)),
    "test": list(tagged(80, 2)),
}
TAGGED = labelled_texts(**TAGS)


def test_with_several_labels_the_refit_keeps_the_thresholds_from_unseen_rows(tmp_path):
    outcome = sweep_here(Study(datasets=[TAGGED], models={"NGRAM": NgramSvm()}), tmp_path / "a")
    final = outcome.schedule.cells[0].final_results()[0]
    joined = labelled_texts(
        TAGS["train"] + TAGS["validation"], validation=list(tagged(40, 3)), test=TAGS["test"]
    )
    sweep_here(Study(datasets=[joined], models={"NGRAM": NgramSvm()}, seeds=1), tmp_path / "b")
    path = read_results(tmp_path / "b").runs.filter(stage="final")["path"].item()
    tested = pl.read_parquet(tmp_path / "b" / path / "predictions.parquet").filter(split="test")
    answers = np.array(tested["scores"].to_list()) > final.details["thresholds"]
    true = MultiLabelBinarizer().fit_transform(tested["label"].to_list())
    found = read_results(tmp_path / "a").recommendation["test_refitted"][0]
    assert found == pytest.approx(f1_score(true, answers, average="micro"))


def rare_and_noisy():
    """Word n makes the rare class likelier the larger n is, so a shift would change answers."""
    rng = random.Random(0)
    words = {split: rng.choices(range(20), k=200) for split in ("train", "validation", "test")}
    return Listed(
        {split: [(f"w{n}", "ab"[rng.random() < n / 40]) for n in words[split]] for split in words}
    )


@pytest.mark.parametrize(
    ("data", "model", "metric"),
    [
        (DATA, WHOLE, "accuracy"),
        (rare_and_noisy(), WHOLE, "macro_f1"),
        (TAGGED, NgramSvm(), "micro_f1"),
    ],
)
def test_a_blend_of_a_model_with_itself_is_that_model(tmp_path, data, model, metric):
    models = {"one": model, "twin": model, "Blend": Blend()}
    sweep_here(Study(datasets=[data], models=models, metric=metric), tmp_path)
    results = read_results(tmp_path)
    assert results.predictions("Blend")["predicted"].equals(results.predictions("one")["predicted"])
    assert set(results.verdicts["verdict"]) == {"no evidence"}
    assert results.recommendation["contender"].all() and "rare classes" not in str(results)


def test_a_blend_that_leans_to_rare_classes_says_so(tmp_path):
    data = cued((120, 120, 60), "aaab", cues=20)
    sweep_here(Study(datasets=[data], models={**HALVES, "Blend": Blend()}), tmp_path)
    assert "For macro-F1, Blend also shifts its answers towards rare" in str(read_results(tmp_path))


@pytest.mark.parametrize(
    "row",
    [TINY, Row(WHOLE, train_rows=50), Row(WHOLE, adapt="self-training")],
    ids=["network", "sample", "adapted"],
)
def test_some_rows_are_not_refitted(tmp_path, row):
    sweep_here(Study(datasets=[DATA], models={"m": row}, seeds=1), tmp_path)
    assert (
        not refits(tmp_path) and read_results(tmp_path).recommendation["test_refitted"][0] is None
    )


def test_a_fit_of_minutes_is_not_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(type(WHOLE), "flops", lambda model, words: 1e11)
    sweep_here(Study(datasets=[DATA], models={"m": WHOLE}), tmp_path)
    assert not refits(tmp_path)


def test_a_row_with_randomness_is_refitted_with_each_seed_of_each_search(tmp_path):
    model = from_sklearn(make_pipeline(CountVectorizer(), SGDClassifier()))
    sweep_here(Study(datasets=[DATA], models={"m": model}, seeds=2), tmp_path, searches=2)
    results = read_results(tmp_path)
    runs = results.runs.filter(stage="refit")
    assert runs["seed"].to_list() == results.runs.filter(stage="final")["seed"].to_list()
    assert results.recommendation["test_refitted"][0] == pytest.approx(runs["test_score"].mean())


def test_a_paused_study_has_its_leaders_refit_and_ends_like_one_without_a_limit(tmp_path):
    study = Study(datasets=[DATA], models={"CNN": TINY, **HALVES, "Blend": Blend()}, seeds=1)
    paused = sweep_here(study, tmp_path / "timed", pause_at="CNN", time=TimeLimit(3600))
    assert paused.schedule.is_paused
    leader = read_results(tmp_path / "timed").recommendation.row(0, named=True)
    assert leader["model"] == "Blend" and leader["test_refitted"] > leader["test"] + 0.1
    sweep_here(study, tmp_path / "timed", time=TimeLimit(3600))
    sweep_here(study, tmp_path / "once")
    timed, once = (read_results(tmp_path / name).recommendation for name in ("timed", "once"))
    assert timed.equals(once) and once["test_refitted"][0]


class FailsOnMany(MultinomialNB):
    def fit(self, counts, labels):
        if len(labels) > 100:
            raise MemoryError
        return super().fit(counts, labels)


def test_a_refit_that_fails_costs_no_score_and_is_tried_again(tmp_path):
    model = from_sklearn(make_pipeline(CountVectorizer(), FailsOnMany()))
    study = Study(datasets=[DATA], models={"m": model}, seeds=1)
    for _ in range(2):
        assert len(sweep_here(study, tmp_path).schedule.failures) == 1
    leader = read_results(tmp_path).recommendation.row(0, named=True)
    assert leader["test"] > 0.6 and leader["test_refitted"] is None
