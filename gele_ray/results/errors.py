"""Error analysis: where the models fail on one test split, as frames that hold the texts.

Frames about single examples use each model's first seed that did not diverge. Scores are over all
its seeds.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.data.dataset import SLICE
from gele_ray.results.cached import cached_method
from gele_ray.results.decisions import calibrated_predictions
from gele_ray.results.slices import slice_scores
from gele_ray.results.stored import StudyResults
from gele_ray.stats.abstention import errors_by_threshold
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import Counts, Floats, Numbers, metric_of
from gele_ray.stats.promises import Curve, evidence_for
from gele_ray.stats.shortcuts import LEAST_SHARE_OF_ROWS, gives_label_away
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
    "slices",
    "shortcuts",
)
BINS = 5
KEEP_TEST_ROWS = (
    "Correct a label only where it is wrong, and do not delete test rows that the models miss: "
    "the score would rise with no better model."
)
READ_CHARACTERS, MOST_TEXTS = 20_000, 20_000  # in the search for telling words
_LEAST_SCORE = 1e-12


class ErrorAnalysis:
    """`load` gives a model's predictions by split, and `pairs` are models with their baselines."""

    def __init__(
        self,
        results: StudyResults,
        dataset: str,
        split: str,
        load: Callable[[str], Mapping[str, Predictions]],
        examples: pl.DataFrame,
        pairs: list[tuple[str, str]],
    ) -> None:
        self.results, self.dataset, self.split = results, dataset, split
        self.load, self.pairs = load, pairs
        self.stored = examples.filter(split=split)

    @cached_property
    def models(self) -> list[str]:
        return [m for m in self.results.scored(self.dataset) if self.split in self.load(m)]

    @property
    def has_order(self) -> bool:
        return bool(self.results.index.datasets[self.dataset].task.order)

    @property
    def has_dates(self) -> bool:
        """Whether the split's rows have several dates, so that a score over time exists."""
        return self.stored["date"].drop_nulls().n_unique() > 1

    @property
    def has_copies(self) -> bool:
        """Whether the models trained on near-copies of some of the split's rows."""
        return bool(self.stored["copied"].any())

    @cached_method
    def answers(self, model: str) -> pl.DataFrame:
        """One seed's answers in the order of the verdicts' examples, fold after fold."""
        parts = []
        for rows, trained in self._first_seed(model):
            frame = pl.DataFrame(rows.select(["example", "label", "predicted"]))
            confidence = doubt = None
            if not rows["scores"].null_count:
                names = list(dict.fromkeys([*trained, *self.results.classes(self.dataset)]))
                scores = class_scores(rows)
                confidence = certainty_of(scores, label_numbers(rows["predicted"], names))
                doubt = _doubts(scores, label_numbers(rows["label"], names))
            parts.append(
                frame.with_columns(
                    right=pl.col("label") == pl.col("predicted"),
                    confidence=pl.lit(confidence, pl.Float64),
                    doubt=pl.lit(doubt, pl.Float64),
                )
            )
        return pl.concat(parts)

    def _first_seed(self, model: str) -> Iterator[tuple[pa.Table, list[str]]]:
        """Yields its predictions in each fold, with the classes that their scores are for."""
        about = self.results.index.datasets[self.dataset]
        folds = about.folds if self.split == "test" and about.folds else [about.splits]
        finals = self.results.finals(self.dataset, model)
        is_sound = finals.select((pl.col("status") == "done").all().over("seed")).to_series()
        tables = calibrated_predictions(self.results, self.dataset, model)
        for splits, table in zip(folds, islice(tables, is_sound.arg_max(), None), strict=False):
            yield rows_of_split(table, self.split), list(splits["train"].labels)

    def examples(self, model: str) -> pl.DataFrame:
        """The examples that the model gets wrong, with the likeliest label errors first.

        `models_wrong` counts the models that miss one. `doubt` is how firmly, on average, they
        prefer another label, in standard deviations of each model's own margins.
        """
        every = [self.answers(other) for other in self.models]
        doubt = [own["doubt"].to_numpy() for own in every if not own["doubt"].has_nulls()]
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

    @cached_method
    def classes(self, model: str) -> pl.DataFrame:
        """Precision, recall and F1 for each class or label: in order, or the weakest first."""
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
        found = pl.DataFrame(columns).filter(pl.col("examples") > 0)
        return found if self.has_order else found.sort("f1", maintain_order=True)

    def distances(self, model: str) -> Floats:
        """How many places of the order each run's answers are off, (runs, examples)."""
        found = self.load(model)[self.split]
        metric = self.results.index.datasets[self.dataset].task.metric("kappa", found.classes)
        return np.asarray(np.abs(np.subtract(*metric.places(found.labels, found.predicted))))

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
        named = (other for row, other in self.pairs if row == model and other in self.models)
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

    @cached_method
    def dates(self, model: str) -> pl.DataFrame:
        """The score in each fifth of the texts, from the earliest to the latest."""
        return self._by_fifths(model, "date", ["first", "last"])

    @cached_method
    def copies(self, model: str) -> pl.DataFrame:
        """The score on the texts that have a near-copy in the training data, and on the others."""
        copied = self._column(model, "copied").fill_null(False).to_numpy()
        parts = [(False, ~copied), (True, copied)]
        rows = [
            (kind, int(kept.sum()), self._score(model, kept)) for kind, kept in parts if kept.any()
        ]
        return pl.DataFrame(rows, ["copied", "examples", "score"], orient="row")

    @cached_method
    def coverage(self, model: str) -> pl.DataFrame:
        """The share of texts `answered` at each `confidence`, and the `error` on them."""
        known = self.answers(model).drop_nulls("confidence")
        certainty = known["confidence"].to_numpy()
        thresholds = np.unique(certainty)[::-1]
        answered, errors = errors_by_threshold(certainty, ~known["right"].to_numpy(), thresholds)
        shares = {"answered": answered / len(known), "error": errors / answered}
        return pl.DataFrame({"confidence": thresholds, **shares})

    def precision_recall(self, model: str, label: str) -> pl.DataFrame:
        """One label's `recall` and `precision` at every threshold; empty without class scores."""
        about = self.results.index.datasets[self.dataset]
        evidence, has = [], []
        for rows, trained in self._first_seed(model):
            if label in trained and not rows["scores"].null_count:
                scores, competes = class_scores(rows), about.task.classes_compete
                evidence.append(evidence_for(trained.index(label), scores, competes))
                names = list(dict.fromkeys([label, *self.results.classes(self.dataset)]))
                has.append(about.task.marks(label_numbers(rows["label"], names))[:, 0])
        if not any(part.any() for part in has):
            return pl.DataFrame(schema={"recall": pl.Float64, "precision": pl.Float64})
        _, hits, answered = Curve.of(np.concatenate(evidence), np.concatenate(has))
        return pl.DataFrame({"recall": hits[1:] / hits[-1], "precision": hits[1:] / answered[1:]})

    @cached_method
    def slices(self, model: str) -> pl.DataFrame:
        """The score on each value of the columns to slice by, and whether it is `worse`."""
        names = [name for name in self.stored.columns if name.startswith(SLICE)]
        if self.split != "test":  # whose file may lack the columns
            names = [name for name in names if self.stored[name].count()]
        values = pl.DataFrame([self._column(model, name) for name in names])
        return slice_scores(
            self.results.metric_on(self.dataset), self.load(model)[self.split], values
        )

    @cached_method
    def shortcuts(self, model: str) -> pl.DataFrame:
        """The words that nearly give a label away. They are the same for every model."""
        rows = self._with_texts(self.answers(model))
        inputs = self.results.index.datasets[self.dataset].splits["train"].inputs
        words = pl.Series("text", inputs.words(rows["text"].to_arrow()))
        return _telling_words(rows.with_columns(words)).rename({"label": "tells"})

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
        predictions = self.load(model)[self.split]
        metric = metric_of(self.results.metric_on(self.dataset), predictions.classes)
        labels, runs = predictions.labels[kept], predictions.runs_for(metric)
        return float(np.mean([metric.score_of_part(labels, run[kept]) for run in runs]))

    def _column(self, model: str, name: str) -> pl.Series:
        """What is stored about the examples, in the order of the model's answers."""
        return self._joined(self.answers(model).select("example"), name)[name]

    def _with_texts(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._joined(rows, "text", "words")

    def _joined(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        stored = self.stored.select("example", *columns)
        return rows.join(stored, "example", "left", maintain_order="left")


def _telling_words(examples: pl.DataFrame) -> pl.DataFrame:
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


def _doubts(scores: Numbers, labels: Numbers) -> Floats:
    """Returns the log-odds against each label, over their spread, so that models can be averaged.

    `scores` is (examples, classes of train). A label that train lacks raises no doubt.
    """
    rows, classes = np.arange(len(scores)), scores.shape[1]
    if labels.ndim == 2:  # the label, given or withheld, that the model is surest is wrong
        agreement = np.where(labels[:, :classes], scores, 1 - scores)
        of_label = agreement.min(axis=1).clip(_LEAST_SCORE, 1 - 1e-7)
        against = np.log((1 - of_label) / of_label)
    else:
        two_best = np.partition(scores, -2, axis=1)[:, -2:].clip(_LEAST_SCORE)
        of_label = scores[rows, labels.clip(max=classes - 1)].clip(_LEAST_SCORE)
        rival = np.where(of_label == two_best[:, 1], two_best[:, 0], two_best[:, 1])
        against = np.log(rival / of_label) * (labels < classes)
    return np.asarray(against / (against.std() or 1), dtype=np.float64)
