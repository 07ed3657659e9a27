"""Joins the stored predictions of a row's final runs, over its seeds, searches and folds, and
marks the test examples that are not independent: those of one group, and copies of one text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.stats.evidence import Predictions
from gele_ray.stats.intervals import instability
from gele_ray.stats.metrics import Numbers, is_right
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.task.labels import label_numbers

POOLED_SPLITS = ("validation", "test")  # each fold has its own; any other split they all share
# For each stored example, the number of the first in its split that has the same text.
FIRST_COPY = pl.coalesce(
    "copy_of",
    pl.when(pl.col("text").is_not_null()).then(pl.min("example").over("split", "text")),
    "example",
)


class StoredRun(NamedTuple):
    seed: int
    classes: Sequence[str]  # the order of its `scores`
    predictions: pa.Table


class Pooled(NamedTuple):
    """A row's predictions on one split. Their replicates are the seeds."""

    predictions: Predictions
    examples: Numbers  # each one's number in its source


class _Part(NamedTuple):
    examples: Numbers
    labels: Numbers
    predicted: Numbers
    scores: Numbers | None


def pool(
    runs: Iterable[StoredRun], splits: Sequence[str], classes: Sequence[str]
) -> dict[str, Pooled]:
    """`runs` come seed by seed, and within a seed fold by fold. All seeds have the same folds."""
    parts: dict[str, dict[int, list[_Part]]] = {split: {} for split in splits}
    for run in runs:
        for split, by_seed in parts.items():
            rows = rows_of_split(run.predictions, split)
            if len(rows):  # predictions from elsewhere may leave a split out
                by_seed.setdefault(run.seed, []).append(_part(rows, run.classes, classes))
    found = {split: _pooled(split, seeds, classes) for split, seeds in parts.items() if seeds}
    if found.keys() >= set(POOLED_SPLITS) and found["test"].predictions.cross_validated:
        found["test"] = _with_instability(found["test"], found["validation"])
    return found


def _with_instability(test: Pooled, validation: Pooled) -> Pooled:
    """One fold's validation rows are another's test rows, so two models have answered those."""
    _, *places = np.intersect1d(test.examples, validation.examples, return_indices=True)
    right = [
        is_right(split.predictions.labels, split.predictions.predicted)[:, shared]
        for split, shared in zip((test, validation), places, strict=True)
    ]
    if not right[0].size or right[0].shape != right[1].shape:
        return test
    return test._replace(predictions=replace(test.predictions, instability=instability(*right)))


def _part(rows: pa.Table, run_classes: Sequence[str], classes: Sequence[str]) -> _Part:
    known, scores = pa.array(classes), None
    labels, predicted = (label_numbers(rows[name], classes) for name in ("label", "predicted"))
    if "scores" in rows.column_names and not rows["scores"].null_count:
        scores = np.zeros((len(rows), len(classes)), dtype=np.float32)
        columns = pc.index_in(pa.array(run_classes), known).to_numpy()
        scores[:, columns] = class_scores(rows)
    return _Part(rows["example"].to_numpy(), labels, predicted, scores)


def _pooled(split: str, by_seed: Mapping[int, list[_Part]], classes: Sequence[str]) -> Pooled:
    folds = len(next(iter(by_seed.values())))
    if split in POOLED_SPLITS:
        by_seed = {seed: [_joined(parts)] for seed, parts in by_seed.items()}
    runs = [part for parts in by_seed.values() for part in parts]
    predictions = Predictions(
        runs[0].labels,
        np.stack([run.predicted for run in runs]),
        classes,
        replicates=np.array([seed for seed, parts in by_seed.items() for _ in parts]),
        cross_validated=folds > 1 and split in POOLED_SPLITS,
    )
    if scores := [run.scores for run in runs if run.scores is not None]:
        predictions = replace(predictions, scores=np.stack(scores))
    return Pooled(predictions, runs[0].examples)


def _joined(parts: list[_Part]) -> _Part:
    examples, labels, predicted = (np.concatenate([part[i] for part in parts]) for i in range(3))
    scores = [part.scores for part in parts if part.scores is not None]
    return _Part(examples, labels, predicted, np.concatenate(scores) if scores else None)


def with_clusters(model: Predictions, examples: Numbers, stored: pl.DataFrame) -> Predictions:
    """Returns the predictions with their examples' groups and copies, where `stored` has any."""
    wanted = pl.DataFrame({"example": examples}, {"example": pl.Int64})
    stored = stored.select("example", "group", text=FIRST_COPY)
    rows = wanted.join(stored, "example", "left", maintain_order="left").with_columns(
        pl.coalesce("text", "example")
    )
    if rows["text"].n_unique() < len(rows):
        model = replace(model, texts=_numbered(rows["text"]))
    if rows["group"].has_nulls():
        return model
    # Copies count with the first one's group. Joining their groups would let "Thanks" link all.
    groups = rows.select(pl.first("group").over("text")).to_series()
    return replace(model, groups=_numbered(groups))


def independent_rows(rows: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Keeps the first of a group's rows of test and of a text's copies, as a bound needs."""
    about = stored.filter(split="test").select("example", "group", text=FIRST_COPY)
    is_first = pl.coalesce("text", "example").is_first_distinct() & (
        pl.col("group").is_null() | pl.col("group").is_first_distinct()
    )
    return rows.join(about, "example", "left", maintain_order="left").filter(is_first)


def _numbered(values: pl.Series) -> Numbers:
    return np.asarray(values.rank("dense").to_numpy().astype(np.int64) - 1)
