from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gele_ray import InputError
from gele_ray.data import benchmark, labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.data.labelled import OWN_SPLITS
from tests.support import folds_of


def rows(count, repeats=0):
    numbers = [i % (count - repeats) for i in range(count)]
    return [
        {"text": f"text {n}", "label": "aaabbc"[n % 6], "author": f"writer {int(i**0.7)}"}
        for i, n in enumerate(numbers)
    ]


@settings(max_examples=25)
@given(st.integers(100, 300), st.integers(0, 10), st.integers(2, 7), st.booleans())
def test_every_row_is_tested_once_and_never_beside_its_text_or_group(count, repeats, k, grouped):
    dataset = labelled_texts(rows(count, repeats), group="author" if grouped else None)
    folds = folds_of(dataset, k)
    assert sorted(n for own in folds for n in own["test"]["example"].to_pylist()) == [*range(count)]
    for own in folds:
        for column in ["text", *["group"] * grouped]:
            train, validation, test = (set(own[s][column].to_pylist()) for s in OWN_SPLITS)
            assert test and not (train & validation or train & test or validation & test)


def test_the_folds_are_stratified_whatever_the_rows_order():
    folds, backwards = (folds_of(labelled_texts(own), 5) for own in (rows(300), rows(300)[::-1]))
    for own, other in zip(folds, backwards, strict=True):
        assert Counter(own["test"]["label"].to_pylist()) == {"a": 30, "b": 20, "c": 10}
        assert set(own["test"]["text"].to_pylist()) == set(other["test"]["text"].to_pylist())


def test_data_with_splits_of_its_own_is_refused_with_a_pointer_to_cross():
    for dataset in (labelled_texts(rows(60), test=rows(12)), benchmark("ag_news")):
        with pytest.raises(InputError, match="--cross"):
            load_corpus(dataset, None, None, None, folds=5)
