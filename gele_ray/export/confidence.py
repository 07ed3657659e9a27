"""How far an export's answers can be trusted, measured on the study's held-out rows.

Its calibration is checked class by class. To promise an error, it gets a certainty below which it
gives no answer, and a `Familiarity` that is fitted with the features that the cache holds.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gele_ray.common.errors import InputError
from gele_ray.data.corpus import Corpus, Split
from gele_ray.export.familiarity import Familiarity
from gele_ray.export.refit import compute_features
from gele_ray.features.cache import FeatureCache, open_features
from gele_ray.inference.scorers import CombinedScorer, Scorer, TrainedScorer
from gele_ray.models import saved
from gele_ray.models.derived import COMBINATIONS
from gele_ray.models.saved import with_its_files
from gele_ray.results.decisions import DecidedRun
from gele_ray.results.pooling import independent_rows
from gele_ray.stats.abstention import Marks, errors_by_threshold, least_answers, promised_threshold
from gele_ray.stats.metrics import Floats, Numbers
from gele_ray.store.arrays import from_safetensors
from gele_ray.store.migrations.code import allow_old_imports
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.store.runs import WEIGHTS, Run, Runs
from gele_ray.task.calibration import calibration_error
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import Scores, Task
from gele_ray.training.feature_files import keys_for

LEAST_ANSWERS = 20  # of a class, to say how often they are right
MOST_TRAINING_TEXTS, MOST_VALIDATION_TEXTS = 20_000, 2000


def calibration_facts(folds: Iterable[DecidedRun]) -> dict[str, Any]:
    """Returns the calibration error of the answers on test `before` and `after`, and the class
    whose mean confidence is `farthest` from the share of its answers that are right."""
    parts = [_answers(fold) for fold in folds]
    names, right, before, after = map(np.concatenate, zip(*parts, strict=True))
    facts: dict[str, Any] = {
        when: calibration_error(shown[:, None], right[:, None])
        for when, shown in (("before", before), ("after", after))
    }
    classes, class_of, answers = np.unique(names, return_inverse=True, return_counts=True)
    if (answers >= LEAST_ANSWERS).any():
        confidence, share = (np.bincount(class_of, values) / answers for values in (after, right))
        worst = np.where(answers >= LEAST_ANSWERS, np.abs(confidence - share), -1).argmax()
        facts["farthest"] = {
            "class": str(classes[worst]),
            "answers": int(answers[worst]),
            "confidence": float(confidence[worst]),
            "right": float(share[worst]),
        }
    return facts


def _answers(fold: DecidedRun) -> tuple[Any, ...]:
    """For each class that was answered on test: its name, whether it is right, and its score
    before and after calibration."""
    (scores, labels), classes = fold.scored("test"), np.array(fold.run.classes)
    answers = fold.decision.answers(scores)
    if answers.ndim == 1:
        answers, labels = (np.arange(len(classes)) == found[:, None] for found in (answers, labels))
    shown = fold.decision.confidences(scores)
    return classes[np.nonzero(answers)[1]], labels[answers], scores[answers], shown[answers]


def abstaining(
    decision: Decision, folds: Collection[DecidedRun], examples: pl.DataFrame, points: float
) -> tuple[Decision, dict[str, Any]]:
    """Returns the decision with its threshold, and the promise with what it rests on.

    It rests on the test rows of all folds, as validation has chosen the model. Of the rows of one
    group or the copies of one text, only the first counts: the test needs independent rows.
    """
    if isinstance(points, bool) or not 0 < points < 100:
        raise InputError(f"--max-error is in points, above 0 and below 100, not {points}.")
    tested = independent_rows(_outcomes(folds, "test"), examples)
    held_out, guide = (
        (rows["certainty"].to_numpy(), rows["is_wrong"].to_numpy())
        for rows in (tested, _outcomes(folds, "validation"))
    )
    if (threshold := promised_threshold(held_out, guide, points / 100)) is None:
        raise InputError(_why_not(held_out, guide, points))
    (answered,), (errors,) = errors_by_threshold(*held_out, np.array([threshold]))
    promise = {"max_error": points / 100, "held_out": len(held_out[0]), "folds": len(folds)}
    promise |= {"answered": int(answered), "errors": int(errors)}
    return replace(decision, least_certainty=threshold), promise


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
        f"An error of {points:g}% cannot be promised. The model would have to give at least "
        f"{needed:,} sure answers on test without an error, or more with a few errors. It was "
        f"tested on {rows:,} independent rows, and got {held_out[1].sum():,} wrong. Label more rows"
        + (f", or give --max-error {possible}." if possible else ".")
    )


def require_texts(splits: dict[str, Split]) -> None:
    if not Corpus(splits, []).cached:
        raise InputError(
            "--max-error needs the study's texts, which are not in this machine's cache. Run the "
            "study's command here with --dry-run, which reads them."
        )


def stored_scorer(
    runs: Runs, run: Run, trained: list[Run], task: Task, data: Path | None, trust_code: bool
) -> Scorer:
    if not trust_code and any(runs.model(member)["code"] for member in trained):
        raise InputError(
            "--max-error would run the Python code that the results folder holds. If you trust "
            "the folder, give --trust-code."
        )
    allow_old_imports()
    models = (with_its_files(saved.from_json(runs.model(member)), data) for member in trained)
    weights = (runs.file(member, WEIGHTS) for member in trained)
    members: list[Scorer] = list(map(TrainedScorer, models, weights, repeat(task)))
    if run.family not in COMBINATIONS:
        return members[0]
    row = COMBINATIONS[run.family](**run.settings)
    return CombinedScorer(row, from_safetensors(runs.file(run, WEIGHTS)), members, task)


def fit_familiarity(scorer: Scorer, splits: dict[str, Split], certainty: Floats) -> Familiarity:
    """`certainty` is the stored run's on validation."""
    _, texts, vectors = _sample(scorer, splits["train"], MOST_TRAINING_TEXTS)
    found = Familiarity.of_vectors(vectors) if vectors else Familiarity.of_texts(texts)
    rows, texts, vectors = _sample(scorer, splits["validation"], MOST_VALIDATION_TEXTS)
    return found.scaled(texts, vectors, certainty[rows])


def _sample(scorer: Scorer, split: Split, size: int) -> tuple[Numbers, list[str], list[Scores]]:
    rows, features = np.unique(split.text_keys(), return_index=True)[1][:size], []
    for model in scorer.trained:
        compute_features(model.featurizer, [split])
        keys = keys_for(model.featurizer, split)[rows]
        features.append(open_features(FeatureCache(model.featurizer).write_index(keys)[0]))
    return rows, split.examples()["text"].take(rows).to_pylist(), scorer.vectors_of(features)
