"""A model's score on each value of the columns that `--slice` names."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from gele_ray.data.dataset import SLICE
from gele_ray.stats.contrast import ALPHA
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.intervals import score_interval
from gele_ray.stats.metrics import Floats, Metric, Numbers, metric_of
from gele_ray.stats.slices import corrected, p_of_worse

MOST_VALUES = 100  # the commonest of a column; all others form one slice, whose value is null
SCHEMA = {
    **dict.fromkeys(("column", "value"), pl.String),
    "examples": pl.Int64,
    **dict.fromkeys(("score", "low", "high", "p_holm"), pl.Float64),
    "worse": pl.Boolean,
}


def slice_metric(metric: Metric) -> Metric:
    """The study's. A promise's has a threshold of its own for any set of texts, and one threshold
    must serve all slices, so there it is the promised share."""
    if not metric.promises:
        return metric
    return metric_of(f"{metric.promises}:{metric.label}", metric.classes)


def slice_scores(metric: Metric, model: Predictions, values: pl.DataFrame) -> pl.DataFrame:
    """`values` has a row for each example. Within a column, the lowest score comes first."""
    metric, rows = slice_metric(metric_of(metric, model.classes)), []
    influence = model.linearised(metric)[1].mean(axis=0) if values.width else np.zeros(0)
    for column in values:
        counts = column.drop_nulls().alias("value").value_counts().sort("count", "value")
        commonest = counts["value"].tail(MOST_VALUES).to_list()
        parts = {value: column.eq_missing(value).to_numpy() for value in commonest}
        parts[None] = ~column.is_in(commonest).fill_null(False).to_numpy()
        own = [
            {"column": column.name.removeprefix(SLICE), "value": value}
            | _scored(metric, model, influence, is_in)
            for value, is_in in parts.items()
            if is_in.any()
        ]
        rows += sorted(own, key=lambda row: row.get("score", math.inf))
    p_holm = corrected(np.array([row.pop("p", np.nan) for row in rows], float))
    frame = pl.DataFrame(rows, SCHEMA).with_columns(p_holm=p_holm, worse=p_holm < ALPHA)
    return frame.fill_nan(None)


def _scored(
    metric: Metric, model: Predictions, influence: Floats, is_in: Numbers
) -> dict[str, float]:
    part, found = _part(model, is_in), {"examples": int(is_in.sum())}
    behind = part.rows_behind(metric) @ metric.class_weights(part.labels)
    if metric.label and not behind:  # it has no example of the label to be scored on
        return {**found}
    score = float(np.mean([metric.score_of_part(part.labels, r) for r in part.runs_for(metric)]))
    if math.isnan(score):
        return {**found}
    if metric.is_function:  # which a reader cannot call on further samples
        half = 2 * max(influence[is_in].std(), influence.std()) / is_in.sum() ** 0.5
        low, high = score - half, score + half
    else:
        low, high = score_interval(metric, part)
    p = p_of_worse(influence, is_in, model.clusters)
    return {**found, "score": score, "low": low, "high": high, "p": p}


def _part(model: Predictions, is_in: Numbers) -> Predictions:
    def renumbered(clusters: Numbers | None) -> Numbers | None:
        return None if clusters is None else np.unique(clusters[is_in], return_inverse=True)[1]

    return replace(
        model,
        labels=model.labels[is_in],
        predicted=model.predicted[:, is_in],
        scores=None if model.scores is None else model.scores[:, is_in],
        groups=renumbered(model.groups),
        texts=renumbered(model.texts),
    )
