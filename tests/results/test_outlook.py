"""Shortcuts to the label, shifted class shares, and error against coverage."""

import random

import numpy as np
import polars as pl
import pytest

from gele_ray import Study, read_results
from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.models import NaiveBayes
from tests.support import sweep_here

pytestmark = pytest.mark.usefixtures("no_timing")


def mail(count, seed, spam=0.5, planted=True):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        is_spam = rng.random() < spam
        words = [f"w{rng.randrange(40)}" for _ in range(8)]
        words += ["unsubscribe"] if planted and is_spam and rng.random() < 0.6 else []
        sender = "" if planted and is_spam and rng.random() < 0.4 else f"user{rng.randrange(5)}"
        rows.append(
            {"text": " ".join(words), "label": "spam" if is_spam else "ham", "sender": sender}
        )
    return pl.DataFrame(rows)


def swept(folder, train, test, **options):
    study = Study(
        datasets=[labelled_texts(train, test=test)], models={"MNB": NaiveBayes()}, seeds=1
    )
    sweep_here(study, folder, **options)
    assert main(["report", str(folder)]) == 0
    return read_results(folder)


def test_a_word_a_column_and_a_shift_are_named(tmp_path):
    results = swept(tmp_path, mail(600, 0), test := mail(400, 1, spam=0.8))
    share = test["text"].str.contains("unsubscribe").mean()
    assert results.errors("shortcuts")["word", "tells", "texts", "precision"].rows() == [
        ("unsubscribe", "spam", pytest.approx(share), 1)
    ]
    for shown in (str(results), (tmp_path / "studies/study/report.html").read_text()):
        assert "are empty in it, and 100% of those" in shown and "unsubscribe" in shown
        assert f"{(test['label'] == 'spam').mean():.1%} of test" in shown

    stored = results.predictions().filter(split="test")
    surest = np.array(stored["scores"].to_list()).max(axis=1)
    wrong = (stored["label"] != stored["predicted"]).to_numpy()
    curve = results.errors("coverage")["confidence", "answered", "error"].rows()
    for threshold, *found in curve:
        assert found == pytest.approx(
            [(surest >= threshold).mean(), wrong[surest >= threshold].mean()]
        )
    most = max(answered for _, answered, error in curve if error <= 0.05)
    assert most > 0.4 and f">{100 * most:.0f}<" in shown


def test_no_word_is_quoted_where_no_text_may_be_stored(tmp_path):
    assert "unsubscribe" not in str(swept(tmp_path, mail(600, 0), mail(400, 1), no_texts=True))
    assert not any(b"unsubscribe" in path.read_bytes() for path in tmp_path.glob("studies/*/*.*"))


@pytest.mark.parametrize("spam", [0.5, 0.97])
def test_nothing_is_named_where_there_is_nothing(tmp_path, spam):
    train, test = (mail(400, seed, spam, planted=False) for seed in (0, 1))
    assert "shortcuts:" not in str(swept(tmp_path, train, test))
