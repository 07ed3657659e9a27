"""Counts of word and character n-grams, each named by its hash so that no vocabulary is needed,
and whether a train split's emoji, symbols or punctuation marks should be counted too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gele_ray.common.hardware import Hardware
from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import split_words
from gele_ray.task.labels import label_numbers

IDS_OF_A_KIND = 1 << 29  # word n-grams have the first so many, then characters, then symbols

# What can mean something alone, even inside a word. A flag is two characters.
SYMBOL = r"\p{Regional_Indicator}{2}|[\p{S}\p{P}\p{Han}\p{Hangul}]"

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
        import regex  # its \w takes in the vowel marks of Indic scripts, which `re` splits at
        from scipy.sparse import hstack
        from sklearn.feature_extraction.text import HashingVectorizer

        def words(text: str) -> list[str]:
            return list(regex.findall(r"\w+", " ".join(split_words(text))))

        kinds: list[dict[str, Any]] = [
            {"tokenizer": words, "token_pattern": None, "ngram_range": (1, 2)},
            {"analyzer": "char_wb", "ngram_range": (2, 5)},
        ]
        if self.symbols:
            kinds.append({"analyzer": regex.compile(SYMBOL).findall})
        counting = {"n_features": IDS_OF_A_KIND, "alternate_sign": False, "norm": None}
        parts = [HashingVectorizer(**kind, **counting).transform(texts) for kind in kinds]
        counts = hstack(parts, format="csr")
        columns = {"ids": counts.indices.astype(np.int32), "counts": counts.data.astype(np.float32)}
        offsets = counts.indptr.astype(np.int64)
        return pa.table({k: pa.LargeListArray.from_arrays(offsets, v) for k, v in columns.items()})

    def flops(self, words: float) -> float:
        return 6e5 * words

    def stored_bytes(self, words: float) -> float:
        return 130 * words


def count_matrix(features: Features) -> Any:
    """The counts as a sparse matrix, (texts, every possible id)."""
    from scipy.sparse import csr_matrix, vstack

    order, blocks = [], []
    parts = zip(features.parts("ids"), features.parts("counts"), strict=True)
    for (texts, ids), (_, counts) in parts:
        offsets = np.concatenate([[0], np.cumsum(ids.value_lengths().to_numpy())])
        arrays = counts.flatten().to_numpy(), ids.flatten().to_numpy(), offsets
        blocks.append(csr_matrix(arrays, shape=(len(texts), 3 * IDS_OF_A_KIND)))
        order.append(texts)
    return vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]


def symbols_matter(train: Split) -> bool:
    """Whether emoji and other pictures are common, or some symbol goes closely with a class."""
    import regex
    from scipy.sparse import csr_matrix
    from sklearn.preprocessing import MultiLabelBinarizer

    rows = np.sort(np.random.RandomState(0).permutation(train.rows)[:SAMPLE_ROWS])
    examples = train.examples().take(rows)
    symbols = [set(regex.findall(SYMBOL, text)) for text in examples["text"].to_pylist()]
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
