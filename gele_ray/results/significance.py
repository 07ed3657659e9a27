"""Verdicts on predictions that any tool has made."""

import json
import os
import warnings
from collections.abc import Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from gele_ray.common.errors import InputError, unknown
from gele_ray.results.findings import IN_DOMAIN, DatasetTests, Finding, Measure, Question
from gele_ray.results.outside_predictions import OutsidePredictions, read_runs
from gele_ray.stats.metrics import check_metric, needs_scores
from gele_ray.stats.verdicts import DEFAULT_DIFFERENCE

_SCHEMA = {
    **dict.fromkeys(("dataset", "split", "model", "baseline", "metric"), pl.String),
    **dict.fromkeys(("difference", "low", "high", "p", "p_holm"), pl.Float64),
    "verdict": pl.String,
    "reason": pl.String,
    "detectable": pl.Float64,
    "seeds_needed": pl.Int64,
    "within_margin": pl.String,
}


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
    `metric` is any of a study's but `roc_auc`, or the Drop from split `test` to each other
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
    if needs_scores(base_metric):
        raise InputError(
            f"{base_metric} needs class scores, and this table holds only predictions."
        )
    frame = read_runs(Path(source) if isinstance(source, str | os.PathLike) else source)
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
        table.task.check_metric(base_metric, table.classes, dataset or "this table")
        notes += [f"On {dataset}: {note}" if dataset else note for note in table.warnings]
        tests[dataset] = DatasetTests(dataset, base_metric, table.of)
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
