"""What is a copy, where an input is a pair or has columns."""

import random

import polars as pl

from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus


def sentences(count, words, seed):
    rng = random.Random(seed)
    return [" ".join(f"w{rng.randrange(9999)}" for _ in range(words)) for _ in range(count)]


def frame(rows, *names):
    labels = pl.Series("label", ["ab"[n % 2] for n in range(len(rows))])
    return pl.DataFrame(rows, names, orient="row").with_columns(labels)


def split(rows, folds=None, **flags):
    """Returns the corpus, and the parts of each split's inputs."""
    corpus = load_corpus(labelled_texts(rows, **flags), None, None, None, folds)
    return corpus, {
        name: list(map(own.inputs.parts, own.examples()["text"].to_pylist()))
        for name, own in corpus.splits.items()
    }


def facts(corpus, kind):
    return [note.facts for note in corpus.notes if note.kind == kind]


PAIRS = list(zip(sentences(100, 12, 0), sentences(100, 30, 1), strict=True))


def test_a_mirror_stays_with_its_pair_even_if_it_is_edited():
    mirrors = [(b, a) for a, b in PAIRS[:50]] + [(f"{b} too", a.upper()) for a, b in PAIRS[50:]]
    corpus, parts = split(frame(PAIRS + mirrors, "a", "b"), pair="a,b")
    assert facts(corpus, "near_copies") == [{"texts": 100}]
    assert facts(corpus, "shared_sides") == [{"split": "test", "texts": 0, "rows": 30}]
    assert len({side.lower()[:40] for own in parts["test"] for side in own.texts}) == 30


def test_one_word_in_a_short_side_makes_another_pair():
    corpus, _ = split(frame(PAIRS + [(f"not {a}", b) for a, b in PAIRS], "a", "b"), pair="a,b")
    assert not facts(corpus, "near_copies")


def test_a_long_shared_side_makes_no_copy_but_is_counted():
    rows = list(zip(sentences(50, 200, 2) * 4, sentences(200, 4, 3), strict=True))
    corpus, parts = split(frame(rows, "a", "b"), pair="a,b")
    trained = {own.texts[0] for own in parts["train"]}
    shared = sum(own.texts[0] in trained for own in parts["test"])
    assert shared > 20 and not facts(corpus, "near_copies")
    assert facts(corpus, "shared_sides") == [{"split": "test", "texts": shared, "rows": 30}]
    assert facts(split(frame(rows, "a", "b"), 3, pair="a,b")[0], "shared_sides")[0]["rows"] == 200


def test_the_mirror_of_a_tested_pair_leaves_train():
    tested = [(b, a) for a, b in PAIRS[:10]] + [(a, "other") for a, _ in PAIRS[10:20]]
    corpus, _ = split(frame(PAIRS, "a", "b"), pair="a,b", test=frame(tested, "a", "b"))
    assert facts(corpus, "overlap_removed")[0]["taken"] == 10
    assert not facts(corpus, "near_copies_tested")


def test_other_amounts_make_another_example_of_a_short_or_a_common_text_only():
    def crosses(texts):
        rows = frame([(text, n) for n, text in enumerate(texts)], "text", "amount")
        parts = split(rows, columns="amount")[1]
        return {own.texts[0] for own in parts["train"]} & {own.texts[0] for own in parts["test"]}

    assert crosses(sentences(60, 3, 4) * 4) and crosses(sentences(2, 30, 5) * 120)
    assert not crosses(sentences(60, 30, 6) * 4)


def test_a_tested_long_text_leaves_train_unless_the_texts_come_from_a_stock():
    texts = sentences(60, 30, 7)
    train = frame([(text, n) for n, text in enumerate(texts * 2)], "text", "amount")
    few, whole = (frame([(t, -1) for t in texts[:n]], "text", "amount") for n in (10, 60))
    assert facts(split(train, columns="amount", test=few)[0], "overlap_removed")[0]["taken"] == 20
    corpus, _ = split(train, columns="amount", test=whole)
    assert not facts(corpus, "overlap_removed")
    assert facts(corpus, "near_copies_tested")[0]["copies"] == 60
