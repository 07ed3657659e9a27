"""Fits an export's temperature on a run's stored validation scores, and checks it on test."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.data.labels import label_counts, label_numbers
from gele_ray.stats.calibration import calibration_error, fit_temperature, with_temperature
from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, Numbers


def calibrated(predictions: pa.Table, classes: list[str]) -> dict[str, float]:
    """Returns the `temperature`, and the calibration error on test `before` and `after` it."""
    temperature = fit_temperature(*_scored(predictions, "validation", classes))
    scores, labels = _scored(predictions, "test", classes)
    scaled = with_temperature(scores, temperature, labels.ndim == 2)
    errors = (calibration_error(own, labels) for own in (scores, scaled))
    return {"temperature": temperature, **dict(zip(("before", "after"), errors, strict=True))}


def _scored(predictions: pa.Table, split: str, classes: list[str]) -> tuple[Numbers, Numbers]:
    """Returns the scores and labels, less any label that train lacks, which has no score."""
    rows = predictions.filter(pc.equal(predictions["split"], split))
    scores = pc.list_flatten(rows["scores"]).to_numpy().reshape(len(rows), -1)
    labels = label_numbers(
        rows["label"], list(dict.fromkeys([*classes, *label_counts(rows["label"])]))
    )
    if labels.ndim == 2:
        return scores, labels[:, : len(classes)]
    if len(classes) > ALL_SCORES_UP_TO_CLASSES:  # the low scores were not stored: share the rest
        rest = (1 - scores.sum(axis=1)).clip(0) / (scores == 0).sum(axis=1).clip(1)
        scores = np.where(scores == 0, rest[:, None], scores)
    return scores[labels < len(classes)], labels[labels < len(classes)]
