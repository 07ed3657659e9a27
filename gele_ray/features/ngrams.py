"""Counts of word and character n-grams, each named by its hash so that no vocabulary is needed,
and whether a train split's emoji, symbols or punctuation marks should be counted too."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import regex  # its \w takes in the vowel marks of Indic scripts, which `re` splits at

from gele_ray.common.hardware import Hardware
from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import split_words
from gele_ray.task.labels import label_numbers

IDS_OF_A_KIND = 1 << 29  # word n-grams have the first so many, then characters, then symbols

# What can mean something alone, even inside a word. A flag is two characters.
SYMBOL = regex.compile(r"\p{Regional_Indicator}{2}|[\p{S}\p{P}\p{Han}\p{Hangul}]")
_WORD = regex.compile(r"\w+")
_LONGEST_REMEMBERED = 30  # characters of a word

# All of these decide run ids.
SAMPLE_ROWS = 5_000
LEAST_EMOJI_SHARE = 0.01
LEAST_CORRELATION = 0.5  # ordinary punctuation reaches 0.4 with some class of a public set
LEAST_TEXTS = 10  # both with the symbol and without it, so that chance does not decide


@dataclass(frozen=True)
class NgramCounts(Featurizer):
    """Lower-cased runs of 1 or 2 words, and of 2 to 5 characters within a word.

    With `symbols`, it also counts each emoji, symbol and punctuation mark by itself.
    """

    activity = "Counting n-grams in"
    shard_rows = 2048

    symbols: bool = False

    def key(self) -> str:
        return "ngrams-symbols-1" if self.symbols else "ngrams-1"

    def columns(self) -> frozenset[str]:
        return frozenset({"ids", "counts"})

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        found = [self._ids(text) for text in texts]
        firsts = np.arange(len(texts) + 1, dtype=np.int64) << 32
        keys = np.repeat(firsts[:-1], [len(ids) // 4 for ids in found])  # the text, then the id
        keys |= np.frombuffer(b"".join(found), np.int32)
        keys, counts = np.unique(keys, return_counts=True)
        columns = {"ids": keys.astype(np.int32), "counts": counts.astype(np.float32)}
        offsets = pa.array(np.searchsorted(keys, firsts))
        return pa.table({k: pa.LargeListArray.from_arrays(offsets, v) for k, v in columns.items()})

    def _ids(self, text: str) -> bytes:
        """The id of each n-gram in the text, as int32. Bytes join faster than small arrays."""
        lower = text.lower()
        words = _WORD.findall(" ".join(split_words(lower)))
        parts = [_hashed([*words, *map(" ".join, pairwise(words))], kind=0)]
        parts += [
            _remembered(word) if len(word) <= _LONGEST_REMEMBERED else _character_ids(word)
            for word in lower.split()
        ]
        if self.symbols:
            parts.append(_hashed(SYMBOL.findall(text), kind=2))
        return b"".join(parts)

    def flops(self, words: float) -> float:
        return 1.5e5 * words

    def stored_bytes(self, words: float) -> float:
        return 130 * words


def _hashed(ngrams: Iterable[str], kind: int) -> bytes:
    """The ids that scikit-learn's `HashingVectorizer` gives, moved to their kind's range."""
    hashed, first = _murmur(), kind * IDS_OF_A_KIND
    return array("i", [first + abs(hashed(ngram)) % IDS_OF_A_KIND for ngram in ngrams]).tobytes()


@cache
def _murmur() -> Any:
    from sklearn.utils import murmurhash3_32

    return murmurhash3_32


def _character_ids(word: str) -> bytes:
    padded = f" {word} "
    runs = (padded[i : i + n] for n in range(2, 6) for i in range(len(padded) - n + 1))
    return _hashed(runs, kind=1)


_remembered = lru_cache(maxsize=100_000)(_character_ids)


def lists_in_order(features: Features, column: str) -> pa.LargeListArray:
    """Each text's `ids` or `counts`."""
    order, parts = zip(*features.parts(column), strict=True)
    if len(parts) == 1:
        return parts[0]
    return pa.concat_arrays(parts).take(np.argsort(np.concatenate(order)))


def symbols_matter(train: Split) -> bool:
    """Whether emoji and other pictures are common, or some symbol goes closely with a class."""
    from scipy.sparse import csr_matrix
    from sklearn.preprocessing import MultiLabelBinarizer

    rows = np.sort(np.random.RandomState(0).permutation(train.rows)[:SAMPLE_ROWS])
    examples = train.examples().take(rows)
    texts = map(train.inputs.parts, examples["text"].to_pylist())  # less the marks between fields
    symbols = [set(SYMBOL.findall(" ".join(parts.texts))) for parts in texts]
    with_emoji = [bool(regex.search(r"\p{So}", "".join(found))) for found in symbols]
    if np.mean(with_emoji) >= LEAST_EMOJI_SHARE:
        return True
    labels = label_numbers(examples["label"], list(train.labels))
    if labels.ndim == 1:
        labels = labels[:, None] == np.arange(len(train.labels))
    present = MultiLabelBinarizer(sparse_output=True).fit_transform(symbols)
    return _highest_correlation(present, csr_matrix(labels, dtype=int)) >= LEAST_CORRELATION


def _highest_correlation(present: Any, labels: Any) -> float:
    """Of any symbol with any class, by sparse indicators, (texts, symbols) and (texts, classes)."""
    texts, with_symbol = present.shape[0], present.getnnz(axis=0)
    common = np.flatnonzero(np.minimum(with_symbol, texts - with_symbol) >= LEAST_TEXTS)
    both = (present[:, common].T @ labels).toarray() / texts
    symbol_share, class_share = with_symbol[common, None] / texts, labels.getnnz(axis=0) / texts
    spread = np.sqrt(symbol_share * (1 - symbol_share) * class_share * (1 - class_share))
    correlations = np.abs(both - symbol_share * class_share) / spread.clip(min=1e-12)
    return float(correlations.max(initial=0))
