"""Self-training: a model is fitted again with unlabelled texts, under its own labels."""

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models.contract import Model
from gele_ray.models.training_set import TrainingSet

SHARES_TAKEN = (0.25, 0.5, 0.75)  # in each round, of the texts that were given a class


def with_own_labels(
    model: Model, labelled: TrainingSet, texts: Features, seed: int, hardware: Hardware
) -> TrainingSet:
    """Returns the rows for the last fit of a model that is fitted in one step."""
    rows = labelled
    for share in SHARES_TAKEN:
        learner = model.start(rows, seed, hardware)
        learner.step(np.arange(len(rows.labels)))
        parts = [(p.argmax(axis=1), p.max(axis=1)) for p in learner.probabilities_in_parts(texts)]
        answers, scores = map(np.concatenate, zip(*parts, strict=True))
        taken = _surest(answers, scores, share)
        both = [(labelled.features, labelled.labels), (texts.take(taken), answers[taken])]
        rows = TrainingSet.joined(both, labelled.task)
    return rows


def _surest(
    answers: NDArray[np.int64], scores: NDArray[np.float32], share: float
) -> NDArray[np.int64]:
    """Takes the same share of each class, or an easy class would crowd out the others."""
    order = np.lexsort((-scores, answers))
    by_class = np.split(order, np.flatnonzero(np.diff(answers[order])) + 1)
    return np.sort(np.concatenate([texts[: int(share * len(texts))] for texts in by_class]))
