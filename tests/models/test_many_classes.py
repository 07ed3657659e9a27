"""The fits that bound their memory, against scikit-learn's, and what the plan makes of classes."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from benchmarks.many_classes import generated
from gele_ray import InputError, Study, load_model
from gele_ray.cli.main import main
from gele_ray.models import LinearSvm, NaiveBayes, NgramSvm
from gele_ray.models.embeddings import classifiers
from gele_ray.models.embeddings.classifiers import fit_softmax
from gele_ray.models.linear import base, svm
from gele_ray.schedule.cost import forecast
from tests.support import Listed, sweep_here
from tests.sweep.test_forecast import forecast_of

RNG = np.random.default_rng(0)
LABELS = RNG.choice(6, 300, p=[0.4, 0.2, 0.2, 0.1, 0.05, 0.05])
POINTS = RNG.normal(size=(300, 20)) / 4 + np.eye(20)[LABELS]
SEVERAL = POINTS[:, :6] > 0.3


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("labels", [LABELS, SEVERAL])
def test_an_svm_fitted_class_by_class_is_scikit_learns(monkeypatch, labels, class_weight):
    monkeypatch.setattr(base, "DENSE_UP_TO", 0)
    ours = base.fit_svm(csr_matrix(POINTS), labels, class_weight, tol=1e-8)
    theirs = LinearSVC(class_weight=class_weight, tol=1e-8)
    theirs = theirs if labels.ndim == 1 else OneVsRestClassifier(theirs)
    expected = theirs.fit(POINTS, labels).decision_function(POINTS)
    np.testing.assert_allclose(base.pruned_margins(csr_matrix(POINTS), ours), expected, atol=1e-4)


def test_an_svm_fitted_class_by_class_takes_a_dict_as_scikit_learn_does(monkeypatch):
    monkeypatch.setattr(base, "DENSE_UP_TO", 0)
    weights = {number: 0.3 + number for number in range(6)}
    ours = base.fit_svm(csr_matrix(POINTS), LABELS, weights, tol=1e-8)
    theirs = LinearSVC(class_weight=weights, tol=1e-8).fit(POINTS, LABELS)
    found = base.pruned_margins(csr_matrix(POINTS), ours)
    np.testing.assert_allclose(found, theirs.decision_function(POINTS), atol=1e-4)


def test_a_large_svm_keeps_each_classs_largest_weights(monkeypatch):
    monkeypatch.setattr(base, "DENSE_UP_TO", 0)
    monkeypatch.setattr(base, "KEPT_WEIGHTS", 6 * 4)
    ours = base.fit_svm(csr_matrix(POINTS), LABELS, None, tol=1e-8)
    whole = LinearSVC(tol=1e-8).fit(POINTS, LABELS).coef_
    expected = np.where(np.abs(whole) >= np.sort(np.abs(whole))[:, -4, None], whole, 0)
    found = base.pruned_margins(csr_matrix(np.eye(20)), ours) - ours["intercepts"]
    np.testing.assert_allclose(found.T, expected, atol=1e-4)


@pytest.mark.parametrize("class_weight", [None, "balanced", dict(enumerate([0.3, 1, 2, 3, 4, 5]))])
@pytest.mark.parametrize("labels", [LABELS, SEVERAL])
def test_with_every_text_a_negative_it_is_the_whole_svm(monkeypatch, labels, class_weight):
    monkeypatch.setattr(base, "DENSE_UP_TO", 0)
    points = csr_matrix(POINTS)
    ours = svm.fit_against_hard_negatives(points, labels, class_weight, 2, tol=1e-8)
    whole = base.fit_svm(points, labels, class_weight, tol=1e-8)  # scikit-learn's: see above
    np.testing.assert_allclose(*(base.pruned_margins(points, f) for f in (ours, whole)), atol=1e-4)


def test_hard_negatives_give_the_whole_svms_answers_where_random_ones_do_not(monkeypatch):
    monkeypatch.setattr(svm, "LEAST_RANDOM", 10)
    rows = generated(2400, 40)
    inputs = TfidfVectorizer().fit_transform(rows["text"])
    labels = np.unique(rows["label"], return_inverse=True)[1]
    expected = LinearSVC().fit(inputs[:2000], labels[:2000]).predict(inputs[2000:])

    def agreement():
        fitted = svm.fit_against_hard_negatives(inputs[:2000], labels[:2000], None, 4)
        return np.mean(base.pruned_margins(inputs[2000:], fitted).argmax(axis=1) == expected)

    assert agreement() > 0.9
    monkeypatch.setattr(svm, "ROUNDS", 1)
    assert agreement() < 0.8


def test_a_product_that_is_partly_dense_is_scipys():
    inputs = sparse.random(120, 300, 0.05, "csr", random_state=0)
    weights = sparse.random(300, 110, 0.1, "csr", random_state=1)
    expected = (inputs @ weights).toarray()
    np.testing.assert_allclose(base.sparse_product(inputs, weights), expected)
    np.testing.assert_array_equal((inputs @ weights).toarray(), expected)  # they are left whole


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_logistic_regression_in_parts_is_scikit_learns(monkeypatch, class_weight):
    monkeypatch.setattr("gele_ray.models.embeddings.classifiers.SCORES_AT_ONCE", 6 * 70)
    ours = fit_softmax(POINTS.astype(np.float32), LABELS, 3.0, class_weight, 500, 1e-6)
    theirs = LogisticRegression(C=3, class_weight=class_weight, tol=1e-8).fit(POINTS, LABELS)
    found = softmax(POINTS @ ours["coefficients"].T + ours["intercepts"], axis=1)
    np.testing.assert_allclose(found, theirs.predict_proba(POINTS), atol=2e-3)


def test_multi_label_regression_holds_few_rows_at_a_time(monkeypatch):
    inputs, labels = np.tile(POINTS[:, :4], (10, 1)).astype(np.float32), np.tile(SEVERAL, (10, 50))
    fits = [classifiers.fit_each_label(inputs, labels, 3.0, "balanced", 5)]
    monkeypatch.setattr(classifiers, "LOSSES_AT_ONCE", 20_000)
    peak = peak_bytes(
        lambda: fits.append(classifiers.fit_each_label(inputs, labels, 3.0, "balanced", 5))
    )
    assert peak < 4 * labels.size  # one float for each text and label
    np.testing.assert_allclose(*(fit["coefficients"] for fit in fits), atol=1e-3)


def test_multi_label_naive_bayes_holds_no_array_of_labels_by_words():
    texts, words = 1000, 20_000
    counts = csr_matrix((np.ones(words), np.arange(words), np.arange(texts + 1) * 20))
    labels = np.eye(texts, dtype=bool)
    assert peak_bytes(lambda: NaiveBayes().fit(counts, labels, None)) < texts * words


def classes(count, rows):
    def split(name, size):
        return [(f"{name} text {n} about w{n % count}x", f"c{n % count}") for n in range(size)]

    sizes = {"train": rows, "validation": count, "test": count}
    return Listed({name: split(name, size) for name, size in sizes.items()})


@pytest.mark.usefixtures("no_timing")
@pytest.mark.parametrize("model", [LinearSvm(), NgramSvm()])
def test_a_pruned_svm_is_stored_and_exported(tmp_path, monkeypatch, model):
    monkeypatch.setattr(base, "DENSE_UP_TO", 0)
    monkeypatch.setattr(base, "KEPT_WEIGHTS", 20 * 30)
    data = classes(20, 100)
    sweep_here(Study(datasets=[data], models={"m": model}, seeds=1), tmp_path / "results")
    assert main(["export", str(tmp_path / "results"), "--to", str(tmp_path / "model")]) == 0
    texts, labels = zip(*data.splits["test"], strict=True)
    assert load_model(tmp_path / "model").predict(list(texts)) == list(labels)


@pytest.mark.usefixtures("no_timing")
@pytest.mark.parametrize(
    ("model", "rivals"), [(LinearSvm(), 6), (NgramSvm(), 6), (NgramSvm(rivals=0), 0)]
)
def test_many_classes_get_hard_negatives_unless_refused(tmp_path, monkeypatch, model, rivals):
    monkeypatch.setattr("gele_ray.task.tasks.MANY_CLASSES", 10)
    monkeypatch.setattr("gele_ray.task.tasks.MANY_SCORES", 1000)
    data = classes(20, 100)
    swept = sweep_here(Study(datasets=[data], models={"m": model}, seeds=1), tmp_path / "results")
    assert {job.model.rivals for job in swept.trained} == {rivals}
    assert main(["export", str(tmp_path / "results"), "--to", str(tmp_path / "model")]) == 0
    texts, labels = zip(*data.splits["test"], strict=True)
    assert load_model(tmp_path / "model").predict(list(texts)) == list(labels)


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_forecast_grows_with_the_classes(tmp_path, dry_run):
    def seconds(count):
        study = Study(datasets=[classes(count, 4000)], models={"m": NgramSvm(rivals=0)}, seeds=1)
        (work,) = forecast_of(study, tmp_path, dry_run=dry_run).work
        return work.seconds

    assert seconds(2000) == pytest.approx(10 * seconds(200), rel=0.1)


def test_a_row_that_memory_cannot_hold_is_refused_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "process_bytes", lambda: 1e6)
    study = Study(datasets=[classes(2, 1000)], models={"MNB": NaiveBayes(), "NGRAM": NgramSvm()})
    with pytest.raises(InputError, match=r"NGRAM needs at least .* allows 1.0 MB.*--max-train"):
        sweep_here(study, tmp_path)
    assert not (tmp_path / "runs").exists()
