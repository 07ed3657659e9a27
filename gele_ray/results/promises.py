"""The threshold at which a run keeps the study's promise of a recall or a precision.

It rests on the run's own test rows. Validation has chosen the model, and would favour one whose
threshold is too high by luck. Other folds' rows would not do either: their models score on other
scales, and a bound from all folds failed in one study of seven.
"""

from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Corpus
from gele_ray.results.decisions import DecidedRun
from gele_ray.results.pooling import independent_rows
from gele_ray.results.stored import StudyResults
from gele_ray.stats.abstention import least_answers
from gele_ray.stats.metrics import Metric, metric_of
from gele_ray.store.predictions import rows_of_split
from gele_ray.store.runs import Run
from gele_ray.task.operating_point import Outcomes, kept_threshold


@dataclass(frozen=True)
class Promise:
    metric: Metric
    threshold: float  # on the run's evidence for the label
    # Of its test rows: those that have the label, those that are given it, and those with both.
    positives: int
    answered: int
    hits: int

    @classmethod
    def of(cls, results: StudyResults, dataset: str, model: str, run: Run) -> Self:
        metric = metric_of(run.metric)
        decided = DecidedRun.of(results, dataset, run)
        if metric.label not in run.classes:
            raise InputError(f"{model} was not trained on any row of {metric.label!r}.")
        label = run.classes.index(metric.label)
        tested, guide = (_outcomes(decided, label, split) for split in ("test", "validation"))
        counted = tested.filter("has") if metric.promises == "recall" else tested
        counted = independent_rows(counted, results.examples(dataset))
        found = kept_threshold(_arrays(counted), _arrays(guide), metric) if len(counted) else None
        if found is None:
            raise InputError(_why_not(model, metric, int(counted["has"].sum())))
        given = tested.filter(pl.col("evidence") > found)
        return cls(metric, found, int(tested["has"].sum()), len(given), int(given["has"].sum()))

    @property
    def recall_and_precision(self) -> tuple[float, float]:
        return self.hits / self.positives, self.hits / self.answered

    def to_json(self) -> dict[str, Any]:
        about = {"of": self.metric.promises, "label": self.metric.label}
        counts = {name: getattr(self, name) for name in ("positives", "answered", "hits")}
        return about | {"least": self.metric.promised} | counts


def check_rows_for_promise(name: str, corpus: Corpus, owner: str) -> None:
    """Refuses a metric whose promise not even a perfect model could keep."""
    if not (metric := metric_of(name)).promises:
        return
    tested = (corpus.folds[0] if corpus.folds else corpus.splits)["test"]
    needed = least_answers(1 - metric.promised)
    if (rows := tested.labels.get(metric.label or "", 0)) < needed:
        raise InputError(
            f"To promise a {metric.promises} of {100 * metric.promised:g}% for {metric.label!r}, "
            f"the exported model must be tested on at least {needed:,} rows of that label, and "
            f"{owner} tests it on {rows:,}. Label more rows, ask for less, or hold more out: "
            "--folds 3 tests it on a third of the file."
        )


def _arrays(rows: pl.DataFrame) -> Outcomes:
    return rows["evidence"].to_numpy(), rows["has"].to_numpy()


def _outcomes(run: DecidedRun, label: int, split: str) -> pl.DataFrame:
    scores, labels = run.scored(split)
    columns = {
        "example": rows_of_split(run.predictions, split)["example"].to_numpy(),
        "evidence": run.decision.evidence(scores, label),
        "has": run.decision.task.marks(labels)[:, label],
    }
    return pl.DataFrame(columns)


def _why_not(model: str, metric: Metric, positives: int) -> str:
    needed, label = least_answers(1 - metric.promised), repr(metric.label)
    opening = (
        f"{model} cannot be promised a {metric.promises} of {100 * metric.promised:g}% for {label}"
    )
    if positives < needed:
        return (
            f"{opening}. That takes at least {needed:,} held-out rows of that label, and without "
            f"copies and further rows of a group, it was tested on {positives:,}. Label more rows."
        )
    return (
        f"{opening}. That takes at least {needed:,} such answers without an error, and more with "
        "some, which it gives at no threshold. Ask for less, or label more rows."
    )
