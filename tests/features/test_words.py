"""Tokens, their cache, and word ids."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tokenizing import plain_nltk
from gele_ray import Study
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import text_keys
from gele_ray.features.cache import FeatureCache, compute_shard, open_features, save_shard
from gele_ray.features.featurizer import Features
from gele_ray.features.tokenizers import NltkWords, nltk_words
from gele_ray.features.vocabulary import UNKNOWN, Vocabulary
from gele_ray.models import Gele
from tests.support import Scripted, Spaces, numbered, sweep_here


def test_nltk_needs_no_download(monkeypatch):
    monkeypatch.setattr("nltk.data.path", [])
    (tokens,) = NltkWords().split(["It's a well-made film. Dr. No didn't cost $3.50!"])
    assert " ".join(tokens) == "It 's a well - made film . Dr . No did n't cost $ 3 . 50 !"


PIECES = [
    *"      \n\t\x1c\"\"''..?!,:;-_`()[]>$&«»„é3",
    *("''", "...", "a", "A", "It", "'s", "n't", "'tis", "d'ye", "more'n", "CanNot", "wanna"),
    *("gimme", "gonna", "gotta", "lemme", "whaddya", "whatcha"),
    *("Word", "didn", "'T", "'twas", "more", "'n", "1984", "qq", "qqqq", "'ll", "éléphant", "s²"),
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_the_tokens_are_those_of_nltk_on_the_whole_text(text):
    assert nltk_words(text) == plain_nltk(text)


texts = st.lists(st.lists(st.sampled_from(["a", "b", "c", "d", "é", "字"]), max_size=9), min_size=1)


@given(texts, texts, st.integers(3, 9), st.integers(1, 6))
def test_word_ids_match_a_plain_count(train, other, size, max_length):
    def features(lists):
        return Features.of(Spaces(), [" ".join(words) for words in lists])

    frequency = Counter(word for words in train for word in set(words))
    ranked = sorted(frequency, key=lambda word: (-frequency[word], word))[: size - 2]
    vocabulary = Vocabulary.fit(features(train), size)
    assert Vocabulary.from_array(vocabulary.to_array()).words.to_pylist() == ranked
    found = vocabulary.encode(features(other), max_length)
    for words, ids in zip(other, np.split(found.ids, found.offsets[1:-1]), strict=True):
        expected = [ranked.index(w) + 2 if w in ranked else UNKNOWN for w in words[:max_length]]
        assert ids.tolist() == (expected or [UNKNOWN])


def store(texts):
    save_shard(Spaces(), text_keys(texts), compute_shard(Spaces(), texts, Hardware()))


def test_texts_are_found_across_shards_and_their_neighbours_stay_out():
    store(["b b", "secret", "a"])
    store(["c a", "a"])
    features = open_features(
        FeatureCache(Spaces()).write_index(text_keys(["c a", "b b", "a", "c a"]))[0]
    )
    vocabulary = Vocabulary.fit(features, 99)
    assert vocabulary.words.to_pylist() == ["a", "c", "b"]
    assert vocabulary.encode(features, 9).ids.tolist() == [3, 2, 4, 4, 2, 3, 2]


def test_a_cut_or_foreign_shard_counts_as_missing(private_cache):
    store(["a"])
    (shard,) = private_cache.glob("features/*/*/*.arrow")
    shard.write_bytes(shard.read_bytes()[:-20])
    save_shard(Spaces(), text_keys(["b"]), pa.table({"another layout": [1]}))
    assert FeatureCache(Spaces()).lacks(text_keys(["a", "b"])).all()


@pytest.mark.parametrize("first", [{}, {"max_train": 10, "max_test": 10}])
def test_each_text_is_tokenized_once_ever(tmp_path, monkeypatch, no_timing, first):
    seen = []
    monkeypatch.setattr(
        Spaces, "split", lambda _, texts: seen.extend(texts) or map(str.split, texts)
    )
    data = [numbered(30), numbered(40, "overlapping")]
    study = Study(datasets=data, models={"a": Scripted(), "b": Scripted(x=0.1)}, seeds=2)
    sweep_here(study, tmp_path / "first", **first)
    sweep_here(study, tmp_path / "second")
    assert len(seen) == len(set(seen)) == 120


@pytest.mark.parametrize("text", ["It's  a well-made film. " * 9, "这部电影" * 9, "Two words "])
def test_a_texts_start_has_the_first_tokens_of_the_whole(text):
    (whole,), (start,) = NltkWords().split([text]), NltkWords(max_words=7).split([text])
    assert start == whole[: len(start)]
    assert min(7, len(whole)) <= len(start) <= 14


def test_gele_tokenizes_only_the_start_of_very_long_texts():
    def featurizer(model, words):
        return model.for_data(SimpleNamespace(mean_words=words)).resolved({}).featurizer()

    assert featurizer(Gele(), 2000) == NltkWords()
    assert featurizer(Gele(), 30_000) == NltkWords(1024)
    assert featurizer(Gele(max_length=5000), 30_000) == NltkWords(5000)
