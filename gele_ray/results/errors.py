"""Error analysis: where the models fail on one test split, as frames that hold the texts.

Frames about single examples use each model's first seed that did not diverge. Scores are over all
its seeds.
"""

from functools import cache
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gele_ray.results.comparisons import Comparisons
from gele_ray.results.decisions import calibrated_predictions
from gele_ray.results.outlook import coverage_curve, telling_words
from gele_ray.stats.label_errors import doubts
from gele_ray.stats.metrics import Counts, needs_scores, score
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.task.decision import certainty_of
from gele_ray.task.labels import label_numbers

KINDS = (
    "examples",
    "suspects",
    "classes",
    "confusions",
    "changes",
    "lengths",
    "dates",
    "copies",
    "coverage",
    "shortcuts",
)
BINS = 5
KEEP_TEST_ROWS = (
    "Correct a label only where it is wrong, and do not delete test rows that the models miss: "
    "the score would rise with no better model."
)


class ErrorAnalysis:
    def __init__(self, study: Comparisons, dataset: str, split: str = "test") -> None:
        self.study, self.results, self.dataset, self.split = study, study.results, dataset, split
        self.load = study.tests[dataset].load
        self.models = [m for m in self.results.scored(dataset) if split in self.load(m)]
        self.stored = study.examples(dataset).filter(split=split)
        self.answers = cache(self._answers)

    @property
    def has_dates(self) -> bool:
        """Whether the split's rows have several dates, so that a score over time exists."""
        return self.stored["date"].drop_nulls().n_unique() > 1

    def examples(self, model: str) -> pl.DataFrame:
        """The examples that the model gets wrong, with the likeliest label errors first.

        `models_wrong` counts the models that miss one. `doubt` is how firmly, on average, they
        prefer another label, in standard deviations of each model's own margins.
        """
        every = [self.answers(other) for other in self.models]
        doubt = [
            answers["doubt"].to_numpy() for answers in every if not answers["doubt"].has_nulls()
        ]
        rows = self.answers(model).with_columns(
            models_wrong=np.sum([~answers["right"].to_numpy() for answers in every], axis=0),
            doubt=np.mean(doubt, axis=0) if doubt else pl.lit(None, pl.Float64),
        )
        all_wrong = pl.col("models_wrong") == len(every)
        wrong = rows.filter(~pl.col("right")).drop("right")
        return self._with_texts(
            wrong.sort(all_wrong, "doubt", descending=True, maintain_order=True)
        )

    def suspects(self, model: str) -> pl.DataFrame:
        """The examples that every model gets wrong, those with most confidence first."""
        return self.examples(model).filter(models_wrong=len(self.models))

    def classes(self, model: str) -> pl.DataFrame:
        """Precision, recall and F1 for each class or label."""
        predictions = self.load(model)[self.split]
        runs = [
            Counts.of(predictions.labels, run, len(predictions.classes))
            for run in predictions.predicted
        ]
        columns = {
            "label": predictions.classes,
            "examples": runs[0].true.astype(np.int64),
            "precision": np.mean([run.hits / np.maximum(run.predicted, 1) for run in runs], axis=0),
            "recall": np.mean([run.hits / np.maximum(run.true, 1) for run in runs], axis=0),
            "f1": np.mean([run.f1 for run in runs], axis=0),
        }
        return pl.DataFrame(columns).filter(pl.col("examples") > 0).sort("f1", maintain_order=True)

    def confusions(self, model: str) -> pl.DataFrame:
        """Counts each true label and the wrong one given in its place, with a short example."""
        wrong = self._with_texts(self.answers(model).filter(~pl.col("right")))
        if wrong["label"].dtype == pl.List:  # a label that was missed, against one that was added
            true, given = pl.col("label"), pl.col("predicted")
            lists = true.list.set_difference(given), given.list.set_difference(true)
            wrong = wrong.with_columns(lists).explode("label").explode("predicted")
        pairs = wrong.sort(pl.col("words").clip(30), "example").group_by("label", "predicted")
        counted = pairs.agg(count=pl.len(), example=pl.first("example"), text=pl.first("text"))
        in_order = pl.col("label", "predicted").cast(pl.Enum(self.results.classes(self.dataset)))
        return counted.sort(-pl.col("count").cast(pl.Int64), in_order)

    def baseline(self, model: str) -> str | None:
        """The row that the study compares this one with; for a baseline, the best other row."""
        named = (
            other
            for subject, other in self.study.pairs
            if subject == model and other in self.models
        )
        others = [other for other in self.models if other != model]
        return next(named, None) or self.results.best(self.dataset, others)

    def changes(self, model: str) -> pl.DataFrame:
        """The examples that the model fixes or breaks against its baseline."""
        other = self.answers(baseline := self.baseline(model) or model)
        rows = self.answers(model).with_columns(
            change=pl.when("right").then(pl.lit("fixed")).otherwise(pl.lit("broken")),
            baseline=pl.lit(baseline),
            baseline_predicted=other["predicted"],
        )
        return self._with_texts(rows.filter(rows["right"] != other["right"]).drop("right", "doubt"))

    def lengths(self, model: str) -> pl.DataFrame:
        """The score in each fifth of the texts, from the shortest to the longest."""
        return self._by_fifths(model, "words", ["least_words", "most_words"])

    def dates(self, model: str) -> pl.DataFrame:
        """The score in each fifth of the texts, from the earliest to the latest."""
        return self._by_fifths(model, "date", ["first", "last"])

    def copies(self, model: str) -> pl.DataFrame:
        """The score on the texts that have a near-copy in the training data, and on the others."""
        copied = self._column(model, "copied").fill_null(False).to_numpy()
        parts = [(False, ~copied), (True, copied)]
        rows = [
            (kind, int(kept.sum()), self._score(model, kept)) for kind, kept in parts if kept.any()
        ]
        return pl.DataFrame(rows, ["copied", "examples", "score"], orient="row")

    def coverage(self, model: str) -> pl.DataFrame:
        """The error if the model answers only the texts of which it is surest."""
        return coverage_curve(self.answers(model))

    def shortcuts(self, model: str) -> pl.DataFrame:
        """The words that nearly give a label away. They are the same for every model."""
        return telling_words(self._with_texts(self.answers(model))).rename({"label": "tells"})

    def _by_fifths(self, model: str, column: str, ends: list[str]) -> pl.DataFrame:
        values, rows = self._column(model, column), []
        known = values.is_not_null().to_numpy()
        if known.any():
            numbers = values.to_physical().fill_null(0).to_numpy()
            edges = np.quantile(numbers[known], np.arange(1, BINS) / BINS, method="lower")
            bins = np.searchsorted(np.unique(edges), numbers)
            for kept in (np.unique(bins[known])[:, None] == bins) & known:
                part = values.filter(kept)
                rows.append((part.min(), part.max(), len(part), self._score(model, kept)))
        return pl.DataFrame(rows, [*ends, "examples", "score"], orient="row")

    def _score(self, model: str, kept: NDArray[np.bool_]) -> float:
        predictions, metric = self.load(model)[self.split], self.results.metric
        scores = predictions.scores if needs_scores(metric) else None
        labels, classes = predictions.labels[kept], predictions.classes
        runs = predictions.predicted if scores is None else scores
        return float(np.mean([score(metric, labels, run[kept], classes) for run in runs]))

    def _column(self, model: str, name: str) -> pl.Series:
        """What is stored about the examples, in the order of the model's answers."""
        examples = self.answers(model).select("example")
        return examples.join(
            self.stored["example", name], "example", "left", maintain_order="left"
        )[name]

    def _with_texts(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.join(
            self.stored["example", "text", "words"], "example", "left", maintain_order="left"
        )

    def _answers(self, model: str) -> pl.DataFrame:
        """One seed's answers in the order of the verdicts' examples, fold after fold."""
        about, parts = self.results.index.datasets[self.dataset], []
        folds = about.folds if self.split == "test" and about.folds else [about.splits]
        finals = self.results.finals(self.dataset, model)
        is_sound = finals.select((pl.col("status") == "done").all().over("seed")).to_series()
        tables = calibrated_predictions(self.results, self.dataset, model)
        for splits, table in zip(folds, islice(tables, is_sound.arg_max(), None), strict=False):
            rows, trained = rows_of_split(table, self.split), splits["train"].labels
            frame = pl.DataFrame(rows.select(["example", "label", "predicted"]))
            confidence = doubt = None
            if not rows["scores"].null_count:
                names = list(dict.fromkeys([*trained, *self.results.classes(self.dataset)]))
                scores = class_scores(rows)
                confidence = certainty_of(scores, label_numbers(rows["predicted"], names))
                doubt = doubts(scores, label_numbers(rows["label"], names))
            parts.append(
                frame.with_columns(
                    right=pl.col("label") == pl.col("predicted"),
                    confidence=pl.lit(confidence, pl.Float64),
                    doubt=pl.lit(doubt, pl.Float64),
                )
            )
        return pl.concat(parts)
