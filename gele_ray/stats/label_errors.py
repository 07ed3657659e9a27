"""Measures how firmly a model disagrees with each example's label."""

import numpy as np

from gele_ray.stats.metrics import Floats, Numbers

_LEAST_SCORE = 1e-12


def doubts(scores: Numbers, labels: Numbers) -> Floats:
    """Returns the log-odds against each label, over their spread, so that models can be averaged.

    `scores` is (examples, classes of train). A label that train lacks raises no doubt.
    """
    rows, classes = np.arange(len(scores)), scores.shape[1]
    if labels.ndim == 2:  # the label, given or withheld, that the model is surest is wrong
        of_label = (
            np.where(labels[:, :classes], scores, 1 - scores)
            .min(axis=1)
            .clip(_LEAST_SCORE, 1 - 1e-7)
        )
        against = np.log((1 - of_label) / of_label)
    else:
        two_best = np.partition(scores, -2, axis=1)[:, -2:].clip(_LEAST_SCORE)
        of_label = scores[rows, labels.clip(max=classes - 1)].clip(_LEAST_SCORE)
        rival = np.where(of_label == two_best[:, 1], two_best[:, 0], two_best[:, 1])
        against = np.log(rival / of_label) * (labels < classes)
    return np.asarray(against / (against.std() or 1), dtype=np.float64)
