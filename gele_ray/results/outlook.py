"""What the test rows say about tomorrow's texts: copies, time, coverage and shortcuts."""

import numpy as np
import polars as pl

from gele_ray.results.stored import StudyResults
from gele_ray.stats.abstention import errors_by_threshold
from gele_ray.stats.shortcuts import LEAST_SHARE_OF_ROWS, gives_label_away, shares_differ
from gele_ray.task.labels import in_class_order

READ_CHARACTERS, MOST_TEXTS = 20_000, 20_000  # in the search for telling words


def coverage_curve(answers: pl.DataFrame) -> pl.DataFrame:
    """Returns the share of texts `answered` at each `confidence`, and the `error` on them."""
    known = answers.drop_nulls("confidence")
    certainty = known["confidence"].to_numpy()
    thresholds = np.unique(certainty)[::-1]
    answered, errors = errors_by_threshold(certainty, ~known["right"].to_numpy(), thresholds)
    return pl.DataFrame(
        {"confidence": thresholds, "answered": answered / len(known), "error": errors / answered}
    )


def telling_words(examples: pl.DataFrame) -> pl.DataFrame:
    """Returns the words that nearly give a label away, those in most texts first.

    `examples` has `text` and `label`. `texts` is the share that holds the word, and `precision`
    the share of those with the label.
    """
    rows = examples.drop_nulls("text").unique("text", maintain_order=True)
    rows = rows.gather_every(1 + len(rows) // MOST_TEXTS)
    starts = pl.col("text").str.head(READ_CHARACTERS).str.to_lowercase()
    words = rows.select("label", word=starts.str.extract_all(r"\w+|\p{So}").list.unique())
    pairs = words.explode("word").drop_nulls("word").with_columns(marked=pl.len().over("word"))
    pairs, labels = pairs.filter(pl.col("marked") >= LEAST_SHARE_OF_ROWS * len(rows)), rows["label"]
    if labels.dtype == pl.List:
        pairs, labels = pairs.explode("label").drop_nulls("label"), labels.explode()
    counts = pairs.group_by("word", "label", "marked").len("hits")
    counts = counts.join(labels.value_counts(name="class_rows"), "label")
    sizes = (counts[name].to_numpy().astype(np.int64) for name in ("hits", "marked", "class_rows"))
    hits, marked, class_rows = sizes
    telling = counts.filter(gives_label_away(hits, marked, class_rows, len(rows), len(counts) or 1))
    return telling.sort("hits", "word", descending=[True, False]).select(
        "word",
        "label",
        texts=pl.col("marked") / len(rows),
        precision=pl.col("hits") / pl.col("marked"),
    )


def shifted_shares(results: StudyResults, dataset: str) -> list[str]:
    """Names the largest rise in each test split whose class shares differ from train's."""
    splits, found = results.index.datasets[dataset].splits, []
    for name in results.test_splits(dataset):
        pair = splits["train"], splits[name]
        classes = in_class_order({*pair[0].labels, *pair[1].labels})
        counts = [np.array([split.labels.get(label, 0) for label in classes]) for split in pair]
        if shares_differ(*counts):
            before, after = (count / split.rows for count, split in zip(counts, pair, strict=True))
            most = int(np.argmax((after - before).round(9)))
            found.append(
                f"The classes have other shares in {name} than in train: {classes[most]!r} is "
                f"{before[most]:.1%} of train and {after[most]:.1%} of {name}."
            )
    return found
