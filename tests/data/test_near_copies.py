"""Near-copies stay on one side of our splits, and are marked in a test set that is given."""

import random
import string

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gele_ray import Study, read_results
from gele_ray.data import labelled_texts
from gele_ray.data.dataset import Record, collect
from gele_ray.data.splits import hold_out
from gele_ray.models import NaiveBayes
from tests.support import folds_of, sweep_here


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8)))


def edited(words, rng):
    place, words = rng.randrange(len(words)), list(words)
    words[place : place + 1] = rng.choice(
        [[], [word(rng)], [words[place], word(rng)], [words[place][:-1]], [words[place], "42!"]]
    )
    return rng.choice([str, str.upper, str.title])(" ".join(words))


def copies(texts=300, seed=0):
    """Each text has three lightly edited copies, and all four have one coin flip as their label."""
    rng, rows = random.Random(seed), []
    for number in range(texts):
        words, label = [word(rng) for _ in range(14)], rng.choice("ab")
        versions = [" ".join(words), *(edited(words, rng) for _ in range(3))]
        rows += [{"text": text, "label": label, "source": number} for text in versions]
    return pl.DataFrame(rows)


def sources(frame, split):
    return set(frame["source"].gather(split["example"].to_numpy()))


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_edited_copies_stay_on_one_side_in_any_order(seed):
    frame = copies(seed=seed)
    splits = labelled_texts(frame).read(None, [])
    assert len(sources(frame, splits["test"]) & sources(frame, splits["train"])) <= 1
    assert len(splits["test"]) == pytest.approx(180, abs=8)
    backwards = labelled_texts(frame.reverse()).read(None, [])
    assert set(backwards["test"]["text"].to_pylist()) == set(splits["test"]["text"].to_pylist())


def test_so_they_do_in_folds_and_between_groups():
    frame = copies().with_columns(author=pl.int_range(pl.len()) // 2)
    for options in ({}, {"group": "author"}):
        for fold in folds_of(labelled_texts(frame, **options), 3):
            assert len(sources(frame, fold["test"]) & sources(frame, fold["train"])) <= 1


@pytest.mark.parametrize(
    "change",
    [lambda t: f"{t}!", lambda t: f" {t.upper()} 7\ufeff", lambda t: f"{t[:9]}、{t[10:]}"],
)
@pytest.mark.parametrize("letters", [string.ascii_lowercase, [chr(0x4E00 + i) for i in range(900)]])
def test_short_texts_and_scripts_without_spaces(change, letters):
    rng = random.Random(0)
    texts = ["".join(rng.choices(letters, k=20)) for _ in range(200)]
    is_one_word = isinstance(letters, str)  # which no edit leaves a word in common with
    others = [t if is_one_word and "、" in change(t) else change(t) for t in texts]
    frame = pl.DataFrame({"text": texts + others, "label": list("ab" * 200)})
    splits = labelled_texts(frame).read(None, [])
    test, train = ({n % 200 for n in splits[s]["example"].to_pylist()} for s in ("test", "train"))
    assert not test & train


def test_without_near_copies_the_split_is_that_of_the_texts_alone():
    frame = copies().unique("source", maintain_order=True)
    rows = collect((Record([t], label, 1) for t, label, _ in frame.rows()), "rows", [])
    expected = hold_out(rows, {"validation": 45, "test": 45}, [])["test"]
    assert labelled_texts(frame).read(None, [])["test"]["text"].equals(expected["text"])


def test_a_template_is_divided_but_its_copies_are_not():
    texts = [f"ticket number {n} about {'ab'[n % 2]}{end}" for end in ("", "!") for n in range(100)]
    splits = labelled_texts({"text": texts, "label": list("ab" * 100)}).read(None, [])
    test, train = ({n % 100 for n in splits[s]["example"].to_pylist()} for s in ("test", "train"))
    assert len(test) >= 14 and not test & train


@pytest.mark.usefixtures("no_timing")
def test_coin_flips_score_at_chance_and_a_given_test_set_has_both_scores(tmp_path):
    frame = copies(1000).with_columns(version=pl.int_range(pl.len()) % 4)
    is_new, columns = pl.col("source") >= 700, ["text", "label"]
    train = frame.filter(~is_new, pl.col("version") > 0)[columns]
    test = frame.filter(pl.col("source") >= 500, version=0)[columns]
    validation = copies(20, seed=1)[columns]
    given = labelled_texts(train, validation=validation, test=test, name="given")
    datasets = [labelled_texts(frame[columns], name="ours"), given]
    sweep_here(Study(datasets=datasets, models={"MNB": NaiveBayes()}, seeds=1), tmp_path)
    results = read_results(tmp_path)
    assert 0.4 < results.scores.filter(dataset="ours", split="test")["mean"].item() < 0.6
    new, copied = results.errors("copies", dataset="given").to_dicts()
    assert copied["score"] > 0.8 and 0.4 < new["score"] < 0.6
    assert copied["examples"] == pytest.approx(200, abs=2)
    assert f"Without them, the accuracy of MNB is {100 * new['score']:.1f}." in str(results)


def test_youtube_spam(real_data):
    splits = labelled_texts(real_data / "field/youtube_spam/train.csv").read(None, [])
    test, train = (
        pl.Series(splits[name]["text"]).str.to_lowercase().str.replace_all(r"[\W\d]", "")
        for name in ("test", "train")
    )
    assert test.filter(test != "").is_in(train.implode()).mean() < 0.01
