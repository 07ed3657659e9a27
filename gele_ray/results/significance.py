"""Verdicts on predictions that any tool has made, and the checks of the table that holds them."""

import json
import os
import warnings
from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import plural, some
from gele_ray.data.dataset import MAX_CLASSES
from gele_ray.data.notes import respelling_note
from gele_ray.data.readers.label_forms import are_indicators, list_in, marked
from gele_ray.data.readers.predictions import read_predictions
from gele_ray.data.spellings import folded, normalised_label, respellings
from gele_ray.results.findings import IN_DOMAIN, DatasetTests, Finding, Measure, Question
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import Metric, Numbers, check_metric, metric_of
from gele_ray.stats.support import support_warning
from gele_ray.stats.verdicts import DEFAULT_DIFFERENCE
from gele_ray.task.labels import in_class_order, label_numbers
from gele_ray.task.order import by_value
from gele_ray.task.tasks import task_of, task_of_column

_SCHEMA = {
    **dict.fromkeys(("dataset", "split", "model", "baseline", "metric"), pl.String),
    **dict.fromkeys(("difference", "low", "high", "p", "p_holm"), pl.Float64),
    "verdict": pl.String,
    "reason": pl.String,
    "detectable": pl.Float64,
    "seeds_needed": pl.Int64,
    "within_margin": pl.String,
}
REQUIRED = ["model", "seed", "example", "label", "predicted"]
PLACES = ["dataset", "split"]
OPTIONAL = [*PLACES, "group"]


def significance(
    predictions: str | os.PathLike[str] | Any,
    baseline: str,
    metric: str = "accuracy",
    *,
    deterministic: Collection[str] = (),
    difference: float = DEFAULT_DIFFERENCE,
    margin: float | None = None,
    exact_labels: bool = False,
) -> pl.DataFrame:
    """Compares every model with `baseline`, over both seeds and examples.

    `predictions` is a CSV or Parquet file, or a polars, pandas or Arrow table, with the columns
    `model, seed, example, label, predicted` and, optionally, `dataset`, `split` and `group`.
    `metric` names any that needs no class scores, or the Drop from split `test` to each other
    split: `drop` for that of macro-F1, or `drop:<metric>`.
    `deterministic` names models that have no seed effect, so that one seed is enough.
    `seeds_needed` is for a true difference of `difference`. With a `margin`, `within_margin` says
    "no worse" or "equivalent". All of these run from 0 to 1, like the scores.
    With `exact_labels`, `Positive` and `positive` are two classes.
    """
    findings, _, notes = compare_predictions(
        predictions, baseline, metric, deterministic, difference, margin, exact_labels
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return as_frame(findings, metric)


def compare_predictions(
    source: Any,
    baseline: str,
    metric: str,
    deterministic: Collection[str],
    difference: float,
    margin: float | None = None,
    exact_labels: bool = False,
) -> tuple[list[Finding], dict[str, DatasetTests], list[str]]:
    """Returns the findings, each dataset's tests, and the warnings."""
    drop, base_metric = split_metric(metric)
    check_metric(base_metric)
    if not 0 < difference < 1:
        raise InputError(f"The difference to detect must be between 0 and 1, not {difference}.")
    if margin is not None and not 0 < margin < 1:
        raise InputError(f"The margin must be between 0 and 1 (0.01 is one point), not {margin}.")
    if metric_of(base_metric).needs_scores:
        raise InputError(
            f"{base_metric} needs class scores, and this table holds only predictions."
        )
    frame = _read_runs(Path(source) if isinstance(source, str | os.PathLike) else source)
    models = frame["model"].unique(maintain_order=True).to_list()
    fixed = [deterministic] if isinstance(deterministic, str) else list(deterministic)
    for name in (baseline, *fixed):
        if name not in models:
            raise unknown("model", name, models)
    if len(models) < 2:
        raise InputError(f"The predictions hold only {baseline!r}: there is nothing to compare.")

    findings, tests, notes = [], {}, []
    for (dataset,), rows in frame.partition_by("dataset", as_dict=True).items():
        table = OutsidePredictions(rows, fixed, exact_labels)
        scored_by = table.metric(base_metric, dataset or "this table")
        notes += [f"On {dataset}: {note}" if dataset else note for note in table.warnings]
        tests[dataset] = DatasetTests(dataset, scored_by, table.of)
        questions = [Question.pair(model, baseline) for model in table.models if model != baseline]
        for measure in _measures(table.splits, drop):
            findings += tests[dataset].findings(questions, measure, difference, margin)
    if not findings:
        raise InputError(
            f"Drop needs a split named {IN_DOMAIN!r} and one more, in a `split` column."
        )
    return findings, tests, notes


def split_metric(metric: str) -> tuple[bool, str]:
    """Returns whether the metric asks for Drop, and the underlying metric."""
    if metric == "drop":
        return True, "macro_f1"
    return metric.startswith("drop:"), metric.removeprefix("drop:")


def _measures(splits: list[str], drop: bool) -> Iterator[Measure]:
    for split in splits:
        if not drop or (IN_DOMAIN in splits and split not in (IN_DOMAIN, "train", "validation")):
            yield Measure(split, drop)


def as_frame(findings: list[Finding], metric: str) -> pl.DataFrame:
    drop_metric = metric if split_metric(metric)[0] else f"drop:{metric}"
    rows = [
        {
            **asdict(finding.verdict),
            "dataset": finding.dataset or None,
            "split": finding.measure.split or None,
            "model": finding.question.subject,
            "baseline": finding.question.against,
            "metric": drop_metric if finding.measure.drop else metric,
            "verdict": finding.verdict.word,
            "reason": finding.reason or None,
        }
        for finding in findings
    ]
    return pl.DataFrame(rows, schema=_SCHEMA)


def as_json(findings: list[Finding], metric: str) -> str:
    return json.dumps(as_frame(findings, metric).to_dicts(), indent=1)


def _read_runs(source: Path | Any) -> pl.DataFrame:
    """Reads and checks the table, with every column as text. Absent optional columns are empty."""
    frame = read_predictions(source, REQUIRED, OPTIONAL)
    for name in frame.columns:
        # A model without randomness may well have no seed.
        blank = frame.filter(pl.col(name) == "")["place"]
        if len(blank) and name != "seed" and not (name in OPTIONAL and len(blank) == len(frame)):
            raise InputError(
                f"The predictions have no `{name}` in {blank[0]}. Every row needs one."
            )
    absent = [pl.lit("").alias(name) for name in OPTIONAL if name not in frame.columns]
    return frame.drop("place").with_columns(*absent)


class OutsidePredictions:
    """One dataset's rows, checked so that every run of a split has the same examples."""

    def __init__(
        self, rows: pl.DataFrame, deterministic: Collection[str], exact_labels: bool = False
    ) -> None:
        self.models: list[str] = rows["model"].unique(maintain_order=True).to_list()
        self.splits: list[str] = rows["split"].unique(maintain_order=True).to_list()
        rows = _with_lists(rows)
        names = {} if exact_labels else _respellings(rows)
        rows = _respelt(rows, names) if names else rows
        self.classes = _classes(rows, exact_labels)
        self.task = task_of_column(rows["label"].head(0).to_arrow(), self.classes)
        self.true_classes = set(_each(rows, "label")["label"].unique())
        self.deterministic, self.warnings = deterministic, _warnings(rows)
        if names:
            self.warnings.append(
                f"The table spells a class in several ways: {respelling_note(names)}"
            )
        self.runs: dict[str, dict[str, dict[str, Numbers]]] = {}  # model, split, seed
        first: dict[str, pl.DataFrame] = {}
        for (model, split, seed), run in rows.partition_by(
            "model", "split", "seed", as_dict=True
        ).items():
            run = run.sort("example")
            _check_examples(run, first.setdefault(split, run))
            seeds = self.runs.setdefault(model, {}).setdefault(split, {})
            seeds[seed] = self._numbers(run, "predicted")
        self.labels = {split: self._numbers(run, "label") for split, run in first.items()}
        self.groups = {
            split: run["group"].rank("dense").cast(pl.Int64).to_numpy() - 1
            for split, run in first.items()
            if (run["group"] != "").any()
        }
        for model, splits in self.runs.items():
            if len({frozenset(seeds) for seeds in splits.values()}) > 1:
                raise InputError(f"Model {model!r} has other seeds on one split than on another.")

    def metric(self, name: str, owner: str) -> Metric:
        """Checks that the metric applies. Only numbers tell their order."""
        task = self.task
        if metric_of(name).needs_order and task.classes_compete:
            numbers = [one for one in self.classes if one in self.true_classes or by_value([one])]
            if not (order := by_value(numbers)):
                raise InputError(
                    f"{name} needs the classes' order, and {owner} has labels that are no numbers. "
                    "Write them as numbers, or give the file to compare --ordered as --predictions."
                )
            task = task_of(order, task.stored | {"order": order})
        task.check_metric(name, self.classes, owner)
        return task.metric(name)

    def _numbers(self, run: pl.DataFrame, column: str) -> Numbers:
        return label_numbers(run.select(column).to_arrow()[column], self.classes)

    def of(self, model: str) -> dict[str, Predictions]:
        splits = {
            split: [seeds[seed] for seed in sorted(seeds)]
            for split, seeds in self.runs.get(model, {}).items()
        }
        alike = all(np.array_equal(run, runs[0]) for runs in splits.values() for run in runs)
        if model in self.deterministic and not alike:
            raise InputError(f"Model {model!r} is named as deterministic, but its seeds differ.")
        return {
            split: Predictions(
                self.labels[split],
                np.stack(runs),
                self.classes,
                deterministic=model in self.deterministic or (alike and len(runs) > 1),
                groups=self.groups.get(split),
            )
            for split, runs in splits.items()
        }


def _with_lists(rows: pl.DataFrame) -> pl.DataFrame:
    """Turns `label` and `predicted` into sorted lists, if all of their values spell lists."""
    spellings = pl.concat([rows["label"], rows["predicted"]]).unique().to_list()
    lists = {text: items for text in spellings if (items := list_in(text)) is not None}
    if len(lists) < len(spellings):
        for text in (text for text, items in lists.items() if len(items) > 1):
            raise InputError(
                f"The predictions hold both single labels and lists such as {text[:60]}. For "
                'multi-label data write every value as a list: ["a"], or [] for none.'
            )
        return rows
    if are_indicators(list(lists.values())):
        places = list(map(str, range(len(lists[spellings[0]]))))
        lists = {text: marked(items, places) for text, items in lists.items()}
    sets = pl.Series([sorted(set(lists[text])) for text in spellings], dtype=pl.List(pl.String))
    codes = (rows[name].cast(pl.Enum(spellings)).to_physical() for name in ("label", "predicted"))
    return rows.with_columns(sets.gather(column).alias(column.name) for column in codes)


def _each(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Returns a row for each label in that column, which may hold lists."""
    return rows.explode(column).drop_nulls(column) if rows[column].dtype == pl.List else rows


def _respellings(rows: pl.DataFrame) -> dict[str, str]:
    counts = (
        dict(_each(rows, name)[name].value_counts().rows()) for name in ("label", "predicted")
    )
    return respellings(*counts, key=folded)


def _respelt(rows: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    columns = pl.col("label", "predicted")
    if rows["label"].dtype == pl.List:
        return rows.with_columns(columns.list.eval(pl.element().replace(names).unique().sort()))
    return rows.with_columns(columns.replace(names))


def _warnings(rows: pl.DataFrame) -> list[str]:
    """Warns of classes with few rows in a split, and of predictions that are no known label."""
    labels, found = in_class_order(_each(rows, "label")["label"].unique()), []
    examples = _each(rows.unique(["split", "example"], maintain_order=True), "label")
    for (split,), part in examples.partition_by("split", as_dict=True).items():
        found.append(support_warning(split, dict(part["label"].value_counts().rows()), labels))
    unknown = _each(rows, "predicted").filter(~pl.col("predicted").is_in(labels))
    for (model,), part in unknown.partition_by("model", as_dict=True).items():
        found.append(
            f"Model {model!r} has {plural(len(part), 'answer')} that no example has as its label: "
            f"{some(part['predicted'].unique(maintain_order=True))}. Each counts as one error."
        )
    return list(filter(None, found))


def _classes(rows: pl.DataFrame, exact_labels: bool) -> list[str]:
    labels, rows = set(_each(rows, "label")["label"].unique()), _each(rows, "predicted")
    classes = in_class_order(labels | set(rows["predicted"].unique()))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"`label` and `predicted` hold {len(classes):,} different values, and the limit is "
            f"{MAX_CLASSES:,}. They must be classes, not scores."
        )
    by_normalised = {} if exact_labels else {normalised_label(label): label for label in labels}
    for answer in sorted(set(classes) - labels):
        if alike := by_normalised.get(normalised_label(answer)):
            raise InputError(
                f"`predicted` has {answer!r} where `label` has {alike!r}. They would count as "
                "different classes: spell them alike."
            )
    known = rows.group_by("model", maintain_order=True).agg(
        pl.col("predicted").is_in(list(labels)).any().alias("any"), pl.col("predicted").first()
    )
    for model, _, example in known.filter(~pl.col("any")).rows() if len(labels) > 1 else []:
        raise InputError(
            f"No prediction of {model!r} is one of the labels: it has {example!r}, and `label` has "
            f"{min(labels)!r}. Write both columns in the same terms."
        )
    return classes


def _check_examples(run: pl.DataFrame, first: pl.DataFrame) -> None:
    def name(rows: pl.DataFrame) -> str:
        row = rows.row(0, named=True)
        return ", ".join(f"{key} {row[key]!r}" for key in ("model", "seed", *PLACES) if row[key])

    examples = run["example"]
    if len(repeated := examples.filter(examples == examples.shift())):
        raise InputError(
            f"Example {repeated[0]!r} stands twice for {name(run)}. Give each run its own seed, "
            "and each test set its own `split` or `dataset`."
        )
    if not examples.equals(first["example"]):
        odd = min(set(examples) ^ set(first["example"]))
        has, lacks = (run, first) if odd in examples else (first, run)
        raise InputError(
            f"The models were scored on different examples: {odd!r} is there for {name(has)}, but "
            f"not for {name(lacks)}. A paired test needs the same examples in every run."
        )
    for column in ("label", "group"):
        if len(disputed := examples.filter(run[column] != first[column])):
            raise InputError(
                f"Example {disputed[0]!r} has one {column} for {name(first)} and another for "
                f"{name(run)}."
            )
