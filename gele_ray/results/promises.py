"""The threshold at which a run keeps the study's promise of a recall or a precision.

It rests on the test rows, as validation has chosen the model, and would favour one whose threshold
is too high by luck.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from gele_ray.common.errors import InputError
from gele_ray.results.decisions import DecidedRun, decided_runs
from gele_ray.results.pooling import independent_rows
from gele_ray.results.stored import StudyResults
from gele_ray.stats.abstention import RISK, least_answers
from gele_ray.stats.metrics import Metric, metric_of
from gele_ray.store.predictions import rows_of_split
from gele_ray.store.runs import Run
from gele_ray.task.calibration import Calibration
from gele_ray.task.operating_point import Outcomes, kept_threshold

# One fold's model is promised what all folds' models showed, and it may be the weakest of them.
RISK_AFTER_FOLDS = 0.01  # keeps the whole within 5%: see benchmarks/promised_recall.py


@dataclass(frozen=True)
class Promise:
    metric: Metric
    threshold: float  # on the run's own evidence for the label
    folds: int
    # Of the held-out rows: those that have the label, those that are given it, and those with both.
    positives: int
    answered: int
    hits: int

    @classmethod
    def of(cls, results: StudyResults, dataset: str, model: str, run: Run) -> Self:
        metric, folds = metric_of(run.metric), decided_runs(results, dataset, model, run.seed)
        tested, guide = (_outcomes(folds.values(), metric, s) for s in ("test", "validation"))
        counted = tested.filter("has") if metric.promises == "recall" else tested
        counted = independent_rows(counted, results.examples(dataset))
        risk = RISK if len(folds) == 1 else RISK_AFTER_FOLDS
        found = None
        if len(counted):
            found = kept_threshold(_arrays(counted), _arrays(guide), metric, risk)
        if found is None:
            raise InputError(_why_not(model, metric, int(counted["has"].sum()), risk))
        given = tested.filter(pl.col("evidence") > found)
        counts = int(tested["has"].sum()), len(given), int(given["has"].sum())
        scale, offset = _to_log_odds(folds[run.path], metric)
        return cls(metric, (found - offset) / scale, len(folds), *counts)

    @property
    def recall_and_precision(self) -> tuple[float, float]:
        return self.hits / self.positives, self.hits / self.answered

    def to_json(self) -> dict[str, Any]:
        about = {"of": self.metric.promises, "label": self.metric.label}
        counts = {name: getattr(self, name) for name in ("folds", "positives", "answered", "hits")}
        return about | {"least": self.metric.promised} | counts


def check_rows_for_promise(
    name: str, tested: Mapping[str, int], has_folds: bool, owner: str
) -> None:
    """Refuses a metric whose promise not even a perfect model could keep. `tested` counts the test
    rows of each class."""
    if not (metric := metric_of(name)).promises:
        return
    needed = least_answers(1 - metric.promised, RISK_AFTER_FOLDS if has_folds else RISK)
    if (rows := tested.get(metric.label or "", 0)) < needed:
        without_folds = least_answers(1 - metric.promised)
        more = f" That is for folds; one test split would need {without_folds:,}."
        raise InputError(
            f"To promise a {metric.promises} of {100 * metric.promised:g}% for {metric.label!r}, "
            f"at least {needed:,} rows of that label must be tested, and {owner} tests {rows:,}."
            f"{more if has_folds else ''} Label more rows, "
            + (
                "or ask for less."
                if has_folds
                else "ask for less, or test them all with --folds 5."
            )
        )


def _arrays(rows: pl.DataFrame) -> Outcomes:
    return rows["evidence"].to_numpy(), rows["has"].to_numpy()


def _outcomes(folds: Collection[DecidedRun], metric: Metric, split: str) -> pl.DataFrame:
    parts = []
    for fold in (fold for fold in folds if metric.label in fold.run.classes):
        label, (scores, labels) = fold.run.classes.index(metric.label or ""), fold.scored(split)
        scale, offset = _to_log_odds(fold, metric)
        columns = {
            "example": rows_of_split(fold.predictions, split)["example"].to_numpy(),
            "evidence": scale * fold.decision.evidence(scores, label) + offset,
            "has": fold.decision.task.marks(labels)[:, label],
        }
        parts.append(pl.DataFrame(columns))
    return pl.concat(parts)


def _to_log_odds(fold: DecidedRun, metric: Metric) -> tuple[float, float]:
    """The scale and the offset that make one fold's evidence mean the same as another's."""
    calibration, task = fold.decision.calibration or Calibration(), fold.decision.task
    biases, label = (
        calibration.biases * np.ones(task.classes),
        fold.run.classes.index(metric.label or ""),
    )
    rivals = np.delete(biases, label).mean() if task.classes_compete else 0
    return 1 / calibration.temperature, float(biases[label] - rivals)


def _why_not(model: str, metric: Metric, positives: int, risk: float) -> str:
    needed, label = least_answers(1 - metric.promised, risk), repr(metric.label)
    opening = (
        f"{model} cannot be promised a {metric.promises} of {100 * metric.promised:g}% for {label}"
    )
    if positives < needed:
        return (
            f"{opening}. That takes at least {needed:,} held-out rows of that label, and without "
            f"copies and further rows of a group, the study tested {positives:,}. Label more rows."
        )
    return (
        f"{opening}. That takes at least {needed:,} such answers without an error, and more with "
        "some, which it gives at no threshold. Ask for less, or label more rows."
    )
