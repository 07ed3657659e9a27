"""Fits an export's calibration on a run's stored validation scores, and checks it on test."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.data.labels import label_counts, label_numbers
from gele_ray.stats.calibration import Calibration, calibration_error, fit_platt, fit_temperature
from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, Numbers

# With so many validation texts, nine splits in ten give confidences within 9 points of the truth.
# See benchmarks/confidence.py.
LEAST_TEXTS = 40
# With several labels, the fit is on the highest scores: so many for each label that applies.
# The mass of labels that nobody would predict must not decide the confidence in those that are.
SCORES_PER_POSITIVE = 5


def calibrated(
    predictions: pa.Table, classes: list[str], thresholds: list[float] | None, least_texts: int
) -> dict[str, float] | None:
    """Returns the fields of a `Calibration`, and the calibration error of the predictions on test
    `before` and `after` it. Returns None if validation has too few texts."""
    scores, labels = _scored(predictions, "validation", classes)
    if len(labels) < least_texts:
        return None
    if thresholds is None:
        fitted = Calibration(fit_temperature(scores, labels))
    else:
        stored = np.count_nonzero(scores) if len(classes) > ALL_SCORES_UP_TO_CLASSES else None
        highest = np.argsort(-scores.ravel())[:stored]
        # A model that answers only 0 or 1 ties many scores, which must stay together.
        lowest = scores.ravel()[highest[: SCORES_PER_POSITIVE * max(labels.sum(), 1)]].min()
        fitted = fit_platt(scores[scores >= lowest], labels[scores >= lowest])
    scores, labels = _scored(predictions, "test", classes)
    if thresholds is None:
        predicted = np.arange(len(classes)) == scores.argmax(axis=1)[:, None]
        labels = np.arange(len(classes)) == labels[:, None]
    else:
        predicted = scores > np.array(thresholds)
    errors = {
        when: calibration_error(shown[predicted, None], labels[predicted, None])
        for when, shown in (("before", scores), ("after", fitted.apply(scores, bool(thresholds))))
    }
    return {**asdict(fitted), **errors}


def calibration_of(description: dict[str, Any]) -> Calibration | None:
    """Returns the calibration that an export's model.json holds, if any."""
    fitted = description.get("calibration")
    return Calibration(fitted["temperature"], fitted.get("bias", 0.0)) if fitted else None


def _scored(predictions: pa.Table, split: str, classes: list[str]) -> tuple[Numbers, Numbers]:
    """Returns the scores and labels, less any label that train lacks, which has no score."""
    rows = predictions.filter(pc.equal(predictions["split"], split))
    scores = pc.list_flatten(rows["scores"]).to_numpy().reshape(len(rows), len(classes))
    labels = label_numbers(
        rows["label"], list(dict.fromkeys([*classes, *label_counts(rows["label"])]))
    )
    if labels.ndim == 2:
        return scores, labels[:, : len(classes)]
    if len(classes) > ALL_SCORES_UP_TO_CLASSES:  # the low scores were not stored: share the rest
        rest = (1 - scores.sum(axis=1)).clip(0) / (scores == 0).sum(axis=1).clip(1)
        scores = np.where(scores == 0, rest[:, None], scores)
    return scores[labels < len(classes)], labels[labels < len(classes)]
