from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gele_ray import InputError
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.data.dataset import Record, collect
from gele_ray.data.splits import hold_out, sample


def rows(pairs):
    return collect((Record([text], label, 1) for text, label in pairs), "rows", [])


def classes_of(sizes):
    return rows((f"{c} {i}", str(c)) for c, size in enumerate(sizes) for i in range(size))


def counts(table):
    return Counter(table["label"].to_pylist())


@given(st.lists(st.integers(20, 200), min_size=2, max_size=5))
def test_splits_partition_the_rows_in_proportion(sizes):
    table, total = classes_of(sizes), sum(sizes)
    wanted = {"validation": total // 8, "test": total // 5}
    parts = hold_out(table, wanted, [])
    examples = [example for part in parts.values() for example in part["example"].to_pylist()]
    assert sorted(examples) == list(range(total))
    for name, size in wanted.items():
        assert len(parts[name]) == size
        for label, count in counts(parts[name]).items():
            assert abs(count - sizes[int(label)] * size / total) < 1


def test_a_split_does_not_depend_on_the_files_order():
    table = classes_of([30, 50])
    held = [hold_out(t, {"validation": 16}, [])["validation"] for t in (table, table[::-1])]
    assert sorted(held[0]["text"].to_pylist()) == sorted(held[1]["text"].to_pylist())


def test_identical_texts_stay_on_one_side():
    parts = hold_out(
        rows((f"text {i % 70}", "ab"[i % 2]) for i in range(200)), {"validation": 40}, []
    )
    assert not set(parts["train"]["text"].to_pylist()) & set(
        parts["validation"]["text"].to_pylist()
    )
    assert 36 <= len(parts["validation"]) <= 40


def test_a_class_too_small_to_split_stays_in_train_with_a_warning():
    notes = []
    parts = hold_out(classes_of([50, 3, 2]), {"validation": 6, "test": 6}, notes)
    assert [counts(part)["2"] for part in parts.values()] == [2, 0, 0]
    assert [counts(part)["1"] for part in parts.values()] == [1, 1, 1]
    assert list(map(str, notes)) == ["Class '2' is too small to split; it stays in train."]
    with pytest.raises(InputError, match="too few to split"):
        hold_out(classes_of([1, 1]), {"validation": 1}, [])


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.integers(6, 100))
def test_a_sample_has_its_size_and_every_class(sizes, size):
    taken = sample(classes_of(sizes), size)
    assert len(taken) == min(size, sum(sizes))
    assert len(counts(taken)) == len(sizes)


def by_authors(authors, texts_each, thanking):
    own = [
        {"author": a, "text": f"text {i} by {a}", "label": "ab"[(a + i) % 2]}
        for a in range(authors)
        for i in range(texts_each)
    ]
    return own + [{"author": a, "text": "Thanks !", "label": "a"} for a in range(thanking)]


@given(st.integers(20, 40), st.integers(4, 9), st.integers(2, 20))
def test_a_shared_text_is_named_and_chains_no_split_out_of_shape(authors, texts_each, thanking):
    given_rows, notes = by_authors(authors, texts_each, thanking), []
    splits = labelled_texts(given_rows, group="author").read(None, notes)
    assert any("1 text in more than one group (row " in note for note in map(str, notes))
    assert not any("Thanks" in note for note in map(str, notes))
    for column in ("group", "text"):
        sides = [set(rows[column].to_pylist()) for rows in splits.values()]
        assert sum(map(len, sides)) == len(set.union(*sides))
    assert sum(map(len, splits.values())) >= len(given_rows) - thanking + 1
    assert all(0.06 < len(splits[name]) / len(given_rows) < 0.2 for name in ("validation", "test"))


def test_repeats_of_three_texts_are_called_that():
    with pytest.raises(InputError, match="300 rows hold only 3 distinct texts"):
        hold_out(rows((f"text {i % 3}", "abc"[i % 3]) for i in range(300)), {"test": 45}, [])


@pytest.mark.parametrize("split", ["validation", "test", "cross"])
def test_a_split_that_shares_no_label_with_train_is_refused(split):
    hidden = [{"text": f"other {i}", "label": -1} for i in range(10)]
    with pytest.raises(InputError, match=f"No label of the {split} split .* '-1'.* 'a', 'b'"):
        load_corpus(labelled_texts(by_authors(20, 4, 0), **{split: hidden}), None, None, None)


def test_an_unknown_argument_is_named():
    with pytest.raises(InputError, match=r"Unknown argument 'seperator'.*'separator'"):
        labelled_texts("texts.csv", seperator=";")
