"""The linear classifiers that stand on sentence vectors."""

import warnings
from typing import Any

import numpy as np

from gele_ray.features.featurizer import Features
from gele_ray.models.embeddings.each_label import fit_each_label
from gele_ray.models.embeddings.softmax import fit_softmax
from gele_ray.models.embeddings.vectors import vectors_of
from gele_ray.models.linear.base import LinearClassifier
from gele_ray.models.linear.svm import weights_of
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task

MAX_ITERATIONS = 500
TOLERANCE = 1e-5  # the gradient is a mean over the rows, so the usual one stops large sets early
SCIKIT_LEARN_UP_TO = 1 << 28  # texts times classes, of which it holds several arrays
COSINE_SCALE = 20.0  # turns cosines into logits, as in the training of most sentence encoders


class LogisticClassifier(LinearClassifier):
    """Logistic regression on vectors that are centred and scaled to a mean square length of 1.

    One number scales every dimension, so the encoder's geometry stays, and a value of C means
    the same for every encoder.
    """

    def __init__(self, task: Task, **settings: Any) -> None:
        super().__init__(task)
        self.settings = settings

    def fit(self, train: TrainingSet) -> Any:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        vectors = vectors_of(train.features)
        centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        scale = np.sqrt(vectors.var(axis=0, dtype=np.float64).sum()) or 1
        self.arrays = {"centre": centre, "scale": np.array([scale], dtype=np.float32)}
        inputs = self.inputs(train.features)
        if not self.task.classes_compete:
            fitted = fit_each_label(inputs, train.labels, steps=MAX_ITERATIONS, **self.settings)
        elif len(inputs) * self.task.classes > SCIKIT_LEARN_UP_TO:
            fitted = fit_softmax(
                inputs, train.labels, steps=MAX_ITERATIONS, tol=TOLERANCE, **self.settings
            )
        else:
            regression = LogisticRegression(max_iter=MAX_ITERATIONS, tol=TOLERANCE, **self.settings)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = weights_of(regression.fit(inputs, train.labels))
        self.keep_linear(fitted)
        return inputs

    def inputs(self, features: Features) -> Any:
        return (vectors_of(features) - self.arrays["centre"]) / self.arrays["scale"]

    def text_vectors(self, features: Features) -> Any:
        return self.inputs(features)


class NearestDescription(LinearClassifier):
    """Scores each class by the cosine between the text and the class's description."""

    def fit(self, train: TrainingSet) -> Any:
        return self.inputs(train.features)  # nothing is learnt from them

    def inputs(self, features: Features) -> Any:
        vectors = vectors_of(features)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
