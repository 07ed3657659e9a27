"""`NgramSvm`, against scikit-learn's own vectorizers."""

import random

import numpy as np
import pytest
import regex
from scipy.sparse import hstack
from scipy.special import softmax
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from gele_ray import Study, load_model
from gele_ray.cli.main import main
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.features.ngrams import IDS_OF_A_KIND, SYMBOL, NgramCounts
from gele_ray.features.tokenizers import split_words
from gele_ray.models import NgramSvm
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import SingleLabel
from tests.support import Listed, sweep_here
from tests.tiny import labelled


def scores(texts, labels, others):
    model = NgramSvm()
    features, other = (Features.of(model.featurizer(), own) for own in (texts, others))
    train = TrainingSet(features, np.array(labels), SingleLabel(max(labels) + 1))
    (learner := model.start(train, 1, CALLERS_CPU)).step(np.arange(len(texts)))
    return learner.probabilities(other)


def test_the_counts_are_those_of_hashing_vectorizers():
    texts = ["", "a", "I am, AM I?\t\n ok", "İß ﬁ\xa0x\x1cy", "这部电影 👍🇩🇪 $", "long" * 80, " "]

    def words(text):
        return regex.findall(r"\w+", " ".join(split_words(text)))

    kinds = [
        {"tokenizer": words, "token_pattern": None, "ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
        {"analyzer": SYMBOL.findall},
    ]
    counting = {"n_features": IDS_OF_A_KIND, "alternate_sign": False, "norm": None}
    theirs = hstack([HashingVectorizer(**k, **counting).transform(texts) for k in kinds], "csr")
    assert NgramCounts(symbols=True).compute(texts, CALLERS_CPU).to_pylist() == [
        {"ids": row.indices.tolist(), "counts": row.data.tolist()} for row in theirs
    ]


def test_a_fit_in_parts_is_the_same(monkeypatch):
    texts, labels = [text for text, _ in labelled(30, 0)], [i % 3 for i in range(30)]
    whole = scores(texts, labels, texts)
    monkeypatch.setattr("gele_ray.models.linear.ngram_svm.BYTES_AT_ONCE", 4000)
    np.testing.assert_array_equal(scores(texts, labels, texts), whole)


def test_it_equals_a_pipeline_of_tf_idf_and_linear_svc():
    texts, labels = [text for text, _ in labelled(90, 0)], [i % 3 for i in range(90)]
    others = [text for text, _ in labelled(20, 1)] + ["", "Unseen GOOD words"]
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+")
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    theirs = make_pipeline(make_union(words, characters), LinearSVC(C=0.3)).fit(texts, labels)
    expected = softmax(theirs.decision_function(others), axis=1)
    np.testing.assert_allclose(scores(texts, labels, others), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("good", "bad", "rest"),
    [
        ("很好", "太差", "这部电影"),
        ("ดีมาก", "แย่", "หนังเรื่องนี้"),
        ("अच्छी", "बुरी", "फ़िल्म "),
        ("👍", "👎", "!"),
    ],
)
def test_it_learns_any_script(good, bad, rest):
    texts = [rest * (1 + i // 2) + (good, bad)[i % 2] for i in range(8)]
    assert scores(texts, [0, 1] * 4, [bad, good]).argmax(axis=1).tolist() == [1, 0]


def marked(cues, place):
    """Made-up words, and one cue that gives the class away."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abdegiklmnorstu", k=7)) for _ in range(300)]

    def row(number):
        before, after = (" ".join(rng.choices(words, k=3)) for _ in range(2))
        return place.format(before, rng.choice(cues[number % 2]), after), "ab"[number % 2]

    sizes = {"train": 200, "validation": 20, "test": 100}
    return Listed({name: list(map(row, range(size))) for name, size in sizes.items()})


def swept(data, folder):
    return sweep_here(Study(datasets=[data], models={"NGRAM": NgramSvm()}, seeds=1), folder)


@pytest.mark.usefixtures("no_timing")
@pytest.mark.parametrize("place", ["{0} {2}{1}", "{0}{1}{2}"])
@pytest.mark.parametrize(
    "cues",
    [
        ("😍🎉👍", "😡💔👎"),
        (["🇩🇪"], ["🇪🇩"]),
        (["❤️"], ["👎🏽"]),
        ("★", "☆"),
        ("$", "€"),
        ("+", "-"),
        ("?", "!"),
        ("好", "差"),
        ([" я "], [" ы "]),
    ],
)
def test_one_character_is_enough(tmp_path, cues, place):
    results = swept(marked(cues, place), tmp_path).results
    assert results.score("listed", "NGRAM", "test").mean >= 97


def test_an_export_sees_the_symbols_that_its_run_saw(tmp_path):
    data = marked(("😍", "😡"), "{0} {2}{1}")
    swept(data, tmp_path / "results")
    assert main(["export", str(tmp_path / "results"), "--to", str(tmp_path / "model")]) == 0
    texts, labels = zip(*data.splits["test"], strict=True)
    assert load_model(tmp_path / "model").predict(list(texts)) == list(labels)


@pytest.mark.usefixtures("no_timing")
def test_symbols_that_say_nothing_leave_the_run_id_alone(tmp_path):
    (job,) = swept(marked(("?!$,", "?!$,"), "{0} {2}{1}"), tmp_path).trained
    assert job.model == NgramSvm()
