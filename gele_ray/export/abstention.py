"""Fixes the certainty below which an export gives no answer, so that it can promise an error."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.results.clusters import FIRST_COPY
from gele_ray.results.decisions import DecidedRun
from gele_ray.stats.abstention import Marks, errors_by_threshold, least_answers, promised_threshold
from gele_ray.stats.metrics import Floats
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.task.decision import Decision


def abstaining(
    decision: Decision, folds: Collection[DecidedRun], examples: pl.DataFrame, points: float
) -> tuple[Decision, dict[str, Any]]:
    """Returns the decision with its threshold, and the promise with what it rests on.

    It rests on the test rows of all folds, as validation has chosen the model. Of the rows of one
    group or the copies of one text, only the first counts: the test needs independent rows.
    """
    if isinstance(points, bool) or not 0 < points < 100:
        raise InputError(f"--max-error is in points, above 0 and below 100, not {points}.")
    about = examples.filter(split="test").select("example", "group", text=FIRST_COPY)
    is_first = pl.coalesce("text", "example").is_first_distinct() & (
        pl.col("group").is_null() | pl.col("group").is_first_distinct()
    )
    tested = _outcomes(folds, "test").join(about, "example", "left", maintain_order="left")
    held_out, guide = (
        (rows["certainty"].to_numpy(), rows["is_wrong"].to_numpy())
        for rows in (tested.filter(is_first), _outcomes(folds, "validation"))
    )
    if (threshold := promised_threshold(held_out, guide, points / 100)) is None:
        raise InputError(_why_not(held_out, guide, points))
    (answered,), (errors,) = errors_by_threshold(*held_out, np.array([threshold]))
    promise = {"max_error": points / 100, "held_out": len(held_out[0]), "folds": len(folds)}
    promise |= {"answered": int(answered), "errors": int(errors)}
    return replace(decision, least_certainty=threshold), promise


def promise_text(promise: dict[str, Any]) -> str:
    answerer = "It answers" if promise["folds"] == 1 else "It and the other folds' models answer"
    return (
        f"It leaves uncertain texts unanswered, and with 95% confidence at most "
        f"{100 * promise['max_error']:g}% of its answers are wrong. {answerer} "
        f"{promise['answered'] / promise['held_out']:.0%} of {promise['held_out']:,} held-out "
        f"texts, with {plural(promise['errors'], 'error')}. The promise is for texts like the "
        "study's test set, and does not survive a shift in them."
    )


def _outcomes(folds: Collection[DecidedRun], split: str) -> pl.DataFrame:
    parts = []
    for fold in folds:
        rows = rows_of_split(fold.predictions, split)
        answers = pl.DataFrame(rows.select(["example", "label", "predicted"]))
        certainty = fold.decision.certainty(class_scores(rows))
        is_wrong = pl.col("label") != pl.col("predicted")
        parts.append(answers.select("example", certainty=certainty, is_wrong=is_wrong))
    return pl.concat(parts)


def _why_not(held_out: tuple[Floats, Marks], guide: tuple[Floats, Marks], points: float) -> str:
    rows, needed = len(held_out[0]), least_answers(points / 100)
    looser = (p for p in (1, 2, 3, 5, 10, 15, 20, 30) if p > points)
    possible = next(
        (p for p in looser if promised_threshold(held_out, guide, p / 100) is not None), None
    )
    return (
        f"There are too few held-out rows to promise an error of {points:g}%. That takes at least "
        f"{needed:,} sure answers without an error, and more with some; the study tested "
        f"{rows:,} independent rows, with {held_out[1].sum():,} errors. Label more rows"
        + (f", or give --max-error {possible}." if possible else ".")
    )
