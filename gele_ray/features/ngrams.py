"""Counts of word and character n-grams, each named by its hash so that no vocabulary is needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.symbols import SYMBOL
from gele_ray.features.tokenizers import split_words

IDS_OF_A_KIND = 1 << 29  # word n-grams have the first so many, then characters, then symbols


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
