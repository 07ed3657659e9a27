"""Calibrates an export on a run's stored validation scores, and checks that on test."""

import numpy as np
import pyarrow as pa

from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES
from gele_ray.store.predictions import class_scores, rows_of_split
from gele_ray.task.calibration import calibration_error
from gele_ray.task.decision import Decision
from gele_ray.task.labels import label_counts, label_numbers
from gele_ray.task.tasks import Scores, Targets

# With so many validation texts, nine splits in ten give confidences within 9 points of the truth.
# See benchmarks/confidence.py.
LEAST_TEXTS = 40


def calibrated(
    decision: Decision, predictions: pa.Table, classes: list[str], least_texts: int
) -> tuple[Decision, dict[str, float]]:
    """Returns the calibrated decision, and the calibration error of its answers on test `before`
    and `after`. If validation has too few texts, the decision stays as it is."""
    scores, labels = _scored(predictions, "validation", classes)
    if len(labels) < least_texts:
        return decision, {}
    decision = decision.calibrated(scores, labels)
    scores, labels = _scored(predictions, "test", classes)
    answers = decision.answers(scores)
    if not decision.task.multi_label:
        answers, labels = (np.arange(len(classes)) == found[:, None] for found in (answers, labels))
    return decision, {
        when: calibration_error(shown[answers, None], labels[answers, None])
        for when, shown in (("before", scores), ("after", decision.confidences(scores)))
    }


def _scored(predictions: pa.Table, split: str, classes: list[str]) -> tuple[Scores, Targets]:
    """Returns the scores and labels, less any label that train lacks, which has no score."""
    rows = rows_of_split(predictions, split)
    scores, names = (
        class_scores(rows),
        list(dict.fromkeys([*classes, *label_counts(rows["label"])])),
    )
    labels = label_numbers(rows["label"], names)
    if labels.ndim == 2:
        return scores, labels[:, : len(classes)]
    if len(classes) > ALL_SCORES_UP_TO_CLASSES:  # the low scores were not stored: share the rest
        rest = (1 - scores.sum(axis=1)).clip(0) / (scores == 0).sum(axis=1).clip(1)
        scores = np.where(scores == 0, rest[:, None], scores)
    return scores[labels < len(classes)], labels[labels < len(classes)]
