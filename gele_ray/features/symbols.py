"""Finds out whether a train split's emoji, symbols or punctuation marks bear on its labels."""

from typing import Any

import numpy as np

from gele_ray.data.corpus import Split
from gele_ray.task.labels import label_numbers

# What can mean something alone, even inside a word. A flag is two characters.
SYMBOL = r"\p{Regional_Indicator}{2}|[\p{S}\p{P}\p{Han}\p{Hangul}]"

# All of these decide run ids.
SAMPLE_ROWS = 5_000
LEAST_EMOJI_SHARE = 0.01
LEAST_CORRELATION = 0.5  # ordinary punctuation reaches 0.4 with some class of a public set
LEAST_TEXTS = 10  # both with the symbol and without it, so that chance does not decide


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
