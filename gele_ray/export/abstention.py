"""Fixes the certainty below which an export gives no answer, so that it can promise an error."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.results.clusters import FIRST_COPY
from gele_ray.stats.abstention import Marks, errors_by_threshold, least_answers, promised_threshold
from gele_ray.stats.metrics import Floats
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.task.decision import Decision


def abstaining(
    decision: Decision, predictions: pa.Table, examples: pl.DataFrame, points: float
) -> tuple[Decision, dict[str, Any]]:
    """Returns the decision with its threshold, and the promise with what it rests on.

    It rests on the run's test rows, as validation has chosen the model. Of the rows of one group
    or the copies of one text, only the first counts: the test needs independent rows.
    """
    if isinstance(points, bool) or not 0 < points < 100:
        raise InputError(f"--max-error is in points, above 0 and below 100, not {points}.")
    tested = rows_of_split(predictions, "test")
    about = examples.filter(split="test").select("example", "group", text=FIRST_COPY)
    rows = pl.DataFrame(tested.select(["example"])).join(
        about, "example", "left", maintain_order="left"
    )
    is_first = pl.coalesce("text", "example").is_first_distinct() & (
        pl.col("group").is_null() | pl.col("group").is_first_distinct()
    )
    held_out = _outcomes(decision, tested.filter(rows.select(is_first).to_series().to_arrow()))
    guide = _outcomes(decision, rows_of_split(predictions, "validation"))
    if (threshold := promised_threshold(held_out, guide, points / 100)) is None:
        raise InputError(_why_not(held_out, guide, points))
    (answered,), (errors,) = errors_by_threshold(*held_out, np.array([threshold]))
    promise = {"max_error": points / 100, "held_out": len(held_out[0])}
    promise |= {"answered": int(answered), "errors": int(errors)}
    return replace(decision, least_certainty=threshold), promise


def promise_text(promise: dict[str, Any], is_refitted: bool) -> str:
    if is_refitted:
        return (
            "It leaves uncertain texts unanswered, at the threshold that kept the study's model "
            f"within {100 * promise['max_error']:g}% error. The refit voids that promise."
        )
    return (
        f"It leaves uncertain texts unanswered, and with 95% confidence at most "
        f"{100 * promise['max_error']:g}% of its answers are wrong. It answers "
        f"{promise['answered'] / promise['held_out']:.0%} of {promise['held_out']:,} held-out "
        f"texts, and gets {promise['errors']:,} of those wrong. The promise is for texts like the "
        "study's test set, and does not survive a shift in them or a refit."
    )


def _outcomes(decision: Decision, rows: pa.Table) -> tuple[Floats, Marks]:
    answers = pl.DataFrame(rows.select(["label", "predicted"]))
    return decision.certainty(class_scores(rows)), (
        answers["label"] != answers["predicted"]
    ).to_numpy()


def _why_not(held_out: tuple[Floats, Marks], guide: tuple[Floats, Marks], points: float) -> str:
    rows, needed = len(held_out[0]), least_answers(points / 100)
    looser = (p for p in (1, 2, 3, 5, 10, 15, 20, 30) if p > points)
    possible = next(
        (p for p in looser if promised_threshold(held_out, guide, p / 100) is not None), None
    )
    return (
        f"There are too few held-out rows to promise an error of {points:g}%. That takes at least "
        f"{needed:,} sure answers without an error, and more with some; the test split has "
        f"{rows:,} independent rows, with {held_out[1].sum():,} errors. Label more rows"
        + (f", or give --max-error {possible}." if possible else ".")
    )
